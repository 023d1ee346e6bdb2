"""Formats whose prompt is the start of a function: HumanEval and HumanEval+."""

import json
from dataclasses import replace

from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row
from selfshot.problems.tests import Inputs, Script, Tests

# A polynomial has several zeros, so HumanEval+ accepts any by its residual.
_RESIDUAL = """\
import math
def check(input, expected, actual):
    return abs(sum(c * math.pow(actual, i) for i, c in enumerate(input[0]))) <= {atol!r}
"""


def read_humaneval(row: Row) -> Problem:
    return function_problem(row, row.text("prompt"), Script(row.text("test")), row.get("entry_point", str))


def read_humaneval_plus(row: Row) -> Problem:
    entry_point, atol = row.get("entry_point", str), row.get("atol", float, 0.0)
    base, plus = (
        tuple(map(json.dumps, row.nested(name, list[list[object]], [])))
        for name in ("base_input", "plus_input")
    )
    checker = row.text("checker", _RESIDUAL.format(atol=atol) if entry_point == "find_zero" else None)
    problem = function_problem(row, row.text("prompt"), Inputs(base, plus, atol, checker), entry_point)
    return replace(problem, reference=row.text("canonical_solution"))


def function_problem(row: Row, prompt: str, tests: Tests, entry_point: str | None) -> Problem:
    return Problem(
        task_id=row.identifier("task_id"),
        kind="function",
        prompt=prompt,
        stop="dedent",
        statement=prompt,
        tests=tests,
        stub=prompt,
        entry_point=entry_point,
        reference=row.text("canonical_solution", None) or None,
    )
