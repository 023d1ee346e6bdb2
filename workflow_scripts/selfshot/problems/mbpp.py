"""MBPP, full and sanitized. Its rows name no function, so the asserts and the reference must."""

import ast
import re
import warnings

from selfshot.errors import SelfshotError
from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row, unix
from selfshot.problems.task import fenced_prompt
from selfshot.problems.tests import Script

_SPLITS = {
    "prompt": range(1, 11),
    "test": range(11, 511),
    "validation": range(511, 601),
    "train": range(601, 975),
}


def read_mbpp(row: Row, template: str) -> Problem:
    task_id, code = row.identifier("task_id"), row.text("code")
    asserts = [unix(test).strip() for test in row.get("test_list", list[str])]
    setup = [*row.get("test_imports", list[str], []), row.text("test_setup_code", "")]
    function = _tested_function(row, code, "\n".join(asserts))
    signature = f"{function.name}({ast.unparse(function.args)})" if function else ""
    statement = _fill(
        template,
        text=row.text("prompt" if "prompt" in row else "text").strip(),
        signature=signature,
        tests="\n".join(asserts),
        first_test="".join(asserts[:1]),
    )
    number = int(task_id) if task_id.isdecimal() else 0
    return Problem(
        task_id=task_id,
        kind="function",
        prompt=fenced_prompt(statement),
        stop="fence",
        statement=statement,
        tests=Script("\n".join([*setup, *asserts])),
        stub=f"def {signature}:\n" if function else "",
        entry_point=function.name if function else None,
        reference=code,
        split=next((name for name, numbers in _SPLITS.items() if number in numbers), None),
        time_limit=10.0,  # the reference of task 123 needs more than HumanEval's 3 seconds
    )


def _tested_function(row: Row, code: str, asserts: str) -> ast.FunctionDef | None:
    """Return the first of the reference's functions that the asserts call."""
    try:
        with warnings.catch_warnings(action="ignore"):  # many references have invalid escapes
            body = ast.parse(code).body
    except (SyntaxError, ValueError) as error:
        raise row.error(f'the field "code" is not Python ({error}); correct it') from error
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    return next((functions[name] for name in re.findall(r"(\w+)\s*\(", asserts) if name in functions), None)


def _fill(template: str, **values: str) -> str:
    def value(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            known = ", ".join(f"{{{name}}}" for name in values)
            raise SelfshotError(f"mbpp_template has the unknown placeholder {placeholder[0]}: use {known}.")
        return values[placeholder[1]]

    return re.sub(r"\{(\w+)\}", value, template)
