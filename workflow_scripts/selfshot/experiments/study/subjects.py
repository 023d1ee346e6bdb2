"""What a study needs to know of each experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from selfshot.experiments.brainstorm import stages as brainstorm
from selfshot.experiments.fewshot import gathering
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.experiments.improve import stages as improve
from selfshot.experiments.study.settings import ExperimentName
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import Run


@dataclass(frozen=True)
class Subject:
    report: Callable[[Run], ReportStage]
    files: Sequence[str]
    method: str
    baseline: str
    arm: Callable[[Mapping[str, Any]], str]  # the method's name in a run, from its summary.json


SUBJECTS: dict[ExperimentName, Subject] = {
    "fewshot": Subject(
        lambda run: FewShotPlan(run).report,
        gathering.DEFAULT_FILES,
        "the best prompt",
        "no prompt",
        lambda summary: summary["best"],
    ),
    "improve": Subject(
        lambda run: improve.ImprovePlan(run).report,
        improve.FILES,
        "the chosen recipe",
        "greedy decoding",
        lambda summary: summary["recipe"],
    ),
    "brainstorm": Subject(
        lambda run: brainstorm.BrainstormPlan(run).report,
        brainstorm.FILES,
        "the ranked thought",
        "direct code",
        lambda _: "ranked thought",
    ),
}
