"""LeetCode problems, as DeepSeek-Coder's contest file and LeetCodeDataset hold them."""

import re
from dataclasses import replace

from selfshot.problems.humaneval import function_problem
from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row
from selfshot.problems.task import fenced_prompt, with_stub
from selfshot.problems.tests import Script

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


def read_leetcode(row: Row) -> Problem:
    meta = Row(row.nested("meta", dict, {}), row.place)
    prompt = row.text("prompt")
    stub = prompt[max(prompt.rfind("class Solution"), 0) :]
    method = re.search(r"def (\w+)", stub)
    return replace(
        function_problem(row, prompt, Script(row.text("test")), method[1] if method else None),
        statement=row.text("prompt_sft", prompt),
        stub=stub,
        source="leetcode",
        difficulty=meta.get("difficulty", str, "").lower() or None,
        preamble=SITE_IMPORTS,
        time_limit=10.0,
    )


def read_leetcode_dataset(row: Row) -> Problem:
    """Here `prompt` is only imports and node classes, and `entry_point` is an expression."""
    stub, entry_point = row.text("starter_code"), row.get("entry_point", str)
    description = row.text("problem_description", None)
    statement = with_stub(description, stub) if description else row.text("query")
    return Problem(
        task_id=row.identifier("task_id"),
        kind="function",
        prompt=fenced_prompt(statement),
        stop="fence",
        statement=statement,
        tests=Script(f"{row.text('test')}\ncheck({entry_point})"),
        stub=stub,
        entry_point=entry_point.rpartition(".")[2],
        reference=row.text("completion", None) or None,
        source="leetcode",
        difficulty=row.get("difficulty", str, "").lower() or None,
        preamble=row.text("prompt") + "\nfrom builtins import pow\n",
        time_limit=10.0,
    )
