"""How much of a problem's hidden tests its examples give away."""

import ast
import json
from collections.abc import Iterator
from itertools import groupby

from selfshot.problems.examples.literals import is_literal
from selfshot.problems.modules import Module
from selfshot.problems.problem import Problem
from selfshot.problems.rows import long_integers
from selfshot.problems.snapshot import snapshot_named
from selfshot.problems.statements import parse
from selfshot.problems.tests import Calls, Inputs, Pytest, Script, Stdin, Suite, Tests, Unittest


def shown_share(problem: Problem) -> float | None:
    """Return the share of hidden tests whose input an example has, or None if there are none to count."""
    names = {problem.entry_point or "", "candidate"}
    with long_integers():
        shown = {key for example in problem.examples for key in _inputs(example.tests, names)}
        hidden = list(_inputs(problem.tests, names))
        if isinstance(problem.tests, Suite):
            hidden = list(_in_suite(problem, problem.tests, names, shown))
    return sum(key in shown for key in hidden) / len(hidden) if hidden else None


def _in_suite(problem: Problem, tests: Suite, names: set[str], shown: set[str]) -> Iterator[str]:
    """A test with no assert of its own counts once. The function's own doctest is its examples."""
    assert problem.home and problem.origin
    files = snapshot_named(problem.home.snapshot, [problem.origin]).files
    for path, ids in groupby(tests.ids, lambda test: test.partition("::")[0]):
        module = Module(files.get(path, b""))
        functions = {function.name: function.node for function in module.functions.values()}
        for name in dict.fromkeys(".".join(test.partition("[")[0].split("::")[1:]) for test in ids):
            if name in functions:
                yield from list(_asserted(ast.unparse(functions[name]), names)) or [name]
            else:
                is_own = path == problem.home.path and name.endswith(f".{problem.entry_point}")
                yield from shown if is_own and shown else [name]


def _inputs(tests: Tests, names: set[str]) -> Iterator[str]:
    """One text for each test, the same for the same input however it is written."""
    match tests:
        case Stdin(cases):
            yield from (" ".join(case.input.split()) for case in cases)
        case Calls(cases):
            yield from (_spelled(json.loads(case.input)) for case in cases)
        case Inputs(base, plus):
            yield from (_spelled(json.loads(arguments)) for arguments in base + plus)
        case Script(source) | Unittest(source):
            yield from _asserted(source, names)
        case Pytest(files):
            for name, code in files.items():
                if name.endswith(".py"):
                    yield from _asserted(code.decode("utf-8-sig", errors="replace"), names)


def _asserted(source: str, names: set[str]) -> Iterator[str]:
    tree = parse(source)
    nodes = list(ast.walk(tree)) if isinstance(tree, ast.Module) else []
    for node in nodes:
        match node:
            case ast.FunctionDef("check", ast.arguments(args=[first])):
                names = names | {first.arg}
            # EvalPlus's scripts loop over such a list.
            case ast.Assign([ast.Name("inputs")], ast.List(calls)) if "assertion(" in source:
                yield from (_spelled(ast.literal_eval(c)) if is_literal(c) else ast.dump(c) for c in calls)
                return
    for node in nodes:
        is_check = isinstance(node, ast.Assert) and not isinstance(node.test, ast.Constant)
        if is_check or (isinstance(node, ast.Call) and _last_name(node).startswith("assert")):
            call = next(
                (n for n in ast.walk(node) if isinstance(n, ast.Call) and _last_name(n) in names), None
            )
            given = [*call.args, *(keyword.value for keyword in call.keywords)] if call else []
            if call and all(map(is_literal, given)):
                yield _spelled(list(map(ast.literal_eval, given)))
            else:
                yield ast.dump(node)


def _last_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")


def _spelled(value: object) -> str:
    """JSON has no tuples, and no keys but strings."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict) and "__type__" in value:
        return _spelled(value["of"])
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_spelled(item)}' for key, item in value.items())}}}"
    return repr(value)
