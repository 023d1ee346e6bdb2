"""Asserts that a statement shows, on lines of their own or between backticks."""

import ast
import builtins
import re
from collections.abc import Iterator

from selfshot.problems.examples.callee import Callee, assert_example, modules_in, with_imports
from selfshot.problems.examples.literals import expression, holds, is_literal
from selfshot.problems.statements import Statement, bound_by, compiles, parse, split
from selfshot.problems.task import Example

MAX_LINES = 30  # of one assert
_START = re.compile(r"""(?:^[ \t]*(?:[rR]?(?:"{3}|'{3}))?[-*# \t]*|`)(?=assert\b)""", re.M)
_END = re.compile(r"""$|`|"{3}|'{3}""", re.M)


def shown_asserts(text: str, callee: Callee) -> Iterator[tuple[range, Example | None]]:
    """Where each assert that calls the function is, and its example if it can run alone."""
    for start in (found.end() for found in _START.finditer(text)):
        for _, end in zip(range(MAX_LINES), _END.finditer(text, start), strict=False):
            if tree := parse(source := text[start : end.start()]):
                node = tree.body[0]
                test = expression(ast.unparse(node.test)) if isinstance(node, ast.Assert) else None
                if test and (calls := _calls(test, callee)):
                    length = len(ast.get_source_segment(source, node) or "")
                    yield range(start, start + length), _example(test, calls, callee)
                break


def _calls(test: ast.expr, callee: Callee) -> list[ast.Call]:
    names = callee.name, f"Solution().{callee.name}"
    return [n for n in ast.walk(test) if isinstance(n, ast.Call) and ast.unparse(n.func) in names]


def _example(test: ast.expr, calls: list[ast.Call], callee: Callee) -> Example | None:
    match test:
        case ast.Compare(ast.Call() as call, [ast.Eq()], [value]) if call in calls and is_literal(value):
            if example := callee.example(call.args, call.keywords, value):
                return example
    source = f"assert {ast.unparse(test)}"
    known = {*dir(builtins), *modules_in(source), *bound_by(split(callee.task.stub))}
    unknown = Statement.of(source).uses - known - (set() if callee.is_method else {callee.name})
    fits = all(callee.takes(len(call.args), call.keywords) for call in calls)
    if unknown or not fits or holds(test, type(...)) or not compiles(source):
        return None
    return with_imports(assert_example(test), source)
