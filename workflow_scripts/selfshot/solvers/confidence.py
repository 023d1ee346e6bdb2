"""The chance that a program which passes its examples is right, and the search that acts on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from selfshot.problems import Task
from selfshot.solvers.evidence import FEATURES, evidence
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Check, Evidence, Program, Solver, Steps, check, relayed

PASSERS = 3  # passing programs that a search in doubt goes on for
MOST_RATED = 8  # of a task's passing programs


@dataclass(frozen=True)
class Term:
    weight: float
    mean: float  # of the feature, which a program that lacks it is taken to have


@dataclass(frozen=True)
class Confidence:
    """A logistic model or, without `terms`, the plain rate."""

    passing: int  # problems on which the solver's program passed the examples
    right: int  # those on which it passed all the tests too
    intercept: float = 0.0
    terms: dict[str, Term] = field(default_factory=dict, hash=False)  # by feature
    doubt: float = 0.0  # under this chance a search goes on. With 0 the solver's own choice stands.

    def __post_init__(self) -> None:
        if not (0 <= self.right <= self.passing and 0 <= self.doubt <= 1):
            raise ValueError("`right` must lie between 0 and `passing`, and `doubt` between 0 and 1")
        if unknown := sorted(self.terms.keys() - FEATURES):
            raise ValueError(f"there is no feature `{unknown[0]}`")

    def of(self, found: Evidence) -> float:
        """Never certain: it stays within 1% and 99%, and the rate is Laplace's."""
        rate = (self.right + 1) / (self.passing + 2)
        return min(max(0.5 + math.tanh(self.log_odds(found) / 2) / 2 if self.terms else rate, 0.01), 0.99)

    def log_odds(self, found: Evidence) -> float:
        parts = (term.weight * (found.get(name, term.mean) - term.mean) for name, term in self.terms.items())
        return self.intercept + sum(parts)

    def doubts(self, found: Sequence[Evidence]) -> bool:
        return bool(found) and max(map(self.of, found)) < self.doubt

    def best(self, found: Sequence[Evidence]) -> int:
        """The place of the program to take. Ties go to the solver's order."""
        return max(range(len(found)), key=lambda place: self.log_odds(found[place])) if self.doubt else 0


UNFITTED = Confidence(0, 0)  # a recipe with it gathers evidence, and chooses as its solver does


def rated(solver: Solver, confidence: Confidence, task: Task) -> Steps[list[Program]]:
    """The solver's programs, of which the passing ones have their evidence."""
    programs, found = yield from _examined(solver, task)
    if confidence.doubts(found) and isinstance(solver, Searcher) and solver.passers < PASSERS:
        programs, found = yield from _examined(replace(solver, passers=PASSERS), task)  # costs only the rest
    if not found:
        return programs
    programs = [
        *(replace(p, evidence=e) for p, e in zip(programs, found, strict=False)),
        *programs[len(found) :],
    ]
    return [programs.pop(confidence.best(found)), *programs]


def _examined(solver: Solver, task: Task) -> Steps[tuple[list[Program], list[Evidence]]]:
    """Its programs, and the evidence on those at the head of the list that pass."""
    passed: dict[str, set[str]] = {}
    programs = yield from _watched(solver.solve(task), passed)
    is_list = isinstance(programs, Sequence) and all(isinstance(each, Program) for each in programs)
    if not (is_list and programs and task.examples):  # the session refuses what is no list of programs
        return programs, []
    if not passed:  # it ran no program
        yield from _watched(check(programs[:1], task.examples), passed)
    asked, passing = {example.text for example in task.examples}, []
    for program in programs[:MOST_RATED]:
        if not passed.get(program.text, set()) >= asked:
            break
        passing.append(program)
    return list(programs), (yield from evidence(task, passing, next(iter(passed))))


def _watched(steps: Any, passed: dict[str, set[str]]) -> Steps[list[Program]]:
    """Note each program that is run, with the texts of the examples that it passes."""

    def noting(asked: Any) -> Steps[Any]:
        answers = yield asked
        for ask, verdict in zip(asked or (), answers, strict=True):
            if isinstance(ask, Check):
                passed.setdefault(ask.program, set()).update([ask.example.text][: verdict.passed])
        return answers

    return relayed(steps, noting)
