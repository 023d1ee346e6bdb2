"""Complete one block's statements with what they need from the reply's other blocks."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Collection

from selfshot.problems.replies.definitions import ELISION, falls_off, is_method, is_written, stands_in_for
from selfshot.problems.replies.usage import is_main_guard, sets_up
from selfshot.problems.statements import (
    ANY_NAME,
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Statement,
    bound_by,
    used_by,
)

_ALWAYS_BOUND = {*vars(builtins), "__file__", "__builtins__", "__class__", "exit", "quit"}


def unbound(statements: list[Statement], given: Collection[str]) -> set[str]:
    bound = bound_by(statements).union(given)
    return set() if ANY_NAME in bound else used_by(statements) - bound - _ALWAYS_BOUND


class Linker:
    """`spare` has, for each block, the statements that another block may borrow. `cut` corrects none."""

    def __init__(self, spare: list[list[Statement]], cut: Statement | None) -> None:
        self._spare, self._cut = spare, cut
        self._order = {s: i for i, s in enumerate(s for block in spare for s in block)}
        self._binders: dict[str, list[tuple[int, Statement]]] = defaultdict(list)
        self._changers: dict[str, list[tuple[int, Statement]]] = defaultdict(list)
        for index, block in enumerate(spare):
            for s in block:
                for name in () if is_method(s.node) else s.binds | s.declares:
                    self._binders[name].append((index, s))
        for index, block in enumerate(spare):
            for s in block:
                if not isinstance(s.node, DEFINITIONS):
                    called = (self._binders[name][-1][1] for name in s.uses if name in self._binders)
                    for name in s.changes.union(
                        *(f.changes for f in called if isinstance(f.node, FUNCTIONS))
                    ):
                        self._changers[name].append((index, s))

    def link(
        self, own: list[Statement], index: int, given: Collection[str], fixed: Collection[str] = ()
    ) -> list[Statement]:
        """Complete block `index`. Later blocks may correct its functions, except those that are `fixed`."""
        own = [s if s.binds & {*fixed} else self._latest(s, index) for s in own]
        own = [s for s in own if is_written(s.node, s.text) or s.binds & {*fixed} or not s.binds <= {*given}]
        seen = {name for s in own for name in s.binds}
        found = {s for block in self._spare[:index] for s in block if sets_up(s)}
        pending = list(used_by([*own, *found]))
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                new = [s for s in self._providers(name, index, given) if s not in found]
                found.update(new)
                pending += used_by(new)
        if unbound([*own, *found], given):
            found.update(s for _, s in self._binders.get(ANY_NAME, ()))
        borrowed = sorted(found.difference(own), key=self._order.__getitem__)
        # What builds on the block's own names, such as a table that its function fills, must follow it.
        before, after, later = [], [], bound_by(own) - bound_by(borrowed)
        for s in borrowed:
            if not isinstance(s.node, FUNCTIONS) and s.uses & later:
                after.append(s)
                later |= s.binds
            else:
                before.append(s)
        return before + own + after

    def _providers(self, name: str, index: int, given: Collection[str]) -> list[Statement]:
        binders = [(i, s) for i, s in self._binders.get(name, ()) if i != index]
        if name in _ALWAYS_BOUND or name in given:  # only a definition or an import is meant to replace it
            kinds = (*DEFINITIONS, *IMPORTS)
            binders = [(i, s) for i, s in binders if isinstance(s.node, kinds) and is_written(s.node, s.text)]
        if not binders:
            return []
        source, last = ([(i, s) for i, s in binders if i < index] or binders[:1])[-1]
        if isinstance(last.node, (*DEFINITIONS, *IMPORTS)) and name in last.binds:
            return [self._latest(last, source)]
        # A value: all that builds it in its own block, and in the blocks between.
        if name in last.uses | last.declares and not isinstance(last.node, ast.For):
            source = binders[0][0]
        steps = (*binders, *self._changers.get(name, ()))
        return [s for i, s in steps if source <= i <= max(source, index) and i != index]

    def _latest(self, old: Statement, index: int) -> Statement:
        """A function's last whole version. One that is only a stub gives way to an earlier one too."""
        if not isinstance(old.node, FUNCTIONS):
            return old
        written = is_written(old.node, old.text)
        for i, new in reversed(self._binders.get(old.node.name, [])[-8:]):
            if isinstance(new.node, FUNCTIONS) and (i > index or not written):
                shorter = falls_off(new.node) > falls_off(old.node) or (written and new is self._cut)
                partial = shorter or ELISION.search(new.text)
                if is_written(new.node, new.text) and stands_in_for(new.node, old.node) and not partial:
                    return new
        return old


def merged(given: list[Statement], written: list[Statement]) -> list[Statement]:
    """The stub's statements come first, except that each waits for the written ones that it uses."""
    places = {name: i for i, s in enumerate(written) for name in s.binds}
    placed = list(enumerate(written))
    for s in given:
        place = -1 if isinstance(s.node, IMPORTS) else max((places.get(n, -1) for n in s.uses), default=-1)
        if is_main_guard(s):  # it may reach them without naming them, as doctest does
            place = len(written)
        places = dict.fromkeys(s.binds, place) | places
        placed.append((place, s))
    placed.sort(key=lambda pair: (getattr(pair[1].node, "module", "") != "__future__", pair[0]))
    return [s for _, s in placed]
