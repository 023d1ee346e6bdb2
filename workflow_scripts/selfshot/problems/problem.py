"""A problem: a task, with the hidden tests and the reference solution that no solver sees."""

from dataclasses import dataclass, field, fields

from selfshot.problems.task import Task
from selfshot.problems.tests import Tests


@dataclass(frozen=True)
class Problem(Task):
    tests: Tests = field(repr=False, hash=False)
    reference: str | None = None  # a completion of `prompt`
    split: str | None = None
    source: str | None = None
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    rating: int | None = None
    origin: str | None = field(default=None, compare=False)  # the file or folder, which programs may not read

    @property
    def task(self) -> Task:
        return Task(**{part.name: getattr(self, part.name) for part in fields(Task)})
