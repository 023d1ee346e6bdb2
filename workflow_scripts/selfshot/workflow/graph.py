"""The stages that a run has planned, by the key that is a wildcard in each rule's files.

A target is planned only once it is wanted, so that a mistake in its settings stops no other.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

from selfshot.errors import SelfshotError
from selfshot.workflow.run import Run, Saved
from selfshot.workflow.stage import Stage, stages_of
from selfshot.workflow.targets import DEFAULT, Catalogue


class Graph:
    def __init__(self, catalogue: Catalogue, start: Callable[[], Run], saved: Saved | None = None) -> None:
        """In a cluster's job, `saved` is what the main process planned."""
        self._catalogue, self._start, self._saved = catalogue, start, saved
        self.wanted: set[str] = set()  # targets
        self.stages: dict[str, Stage] = {}
        self._last: dict[str, Stage] = {}

    @cached_property
    def run(self) -> Run:
        return self._start()

    def last(self, target: str) -> Stage:
        """The stage that ends a target."""
        if target not in self._last:
            self._last[target] = self._catalogue.targets[target].plan(self.run).last
            for stage in self._last[target].lineage():
                if stage.key not in self.stages or stage.plan.run.name:  # a study's run may skip the stage
                    self.stages[stage.key] = stage
        return self._last[target]

    def stage(self, key: str) -> Stage:
        if key not in self.stages and self._saved:
            self.stages |= stages_of(self._saved, key)
        if key in self.stages:
            return self.stages[key]
        missing = f"These settings make no stage with the hash {key}: name a file under results/problems/."
        return self._find(lambda stage: stage.key == key, "", missing)

    def named(self, name: str) -> Stage:
        """The run's own stage, not that of a study's run."""
        missing = f"These settings make no stage called {name}: `selfshot run --dry-run` lists theirs."
        return self._find(lambda s: s.name == name and not s.plan.run.name, name, missing)

    def _find(self, is_sought: Callable[[Stage], bool], name: str, missing: str) -> Stage:
        errors = []
        for target in self._likely(name):
            try:
                stages = self.last(target).lineage()
            except SelfshotError as error:
                errors.append(error)
                continue
            if found := next(filter(is_sought, stages), None):
                self.wanted.add(target)
                return found
            errors.append(SelfshotError(missing))
        raise errors[0]

    def _likely(self, name: str) -> Iterator[str]:
        """Every target, but first those that a stage's name speaks of."""
        targets = self._catalogue.targets
        yield from dict.fromkeys([*(word for word in name.split("_") if word in targets), DEFAULT, *targets])
