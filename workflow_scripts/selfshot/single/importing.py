"""Tests that lie beside a stub import it by its file's name, and the judge knows it as `solution`."""

import ast
import re
import sys

from selfshot.problems.statements import DEFINITIONS, bound_by, parse, split, used_by


def importing_solution(tests: str, module: str, stub: str) -> str:
    """Of a standard module's names, only those that the stub defines are the stub's."""
    if not module.isidentifier():
        return tests
    if module in sys.stdlib_module_names:
        own = set() if _reach(tests, names := _defined(stub)) else names
        statement = rf"(?m)^([ \t]*)(from {module} import\b *(?:\([^)]*\)|(?:\\\n|[^;\n])*))"
        tests = re.sub(statement, lambda found: found[1] + _divided(found[2], own), tests)
        aliases = "|".join([module, *re.findall(rf"\bimport {module} as (\w+)", tests)])
        if own.isdisjoint(re.findall(rf"\b(?:{aliases})\.(\w+)", tests)):
            return tests
    else:
        tests = re.sub(rf"(?m)^([ \t]*)from {module} import\b", r"\1from solution import", tests)
    tests = re.sub(rf"(?m)^([ \t]*)import {module} as\b", r"\1import solution as", tests)
    return re.sub(
        rf"(?m)^([ \t]*)import {module}(?=[ \t]*(?:[#;]|$))", rf"\1import solution as {module}", tests
    )


def _defined(stub: str) -> set[str]:
    return bound_by(statement for statement in split(stub) if isinstance(statement.node, DEFINITIONS))


def _reach(tests: str, names: set[str]) -> bool:
    """Tests that already reach the solution may be comparing it with the library."""
    statements = split(tests)
    unbound = used_by(statements) - bound_by(statements)
    if re.search(r"(?m)^[ \t]*(?:from|import) solution\b", tests):
        return True
    return bool(names & unbound) and "import *" not in tests


def _divided(statement: str, own: set[str]) -> str:
    """One `from` import, with the stub's own names taken from `solution`."""
    match parse(statement):
        case ast.Module([ast.ImportFrom(module, aliases)]) if own:
            if aliases[0].name == "*":
                return f"from {module} import *; from solution import {', '.join(sorted(own))}"
            sources = (("solution" if alias.name in own else module, alias) for alias in aliases)
            return "; ".join(f"from {source} import {ast.unparse(alias)}" for source, alias in sources)
    return statement
