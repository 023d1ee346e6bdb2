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
        # By folder, so that runs which agree on a stage share it.
        self._of_variants = {
            stage.folder.name: stage
            for report in self.reports
            for stage in report.lineage()
            if stage.plan.run is not run
        }

    def stage(self, plan: str, name: str) -> Stage:
        if plan in self._errors:
            raise self._errors[plan]
        return self.stages[name]

    @property
    def rules(self) -> dict[str, Stage]:
        """Each folder's stage, by the name of its rule."""
        own = {stage.folder.name for stage in self.stages.values()}
        others = (stage for folder, stage in self._of_variants.items() if folder not in own)
        return self.stages | {f"{stage.name}_{stage.key[:10]}": stage for stage in others}

    def in_folder(self, folder: str) -> Stage | None:
        own = (stage for stage in self.stages.values() if stage.folder.name == folder)
        return self._of_variants.get(folder) or next(own, None)
