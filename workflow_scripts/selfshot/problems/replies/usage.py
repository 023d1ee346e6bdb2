"""Tell a solution from the code that tries it out: a model's wrong assertion must not fail it."""

import ast
import builtins
import sys
from collections.abc import Collection, Iterable

from selfshot.problems.replies.definitions import definition
from selfshot.problems.statements import DEFINITIONS, IMPORTS, Statement, bound_by, used_by

_TEST_RUNNERS = {"unittest", "doctest", "pytest", "timeit"}
_OUTSIDE = {"print", "input", "open", "exit", "quit", "SystemExit", "stdin", "argv", *_TEST_RUNNERS}
_OUTSIDE_ATTRIBUTES = {"stdin", "stdout", "argv", "exit", "_exit", "parse_args"}
_SETTERS = {"setrecursionlimit", "set_int_max_str_digits", "getcontext", "setcontext", "stack_size"}


def reached(names: Iterable[str], statements: Iterable[Statement]) -> set[str]:
    """These names, and all that the statements which bind or change them use in turn."""
    uses: dict[str, set[str]] = {}
    for s in statements:
        for name in s.binds | s.declares if isinstance(s.node, DEFINITIONS) else s.binds | s.changes:
            uses.setdefault(name, set()).update(s.uses)
    found, pending = set(), list(names)
    while pending:
        found.add(name := pending.pop())
        pending += uses.pop(name, ())
    return found


def sets_up(statement: Statement) -> bool:
    """Does it configure the interpreter?"""
    names = statement.uses | statement.attributes
    return not isinstance(statement.node, DEFINITIONS) and bool(names & _SETTERS)


def is_main_guard(statement: Statement) -> bool:
    return isinstance(statement.node, ast.If) and "__name__" in statement.uses


def without_usage(statements: list[Statement], asked: Collection[str]) -> list[Statement]:
    """Keep the definitions, and those other statements that prepare what is `asked`."""
    solutions = [s for s in statements if any(name in s.binds or definition(s, name) for name in asked)]
    solutions = [s for s in solutions if not isinstance(s.node, IMPORTS) and _may_bind_function(s)]
    entries = {*asked, *bound_by(solutions)}
    definitions = [s for s in statements if isinstance(s.node, DEFINITIONS)]
    needed = reached(used_by(solutions) | entries, [s for s in statements if not _tries_out(s, entries)])
    needed = reached(needed, [s for s in statements if s.binds & needed and not _only_shows(s)])
    called = {_callee(n) for s in definitions for n in ast.walk(s.node)}
    changed_by = {name: s.changes for s in definitions for name in s.binds}
    trying, bound, kept = set(entries), set(vars(builtins)), []
    first = solutions[0] if solutions else None
    defined = tried = False
    for s in statements:
        defined |= s is first
        if isinstance(s.node, DEFINITIONS):
            keep = not s.uses & _TEST_RUNNERS or bool(s.binds & needed)
            trying |= s.binds if s.uses & (trying | {"input"}) or s.attributes & {"stdin", "argv"} else set()
        elif isinstance(s.node, IMPORTS):
            keep = not s.binds & {*entries, "Solution"} or (not _is_foreign(s) and not defined)
        elif s.broken:
            keep = bool(s.binds & needed - bound)
        elif s.returns or _only_shows(s):
            keep = False
        elif s.binds & entries or (s.binds & changed_by.keys() and not _tries_out(s, trying)):
            keep = _may_bind_function(s)
        elif _tries_out(s, trying):
            keep = bool(s.binds & needed - bound)
            tried |= not keep and bool(s.uses & trying)
            trying |= set() if keep else s.binds - bound
        elif shadowed := s.binds & vars(builtins).keys():
            alias = isinstance(getattr(s.node, "value", None), ast.Lambda | ast.Attribute | ast.Name)
            keep = alias or not (defined or shadowed & called)
        else:
            touched = s.binds.union(s.changes, *(changed_by.get(name, ()) for name in s.uses))
            harmless = not any(isinstance(n, ast.Call | ast.Raise | ast.While) for n in s.run_at_once)
            prepares = bool(touched & (needed - bound if tried else needed)) or sets_up(s)
            keep = prepares or not defined or (harmless and not tried and s.uses <= bound)
        if keep:
            kept.append(s)
            bound |= s.binds
    # An example's package may not be installed.
    only_shown = used_by(statements) - used_by(kept)
    return [s for s in kept if not (s.binds and s.binds <= only_shown and _is_foreign(s))]


def _may_bind_function(s: Statement) -> bool:
    match s.node:
        case ast.Assign(value=value) | ast.AnnAssign(value=value):
            makers = ast.Lambda | ast.Name | ast.Attribute | ast.Call | ast.IfExp | ast.Tuple
            return isinstance(value, makers) and _callee(value) not in {*s.binds, *vars(builtins)}
    return not (_only_shows(s) or isinstance(s.node, ast.For | ast.While | ast.With))


def _only_shows(s: Statement) -> bool:
    return isinstance(s.node, ast.Assert) or is_main_guard(s)


def _tries_out(s: Statement, trying: set[str]) -> bool:
    if isinstance(s.node, (*DEFINITIONS, *IMPORTS)):
        return False
    decorates = isinstance(s.node, ast.Assign) and bool(s.changes) and not s.binds  # as in `f.cache = {}`
    used = s.uses - s.changes if decorates else s.uses
    return bool(used & trying or used & _OUTSIDE or s.attributes & _OUTSIDE_ATTRIBUTES)


def _callee(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _is_foreign(s: Statement) -> bool:
    match s.node:
        case ast.Import([ast.alias(module), *_]) | ast.ImportFrom(module):
            return (module or "").partition(".")[0] not in sys.stdlib_module_names
    return False
