"""The settings of `improve`."""

from dataclasses import dataclass

from selfshot.experiments.brainstorm.settings import Sources
from selfshot.settings import Settings, same_as, setting


@dataclass(frozen=True)
class Improving(Settings):
    mean_quota: int = setting(
        300,
        "The forward passes that a search may spend on a problem, on average: what easy ones leave goes to "
        "the hard ones. A server writes up to one sample for each 50.",
        minimum=1,
    )
    race_tokens: int = setting(
        200_000, "The prompt and written tokens that all recipes together may spend in the race.", minimum=1
    )
    solvers: tuple[str, ...] = setting((), "Your own solvers, each as `module:Name`. They join the race.")
    thought_ranker: str | None = setting(
        None, "A ranker that `brainstorm` trained. With it, a search from the best thought joins the race."
    )
    recipe: str | None = setting(
        None,
        "A recipe.json, or the name of one of the race's recipes, to test on all the problems with no race.",
    )


@dataclass(frozen=True)
class Dividing(Settings):
    train_share: float = setting(
        0.3,
        "The share of the problems that is drawn for the race, where there are no training problems.",
        exclusiveMinimum=0,
        maximum=0.9,
    )
    split_seed: int | None = same_as(Sources, "split_seed")
