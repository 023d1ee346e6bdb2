"""Every experiment's stages for one run. A mistake in an experiment's settings stops only its own targets."""

from collections.abc import Callable, Mapping

from selfshot.errors import SelfshotError
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import Run
from selfshot.workflow.stage import Plan, Stage

Planners = Mapping[str, Callable[[Run], Plan]]


class Plans:
    def __init__(self, run: Run, planners: Planners) -> None:
        self.run = run
        self.stages: dict[str, Stage] = {}
        self._errors: dict[str, SelfshotError] = {}
        for name, planner in planners.items():
            try:
                self.stages |= {s.name: s for s in vars(planner(run)).values() if isinstance(s, Stage)}
            except SelfshotError as error:
                self._errors[name] = error
        self.reports = [stage for stage in self.stages.values() if isinstance(stage, ReportStage)]

    def stage(self, plan: str, name: str) -> Stage:
        if plan in self._errors:
            raise self._errors[plan]
        return self.stages[name]
