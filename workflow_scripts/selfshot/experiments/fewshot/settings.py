"""The settings of the few-shot experiment, and of the targets that score prompts without a search."""

from dataclasses import dataclass
from typing import Literal

from selfshot.models.requests import Decoding, Method
from selfshot.settings import Settings, setting

CandidateRule = Literal["first", "logprob"]


@dataclass(frozen=True)
class Generation(Settings):
    generate_decoding: Method | None = setting(
        None, "How candidates are generated. With null, as `decoding`."
    )


@dataclass(frozen=True)
class FewShot(Settings):
    abridge: bool = setting(True, "First try every problem without a prompt, and split only the solved ones.")
    abridge_quota: int = setting(
        Decoding.quota, "`quota` for abridging, so that the split stays put while `quota` varies.", minimum=1
    )
    abridge_distance: int = setting(Decoding.distance, "`distance` for abridging.", minimum=1)
    split: str | None = setting(None, "An earlier run's `split.json`, to use instead of choosing a split.")
    input_size: int | None = setting(
        None, "Problems in the input set. With null, every fifth. Ranking costs its square.", minimum=2
    )
    split_seed: int | None = setting(
        None, "Seeds a drawn split. With null the input set is evenly spaced, and others take 0.", minimum=0
    )
    candidates: int = setting(8, "The most candidates from each input problem.", minimum=1)
    candidate_rule: CandidateRule = setting(
        "first", "Keep the first distinct correct samples, or those of highest mean log-probability a token."
    )
    selection: Literal["exhaustive", "halving"] = setting(
        "exhaustive", "Score every candidate in full, or drop the weak ones early, which leaves no ablation."
    )


@dataclass(frozen=True)
class Extended(Settings):
    transfer_samples: int = setting(
        4, "Samples for each problem when `extended` tests the winner under sampling.", minimum=1
    )


@dataclass(frozen=True)
class Sweep(Settings):
    sweep_quotas: tuple[int, ...] = setting(
        (30, 100, 300), "`quota`'s values.", minItems=1, items={"minimum": 1}
    )
    sweep_distances: tuple[int, ...] = setting(
        (30, 100), "`distance`'s values.", minItems=1, items={"minimum": 1}
    )


@dataclass(frozen=True)
class GivenPrompts(Settings):
    prompts: tuple[str, ...] = setting(
        (),
        "Text or `prompt.json` files. If any are given, the default target scores them and does not search.",
    )
    baseline: str | None = setting(
        None, "The one of `prompts` to compare the others with. With null, no prompt."
    )
