"""BigCodeBench: a function that uses libraries, tested by a unittest class."""

from dataclasses import replace

from selfshot.problems.humaneval import function_problem
from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row
from selfshot.problems.task import fenced_prompt
from selfshot.problems.tests import Unittest

_IN_SCOPE = "import os, sys\nfrom os import environ\n"  # as in the benchmark's own runner


def read_bigcodebench(row: Row) -> Problem:
    """The problem is posed by its docstring, or by its instruction where the row has only that."""
    is_complete = "complete_prompt" in row
    stub = row.text("complete_prompt" if is_complete else "code_prompt")
    problem = function_problem(row, stub, Unittest(row.text("test")), row.get("entry_point", str))
    problem = replace(problem, preamble=_IN_SCOPE, time_limit=30.0)
    if is_complete:
        return problem
    statement = row.text("instruct_prompt")
    reference = problem.reference and stub + problem.reference
    return replace(
        problem, prompt=fenced_prompt(statement), stop="fence", statement=statement, reference=reference
    )
