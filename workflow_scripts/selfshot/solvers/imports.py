"""Add the imports that a function takes for granted: begun at its signature, it had no place for them."""

import ast
import importlib
from functools import cache

from selfshot.problems.statements import DEFINITIONS, parse

_MODULES = "bisect cmath copy datetime hashlib json operator os random re statistics string sys"
_EXPORTERS = "math collections itertools functools heapq"  # their members too are imported by name


def with_imports(program: str) -> str:
    tree = parse(program)
    if tree is None or "from __future__" in program:
        return program
    nodes = list(ast.walk(tree))
    missing = {node.id for node in nodes if isinstance(node, ast.Name)} - set(map(_bound, nodes))
    lines = sorted({_statements()[name] for name in missing if name in _statements()}, reverse=True)
    return "\n".join([*lines, "\n", program]) if lines else program


def _bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return node.arg if isinstance(node, ast.arg) else node.name if isinstance(node, DEFINITIONS) else None


@cache
def _statements() -> dict[str, str]:
    statements = {name: f"import {name}" for name in f"{_MODULES} {_EXPORTERS}".split()}
    for module in _EXPORTERS.split():
        # `pow` is a builtin too, and `e` more often a slip than Euler's number.
        names = set(dir(importlib.import_module(module))) - {"pow", "e"}
        statements |= {name: f"from {module} import {name}" for name in names if not name.startswith("_")}
    return statements
