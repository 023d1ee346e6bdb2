"""Run a solver on one problem, whose tests are for choosing, and return the best program that it finds."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from selfshot.errors import SelfshotError
from selfshot.evaluation.solving import solve
from selfshot.judge import Judge, JudgeSettings, Verdict
from selfshot.models.backend import Backend
from selfshot.models.settings import ModelSettings
from selfshot.problems import Example, Problem, Script
from selfshot.search.backends import open_generator
from selfshot.single.method import Method
from selfshot.single.parts import parts_of
from selfshot.single.probing import is_tested, require_stub, runnable
from selfshot.single.reading import with_examples, without_main
from selfshot.solvers.recipe import Recipe

# A program that loops costs a time limit for each example, so more tests than this reach a solver as one.
FEW_TESTS = 10


@dataclass(frozen=True)
class Solution:
    program: str
    examples: Mapping[str, Verdict]  # by each one's text
    tests: Mapping[str, Verdict]  # by text or pytest id; one entry where they were run only as a whole
    programs: int  # that it was chosen from
    forward_passes: int

    @property
    def passed(self) -> bool | None:
        """None where there was nothing to run."""
        verdicts = [*self.examples.values(), *self.tests.values()]
        return all(verdict.passed for verdict in verdicts) if verdicts else None


def find_solution(
    problem: Problem,
    method: Method,
    backend: Backend,
    judging: JudgeSettings,
    workers: int,
    watch: Callable[[int, int | None, int], None] = lambda spent, quota, programs: None,
) -> Solution:
    problem, main = without_main(with_examples(problem))
    with Judge(judging, workers) as judge:
        checks = _Checks(problem, judge)
        task = replace(problem.task, examples=checks.for_solver())
        solver, quota = method.solver_for(task, backend.capabilities)
        watch(0, quota, 0)
        assignment = Recipe("solve", solver), task
        (solved,) = solve([assignment], backend, judge, lambda spent, tried: watch(spent, quota, tried))
        if not (programs := list(dict.fromkeys(solved.programs))):
            raise SelfshotError(
                "The model finished no program: raise `quota` or `max_tokens`, or choose another `model`."
            )
        best = checks.best(programs)
        verdicts = checks.of_examples(best), checks.of_tests(best)
        return Solution(f"{best.rstrip()}\n{main}", *verdicts, len(programs), solved.outcome.forward_passes)


@contextmanager
def remembering(model: ModelSettings) -> Iterator[Backend]:
    """Without a store, a search that grows in steps would pay for its earlier steps again."""
    with tempfile.TemporaryDirectory(prefix="selfshot-") as folder:
        yield open_generator(replace(model, store=model.store or folder))


class _Checks:
    """The examples and the tests. The tests as a whole decide: their parts only order those that fail."""

    def __init__(self, problem: Problem, judge: Judge) -> None:
        self._problem, self._judge = problem, judge
        require_stub(problem, judge)
        text = problem.tests.source if isinstance(problem.tests, Script) else "the tests"
        self._whole = [Example(text, problem.tests)] if is_tested(problem, judge) else []
        self._examples = runnable(problem, problem.examples, judge, warn=True)
        self._parts = parts_of(problem)
        self._few = self._runnable_parts if len(self._parts) <= FEW_TESTS else []

    def for_solver(self) -> tuple[Example, ...]:
        return (*self._examples, *self._few, *self._whole)

    def best(self, programs: Sequence[str]) -> str:
        """The tests outrank the examples, which may be wrong. Ties go to the solver's order."""
        passers = []
        for program in programs:
            if self._passed(program, self._whole) == len(self._whole):
                if self._passed(program, self._examples) == len(self._examples):
                    return program
                passers.append(program)
        if passers:
            return max(passers, key=lambda program: self._passed(program, self._examples))
        parts = self._runnable_parts
        ending = [p for p in programs if self._run(p, self._whole)[0].result != "time limit"]
        return max(
            ending or programs[:1], key=lambda p: (self._passed(p, parts), self._passed(p, self._examples))
        )

    def of_examples(self, program: str) -> dict[str, Verdict]:
        return self._by_text(program, self._examples)

    def of_tests(self, program: str) -> dict[str, Verdict]:
        if not self._whole:
            return {}
        (whole,) = self._run(program, self._whole)
        if whole.passed:
            return {part.text: whole for part in self._few} or {"the tests": whole}
        each = self._by_text(program, self._runnable_parts)
        return {whole.test or "the tests": whole} if all(v.passed for v in each.values()) else each

    @cached_property
    def _runnable_parts(self) -> list[Example]:
        return runnable(self._problem, self._parts, self._judge, warn=False)

    def _by_text(self, program: str, examples: Sequence[Example]) -> dict[str, Verdict]:
        return {e.text: verdict for e, verdict in zip(examples, self._run(program, examples), strict=True)}

    def _passed(self, program: str, examples: Sequence[Example]) -> int:
        return sum(verdict.passed for verdict in self._run(program, examples))

    def _run(self, program: str, examples: Sequence[Example]) -> list[Verdict]:
        """The judge remembers what the solver has had run."""
        return list(self._judge.verdicts((replace(self._problem, tests=e.tests), program) for e in examples))
