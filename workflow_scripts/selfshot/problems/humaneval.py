"""Formats whose prompt is the start of a function: HumanEval, HumanEval+ and LeetCode."""

import json
import re
from dataclasses import replace

from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row
from selfshot.problems.tests import Inputs, Script, Tests

# What LeetCode and Codewars put in scope. `pow` is restored because math's has no modulus,
# and the modules come last because `bisect` is also a function's name.
SITE_IMPORTS = """\
from typing import *
from bisect import *
from collections import *
from functools import *
from heapq import *
from itertools import *
from math import *
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from builtins import pow
import bisect, collections, functools, heapq, itertools, math, operator, random, re, string, sys
"""

# A polynomial has several zeros, so HumanEval+ accepts any by its residual.
_RESIDUAL = """\
import math
def check(input, expected, actual):
    return abs(sum(c * math.pow(actual, i) for i, c in enumerate(input[0]))) <= {atol!r}
"""


def read_humaneval(row: Row) -> Problem:
    return _function(row, Script(row.text("test")), row.get("entry_point", str))


def read_humaneval_plus(row: Row) -> Problem:
    entry_point, atol = row.get("entry_point", str), row.get("atol", float, 0.0)
    base, plus = (
        tuple(map(json.dumps, row.nested(name, list[list[object]], [])))
        for name in ("base_input", "plus_input")
    )
    checker = row.text("checker", _RESIDUAL.format(atol=atol) if entry_point == "find_zero" else None)
    problem = _function(row, Inputs(base, plus, atol, checker), entry_point)
    return replace(problem, reference=row.text("canonical_solution"))


def read_leetcode(row: Row) -> Problem:
    meta = Row(row.nested("meta", dict, {}), row.place)
    prompt = row.text("prompt")
    stub = prompt[max(prompt.rfind("class Solution"), 0) :]
    method = re.search(r"def (\w+)", stub)
    return replace(
        _function(row, Script(row.text("test")), method[1] if method else None),
        statement=row.text("prompt_sft", prompt),
        stub=stub,
        source="leetcode",
        difficulty=meta.get("difficulty", str, "").lower() or None,
        preamble=SITE_IMPORTS,
        time_limit=10.0,
    )


def _function(row: Row, tests: Tests, entry_point: str | None) -> Problem:
    prompt = row.text("prompt")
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
