"""Run the tests on the stub, so that what cannot work is found before any model time is spent."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from selfshot.errors import SelfshotError
from selfshot.judge import Judge
from selfshot.judge.worker import NO_TESTS
from selfshot.problems import Example, Problem, Script, Tests

log = logging.getLogger(__name__)

_ANY_NAME = "def __getattr__(name): ...\n"  # stands in for the stub that a statement lacks
_ELSEWHERE = "give --python or --import-path for what else is imported"


def require_stub(problem: Problem, judge: Judge) -> None:
    if fault := _fault(problem, Script("assert True"), judge):
        raise SelfshotError(f"The stub {problem.task_id} cannot run ({fault}): correct it, or {_ELSEWHERE}.")


def is_tested(problem: Problem, judge: Judge) -> bool:
    """Are there tests? Those that no program could pass are refused."""
    fault = _fault(problem, problem.tests, judge)
    if fault == NO_TESTS.detail:
        if isinstance(problem.tests, Script) and problem.tests.source.strip():
            raise SelfshotError("The tests check nothing: write asserts, or pytest tests named test_….")
        return False
    if fault:
        remedy = "correct them"
        if "ImportError" in fault or "ModuleNotFoundError" in fault:
            remedy = f"import the stub's own names from `solution`, and {_ELSEWHERE}"
        raise SelfshotError(f"The tests of {problem.task_id} cannot run ({fault}): {remedy}.")
    return True


def runnable(problem: Problem, examples: Sequence[Example], judge: Judge, *, warn: bool) -> list[Example]:
    """Leave out those that would fail every program, such as a skipped test."""
    kept = []
    for example in examples:
        if not (fault := _fault(problem, example.tests, judge)):
            kept.append(example)
        elif warn:
            log.warning("This example cannot run (%s), and is left out:\n%s", fault, example.text)
    return kept


def _fault(problem: Problem, tests: Tests, judge: Judge) -> str | None:
    stub = problem.program("    pass\n") if problem.stop == "dedent" else problem.stub or _ANY_NAME
    verdict = judge.broken([replace(problem, stub=stub, tests=tests, reference=None)]).get(problem.task_id)
    return (verdict.detail or "").removeprefix("the tests cannot run: ") if verdict else None
