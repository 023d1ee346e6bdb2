"""A recipe is a named solver with all its settings and prompts, as data."""

import inspect
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path

from selfshot.files import digest, file_digest
from selfshot.problems import Task
from selfshot.solvers.confidence import Confidence, rated
from selfshot.solvers.solver import Program, Solver, Steps


@dataclass(frozen=True)
class Recipe:
    name: str
    solver: Solver
    programs: int | None = None  # how many of the solver's best are scored; None scores them all
    # An optimizer found its prompt, so where that is too long it fails, and stops nothing. It is not stored.
    is_learned: bool = field(default=False, compare=False)
    confidence: Confidence | None = None

    def solve(self, task: Task) -> Steps[list[Program]]:
        return rated(self.solver, self.confidence, task) if self.confidence else self.solver.solve(task)

    @property
    def is_built_in(self) -> bool:
        return type(self.solver).__module__.partition(".")[0] == "selfshot"

    @property
    def key(self) -> str:
        """Changes with the file of a user's solver, and with a solver's own `key`, such as a file's hash."""
        kind = type(self.solver)
        source = None if self.is_built_in else file_digest(Path(inspect.getfile(kind)))
        settings = self.solver if is_dataclass(self.solver) else None
        own = self.name, self.programs, kind.__name__, source, settings, getattr(self.solver, "key", None)
        return digest(*own, *filter(None, [self.confidence]))
