"""A recipe is a named solver with all its settings and prompts, as data."""

from dataclasses import dataclass

from selfshot.solvers.solver import Solver


@dataclass(frozen=True)
class Recipe:
    name: str
    solver: Solver
    programs: int | None = None  # how many of the solver's best are scored; None scores them all
