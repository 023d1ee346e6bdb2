"""One solver at work on one task: what it waits for, and what it has spent."""

import ast
import reprlib
import sys
import traceback
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeVar

from selfshot.errors import SelfshotError
from selfshot.evaluation.trials import Solved, Trial, searches_of
from selfshot.models.requests import Cost, Outcome, Request, Sample
from selfshot.models.scheduler import Memory
from selfshot.problems import Problem, Task
from selfshot.problems.statements import parse
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.solver import Check, Program, Steps

T = TypeVar("T")
Assignment = tuple[Recipe, Task]
HELD_NODES = 100  # that a search is allowed in the cache, besides its prompt at 3 characters a token


def in_flight(waiting: list["Solving"], cache_tokens: int | None) -> list["Solving"]:
    """All solvers begin together. Then only as many go on as the cache holds, lest they evict each other."""
    if cache_tokens is None or not any(solver.has_begun for solver in waiting):
        return waiting
    needs = (sum(len(str(r.context) + r.opening) // 3 + HELD_NODES for r in s.requests) for s in waiting)
    return waiting[: max(1, sum(total <= cache_tokens for total in accumulate(needs)))]


def optional_requests(waiting: list["Solving"]) -> set[Request]:
    """A user's own first prompt must fit. A later one, such as a repair, need not."""
    needed = {r for s in waiting if not (s.has_begun or s.recipe.is_learned) for r in s.requests}
    return {request for solver in waiting for request in solver.requests} - needed


def _problem(task: Task, check: Check) -> Problem:
    """Importing a package such as pandas, or the task's own, can take longer than a check's limit."""
    is_plain = not (task.home or _imports_package(check.program))
    limit = min(task.time_limit, check.time_limit) if check.time_limit and is_plain else task.time_limit
    return Problem(**vars(replace(task, time_limit=limit)), tests=check.example.tests)


@lru_cache(maxsize=1)  # a program's checks come together
def _imports_package(program: str) -> bool:
    tree = parse(program) if "import" in program else None
    modules = []
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append("" if node.level else node.module or "")
    return any(module.partition(".")[0] not in sys.stdlib_module_names for module in modules)


class Solving:
    def __init__(self, recipe: Recipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        self.programs: list[Program] | None = None
        self.requests: list[Request] = []
        self.checks: list[Check] = []
        self.memory = Memory()
        self._first: Request | None = None
        self._spent: dict[Request, Outcome] = {}  # the largest of the requests that extend one another
        self._steps = self._run()
        self.advance(None)

    @property
    def has_begun(self) -> bool:
        return self._first is not None

    @property
    def passes(self) -> int:
        return sum(outcome.forward_passes for outcome in self._spent.values())

    @property
    def prompt_tokens(self) -> int:
        return sum(outcome.prompt_tokens for outcome in self._spent.values())

    def to_judge(self) -> list[tuple[Problem, str]]:
        return [(_problem(self.task, check), check.program) for check in self.checks]

    def receive(self, outcomes: list[Outcome]) -> None:
        for request, outcome in zip(self.requests, outcomes, strict=True):
            self._first = self._first or request
            search = replace(request, decoding=replace(request.decoding, quota=1, samples=None))
            known = self._spent.get(search, outcome)
            self._spent[search] = max(outcome, known, key=lambda spent: spent.forward_passes)
        self.advance(outcomes)

    def advance(self, answers: Any) -> None:
        try:
            asked = self._steps.send(answers)
            while not asked:
                asked = self._steps.send([])
        except StopIteration as stop:
            self.programs = self._checked(stop.value, Program)[: self.recipe.programs]
            self.memory.clear()
        except Exception as error:
            if self.recipe.is_built_in or isinstance(error, SelfshotError):
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise self._fault(f"raised {error!r} at {place.filename}, line {place.lineno}") from error
        else:
            is_checks = isinstance(asked, Sequence) and isinstance(asked[0], Check)
            self._checked(asked, Check if is_checks else Request)
            self.requests = [ask for ask in asked if isinstance(ask, Request)]
            self.checks = [ask for ask in asked if isinstance(ask, Check)]

    def _checked(self, values: object, kind: type[T]) -> list[T]:
        if not isinstance(values, Sequence) or not all(isinstance(value, kind) for value in values):
            raise self._fault(f"gave {reprlib.repr(values)} where a list of {kind.__name__}s belongs")
        return list(values)

    def _fault(self, what: str) -> SelfshotError:
        return SelfshotError(f"On {self.task.task_id}, the solver of {self.recipe.name} {what}: correct it.")

    def _run(self) -> Steps[list[Program]]:
        """A solver that needs neither the model nor the judge may simply return its programs."""
        steps = self.recipe.solve(self.task)
        return (yield from steps) if isinstance(steps, Generator) else steps

    def solved(self) -> Solved:
        programs, spent, passes = self.programs or [], self._spent.values(), self.passes
        pooled = Outcome(
            tuple(program.sample or Sample(program.text, None, 0, passes) for program in programs),
            passes,
            sum(outcome.unfinished for outcome in spent),
            self.prompt_tokens,
            all(outcome.exact for outcome in spent),
        )
        trial = Trial(self.recipe.name, self.task.task_id, self._first)
        texts, costs = tuple(p.text for p in programs), tuple(map(Cost.of, spent))
        evidence = {program.text: program.evidence for program in programs if program.evidence is not None}
        return Solved(trial, pooled, texts, costs=costs, searches=searches_of(self._spent), evidence=evidence)
