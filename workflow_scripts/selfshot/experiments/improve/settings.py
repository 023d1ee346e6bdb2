"""The settings of `improve`."""

from dataclasses import dataclass
from typing import Any, Literal

from selfshot.experiments.dividing import OwnPrompt
from selfshot.models.settings import ModelSettings
from selfshot.settings import Settings, declared, same_as, setting

_KEY_VARIABLE = declared(ModelSettings)["api_key_env"][1]


@dataclass(frozen=True)
class Improving(Settings):
    mean_quota: int = setting(
        300,
        "The forward passes that a search may spend on a problem, on average: what easy ones leave goes to "
        "the hard ones. A served model writes up to one sample for each 50.",
        minimum=1,
    )
    mean_cost: float | None = setting(
        None,
        "What the winner may cost for a problem, on average: money with prices, else a server's prompt and "
        "written tokens, or a local model's time in forward passes. It sets the quota, up to 4 times "
        "`mean_quota`. With null, what `search` costs at `mean_quota`.",
        exclusiveMinimum=0,
    )
    race_tokens: int = setting(
        200_000, "The prompt and written tokens that all recipes together may spend in the race.", minimum=1
    )
    confidence_tokens: int = setting(
        100_000,
        "The prompt and written tokens that the winner may spend on training problems, to learn how likely a "
        "passing program is to be right. With 0, the recipe has no confidence.",
        minimum=0,
    )
    solvers: tuple[str, ...] = setting((), "Your own solvers, each as `module:Name`. They join the race.")
    thought_ranker: str | None = setting(
        None, "A ranker that `brainstorm` trained. With it, a search from the best thought joins the race."
    )
    recipe: str | None = setting(
        None,
        "A recipe.json, or the name of one of the race's recipes, to test on all the problems with no race.",
    )
    export_test: bool | None = setting(
        None,
        "Write the test problems' programs to verified/test.jsonl. With null, only where nothing is held "
        "out: `recipe` is given, and the problems are your own file or folder, with no split and no sign "
        "of a public benchmark.",
    )

    prompt: tuple[str | dict[str, str], ...] = same_as(OwnPrompt, "prompt")
    shots: int = setting(
        0,
        "Race prompts with this many of the model's verified programs: chosen ones, and the nearest.",
        minimum=0,
        maximum=16,
    )
    rewrite: bool = setting(
        False, "Race an instruction that is rewritten from failing programs. It needs the `gepa` extra."
    )
    race: Literal["all", "prompts", "instruction"] = setting(
        "all",
        "`prompts` races only the prompts of `shots` and `rewrite`, with one call for a problem. "
        "`instruction` rewrites the instruction, and races only that.",
    )
    making_tokens: int = setting(
        300_000, "The prompt and written tokens that making prompts may spend, before the race.", minimum=1
    )
    rewrite_model: str | None = setting(None, "The model that rewrites. With null, `model`.", minLength=1)
    rewrite_base_url: str | None = setting(None, "That model's server. With null, it is where `model` is.")
    rewrite_api_key_env: str | None = setting(
        None,
        "The environment variable that holds its key. With null, `api_key_env`, or on another server "
        "`REWRITE_API_KEY`.",
        **{name: _KEY_VARIABLE[name] for name in ("pattern", "writeOnly", "expected")},
    )
    rewrite_request_options: dict[str, Any] | None = setting(None, "Its `request_options`.")
    rewrite_price_input: float | None = setting(None, "Its `price_input`, if it is another model.", minimum=0)
    rewrite_price_output: float | None = setting(None, "Its `price_output`, likewise.", minimum=0)
    rewrite_max_tokens: int = setting(
        1024, "The length at which its reply is cut off, and dropped. Reasoning counts.", minimum=1
    )
