"""A study's plan: every run's own stages, and one more that gathers them."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.evaluation.record import EXPERIMENT_FILE, Evaluation
from selfshot.experiments.study import grid
from selfshot.experiments.study.grid import Place
from selfshot.experiments.study.record import STUDY_FILE, Repeat
from selfshot.experiments.study.settings import ExperimentName, Grid
from selfshot.experiments.study.subjects import SUBJECTS
from selfshot.files import read_text, writing
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import Run
from selfshot.workflow.stage import Plan

FILES = [
    *("summary.json", "summary.txt", "report.html", "scores.csv", STUDY_FILE),
    *(f"tables/{name}.{suffix}" for name in ("study", "models", "seeds") for suffix in ("csv", "md", "tex")),
    *("figures/study.pdf", "figures/study.png"),
]


@dataclass(frozen=True)
class Member:
    place: Place
    report: ReportStage


class StudyPlan(Plan):
    def __init__(self, run: Run, known: Collection[str]) -> None:
        super().__init__(run)
        settings = run.settings(Grid)
        if not settings.is_given:
            raise SelfshotError(
                "A study has nothing to vary: list `study_models`, `study_problems` or `study_seeds`."
            )
        grid.require_known(settings, known)
        self.experiment, self.members = settings.study_experiment, list[Member]()
        for place, own in grid.runs(run).items():
            with grid.blaming(place):
                self.members.append(Member(place, SUBJECTS[self.experiment].report(own)))
        self.report = StudyReport(self)


class StudyReport(ReportStage):
    """It publishes each run's own results too, under `runs/`."""

    def __init__(self, plan: StudyPlan) -> None:
        super().__init__(plan, render, "study", FILES)
        self.earlier, self._members = [member.report for member in plan.members], plan.members

    def publish(self, shard: int) -> None:
        wanted = {self.destination / m.place.folder: m.report for m in self._members if not m.report.skipped}
        for stamp in list(self.destination.glob("runs/*/*/*/.from-*")):
            if (folder := stamp.parent) not in wanted or stamp.name != wanted[folder].stamp.name:
                _withdraw(stamp)
        for folder, report in wanted.items():
            report.copy_to(folder)
        super().publish(shard)

    def restore(self) -> None:
        super().restore()
        for member in self._members:
            member.report.restore_in(self.destination / member.place.folder)


def _withdraw(stamp: Path) -> None:
    """Remove an earlier study's run. Files that a user has put there stay."""
    folder = stamp.parent
    with writing(stamp):
        for name in {name for subject in SUBJECTS.values() for name in subject.files}:
            (folder / name).unlink(missing_ok=True)
        stamp.unlink()
    for emptied in (*folder.glob("*/"), folder, *folder.parents[:2]):
        with suppress(OSError):
            emptied.rmdir()


def render(folder: Path, experiment: ExperimentName, members: list[Member]) -> None:
    """Making the study's tables, figure and report."""
    from selfshot.experiments.study.report import publish  # its libraries are slow to import

    publish(experiment, [_repeat(member, experiment) for member in members], folder)


def _repeat(member: Member, experiment: ExperimentName) -> Repeat:
    place, report = member.place, member.report
    if reason := report.skipped:
        return Repeat(place, skipped=reason)
    report.require_whole()
    whole = Evaluation.read(report.folder / EXPERIMENT_FILE)
    evaluation = replace(whole, arms=tuple(replace(arm, attempts=()) for arm in whole.arms))
    summary = json.loads(read_text(report.folder / "summary.json"))
    if summary.get("untrained"):
        return Repeat(place, evaluation, skipped=f"No ranker was trained: {summary['untrained']}.")
    return Repeat(
        place, evaluation, [arm.name for arm in whole.arms].index(SUBJECTS[experiment].arm(summary))
    )
