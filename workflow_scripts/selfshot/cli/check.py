"""`selfshot check`: try everything that a run needs, and estimate its cost."""

import argparse
from collections.abc import Callable, Iterator, Sequence

from selfshot.cli.overrides import add_overrides, read_overrides
from selfshot.cli.targets import targets_first
from selfshot.experiments.brainstorm.check import check as brainstorm
from selfshot.experiments.catalogue import PROPERTIES
from selfshot.experiments.fewshot import check as fewshot
from selfshot.experiments.fewshot.scoring import GreedyPlan, SweepPlan
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.experiments.improve.check import check as improve
from selfshot.experiments.preflight import FetchPlan
from selfshot.experiments.study.check import check as study
from selfshot.experiments.study.stages import StudyPlan
from selfshot.workflow import launch
from selfshot.workflow.bundle import ROOT
from selfshot.workflow.run import Run


def _fetch(run: Run) -> Iterator[str]:
    """The only way to know that everything can be fetched is to fetch it."""
    plan = FetchPlan(run)
    plan.fetched.compute()
    yield f"Problems: {sum(len(problems.load()) for problems in plan.sets)} read."
    yield from (f"Model: {backend.describe()}." for backend in plan.backends)
    yield "Nothing is left to fetch, and fetching takes no tokens."


CHECKS: dict[str, Callable[[Run], Iterator[str]]] = {
    "all": fewshot.check,
    "improve": improve,
    "extended": lambda run: fewshot.check_search(FewShotPlan(run), extended=True),
    "sweep": lambda run: fewshot.check_scoring(SweepPlan(run)),
    "greedy": lambda run: fewshot.check_scoring(GreedyPlan(run)),
    "brainstorm": brainstorm,
    "study": lambda run: study(StudyPlan(run, PROPERTIES)),
    "fetch": _fetch,
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="selfshot check",
        description="Try the problems, the sandbox and the model, and estimate a run's cost.",
    )
    parser.add_argument("target", nargs="?", choices=CHECKS, default="all", help="default: the few-shot run")
    add_overrides(parser)
    options = parser.parse_args(targets_first(arguments))
    for line in CHECKS[options.target](launch.configure(ROOT, read_overrides(options), PROPERTIES)):
        print(line, flush=True)
