"""The target `improve`."""

from collections.abc import Mapping
from typing import Any

from selfshot.experiments.improve.check import check
from selfshot.experiments.improve.settings import Improving
from selfshot.experiments.improve.stages import FILES, ImprovePlan
from selfshot.experiments.preflight import Screening
from selfshot.problems.settings import Dividing
from selfshot.settings import declared
from selfshot.solvers.prompts import Style
from selfshot.workflow.targets import Ignored, Sections, Target, unsent

_RACING = (
    *("race", "race_tokens", "confidence_tokens", "mean_cost", "shots", "rewrite", "making_tokens"),
    *("train_problems", "validation_problems", "train_share"),
)


def _ignores(values: Mapping[str, Any]) -> Ignored:
    settings, ignored = Improving.of(values), unsent(values)
    rewriting = [key for key in declared(Improving) if key.startswith("rewrite_")]
    if settings.recipe:
        return ignored | dict.fromkeys((*_RACING, *rewriting), "beside `recipe`")
    if settings.race == "instruction":
        ignored["shots"] = "with `race=instruction`"
    elif not settings.rewrite:
        ignored |= dict.fromkeys(rewriting, "without `rewrite=true`")
    if settings.race != "all":
        ignored |= dict.fromkeys(("solvers", "thought_ranker"), f"with `race={settings.race}`")
    return ignored


TARGETS = [
    Target(
        "improve",
        "race ways of searching on training problems, and test the winner against greedy decoding",
        ImprovePlan,
        check,
        FILES,
        (
            Screening,
            Style,
            Improving,
            Dividing,
            "train_problems",
            "validation_problems",
            "distance",
            "max_tokens",
            "seed",
        ),
        _ignores,
    )
]
SECTIONS: Sections = {"Improving": [Improving, Dividing]}
