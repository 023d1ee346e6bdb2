"""The check of a study: the experiment's own, for each model on each problem set."""

from collections.abc import Iterator

from selfshot.analysis.words import count
from selfshot.experiments.brainstorm.check import check as brainstorm
from selfshot.experiments.fewshot.check import check_search
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.experiments.improve.check import check as improve
from selfshot.experiments.study.grid import blaming
from selfshot.experiments.study.stages import StudyPlan

_CHECKS = {
    "fewshot": lambda run: check_search(FewShotPlan(run)),
    "improve": improve,
    "brainstorm": brainstorm,
}


def check(plan: StudyPlan) -> Iterator[str]:
    first = [member for member in plan.members if member.place.seed == plan.members[0].place.seed]
    seeds = len(plan.members) // len(first)
    size = f"{count(len(first), 'cell')}, with {count(seeds, 'seed')} each"
    yield f"Checking a study of {plan.experiment}: {size}."
    for member in first:
        yield f"\n== {member.place.model} on {member.place.benchmark} =="
        with blaming(member.place):
            yield from _CHECKS[plan.experiment](member.report.plan.run)
    yield "\nEach estimate is for one seed of one cell."
    if seeds > 1:
        yield "Another seed takes at most as much again: the store answers whatever does not depend on it."
