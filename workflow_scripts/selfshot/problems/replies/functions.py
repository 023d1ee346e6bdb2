"""The readings of a reply to a problem that asks for a function, a method or a module."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import takewhile

from selfshot.problems.lexing import line_starts, reindented
from selfshot.problems.replies.blocks import Block, Place, cut_in, lines_of
from selfshot.problems.replies.definitions import (
    ELISION,
    definition,
    falls_off,
    has_result,
    is_method,
    is_written,
    lacks_member,
    parameters,
    stands_in_for,
    works_in_place,
)
from selfshot.problems.replies.linking import Linker, merged, unbound
from selfshot.problems.replies.readings import Reading, outermost
from selfshot.problems.replies.usage import without_usage
from selfshot.problems.statements import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Statement,
    bound_by,
    compiles,
    joined,
    parse,
    split,
    used_by,
)


@lru_cache(maxsize=1024)
def scaffold(stub: str) -> list[Statement]:
    """The stub's statements. A bare signature at its end gets a body."""
    stub = stub.rstrip() + "\n"
    if not parse(stub) and (lines := line_starts(stub)):
        margin = lines[-1][1]
        stub += f"{margin}{margin or '    '}pass\n"
    return [s for s in split(stub) if not s.broken]


class FunctionReader:
    def __init__(self, blocks: list[Block], stub: str, entry: str | None, given: Collection[str]) -> None:
        self._blocks, self._stub, self._entry = blocks, scaffold(stub), entry
        self._asked = (
            [entry] if entry else _names(self._stub) or _names([s for b in blocks for s in b.statements])
        )
        # The stub's function, or the class that has it as a method.
        self._holder = next((s for s in reversed(self._stub) if entry and definition(s, entry)), None)
        self._signature = definition(self._holder, entry) if self._holder and entry else None
        self._given = bound_by(s for s in self._stub if s is not self._holder).union(given)
        spare = [
            [] if b.place is Place.OTHER_LANGUAGE else self._outside_body(b.statements) for b in self._blocks
        ]
        self._methods = {
            s.node.name: s for b in spare for s in b if isinstance(s.node, FUNCTIONS) and is_method(s.node)
        }
        self._linker = Linker([self._lendable(statements) for statements in spare], cut_in(blocks))

    def readings(self) -> Iterator[Reading]:
        if self._entry is None:
            yield from self._module()
            return
        numbered = list(enumerate(self._blocks))
        for index, block in outermost([(i, b) for i, b in numbered if self._versions(b, self._entry)]):
            for version in self._versions(block, self._entry)[-4:]:
                yield self._definition(version, index)
        for index, block in outermost([(i, b) for i, b in numbered if self._body(b.statements)]):
            yield self._completion(block, index)

    def _definition(self, version: Statement, index: int) -> Reading:
        block, entry = self._blocks[index], self._asked[0]
        node = definition(version, entry)
        # An assignment may wrap a definition before it. A definition replaces all others.
        rivals = {s for s in self._versions(block, entry) if node and definition(s, entry)} - {version}
        own = [s for s in block.statements if s not in rivals]
        written = version.broken or is_written(node or version.node, version.text)
        finished = written and not isinstance(version.node, IMPORTS)
        if isinstance(node, FUNCTIONS):
            in_place = isinstance(self._signature, FUNCTIONS) and works_in_place(self._signature)
            quotation = falls_off(node) and not in_place and self._quotes(version.text, index)
            partial = quotation or ELISION.search(version.text)
            finished = finished and (has_result(node) or in_place) and not partial
        fits = stands_in_for(node, self._signature)
        place = Place.FENCED if block.place is Place.PROSE else block.place  # prose defines nothing by chance
        return self._reading(own, index, place, written, finished, standalone=True, fits=fits)

    def _completion(self, block: Block, index: int) -> Reading:
        """Put a body into the stub."""
        assert self._holder and self._signature
        body = self._body(block.statements)
        first = self._signature.body[0]
        margin = self._holder.text.split("\n")[first.lineno - 1][: first.col_offset]
        function = _continued(self._holder, joined(body), margin if margin.isspace() else "    ")
        own = [function, *block.statements[len(body) :]]
        quotation = self._quotes(joined(body), index)
        gap = any(s.text.strip() == "..." for s in body)
        return self._reading(own, index, block.place, not quotation, not gap, standalone=False, fits=True)

    def _module(self) -> Iterator[Reading]:
        """Each name takes its last version that is written out."""
        chosen: dict[str, tuple[bool, bool, int, Statement]] = {}
        for index, block in enumerate(self._blocks):
            for s in block.statements:
                for name in s.binds.intersection(self._asked) if not isinstance(s.node, IMPORTS) else ():
                    rank = not s.broken and is_written(s.node, s.text), s is not block.cut, index
                    if name not in chosen or rank >= chosen[name][:3]:
                        chosen[name] = *rank, s
        if not chosen:
            return
        indices, versions = sorted({i for *_, i, _ in chosen.values()}), {s for *_, s in chosen.values()}
        statements = [s for index in indices for s in self._blocks[index].statements]
        own = [s for s in statements if s in versions or not s.binds & chosen.keys()]
        done = {name for name, (written, *_) in chosen.items() if written}
        finished = all(s.binds <= done or is_written(s.node, s.text) for s in self._stub)
        yield self._reading(own, indices[-1], Place.FENCED, bool(done), finished, standalone=True, fits=True)

    def _reading(
        self,
        own: list[Statement],
        index: int,
        place: Place,
        attempts: bool,
        finished: bool,
        *,
        standalone: bool,
        fits: bool,
    ) -> Reading:
        own = without_usage(self._with_methods(own, index), self._asked)
        cut = self._blocks[index].cut
        uncut = not (cut and lines_of(cut.text) <= lines_of(joined(own)))
        written = self._linker.link(own, index, self._given, self._asked)
        bound = {name for s in written if not isinstance(s.node, IMPORTS) for name in s.binds}
        repeated = {s.text.strip() for s in written}
        rest = [s for s in self._stub if s is not self._holder and s.text.strip() not in repeated]
        program = merged([s for s in rest if not (s.binds and s.binds <= bound)], written)
        text = joined(program).lstrip("\n")
        missing = unbound(program, self._given) or any(lacks_member(s.node) for s in written)
        return Reading(
            attempts, compiles(text), finished, standalone, not missing, fits, place, uncut, index, text
        )

    def _versions(self, block: Block, name: str) -> list[Statement]:
        """The statements that give the name a value. An example's result or import is none."""
        found = [s for s in block.statements if name in s.binds or definition(s, name)]
        if any(not isinstance(s.node, DEFINITIONS) for s in found):
            return without_usage(found, [name])
        return found

    def _body(self, statements: list[Statement]) -> list[Statement]:
        """The statements at the block's start that belong inside the function."""
        if not isinstance(self._signature, FUNCTIONS) or not statements:
            return []
        last = max((i for i, s in enumerate(statements) if s.returns), default=-1)
        margin, rest = statements[max(last, 0)].margin, statements[last + 1 :]
        rest = list(takewhile(lambda s: s.margin == margin and not isinstance(s.node, DEFINITIONS), rest))
        if last >= 0:
            return statements[: last + 1] + (rest if margin else [])
        in_place = bool(margin) or works_in_place(self._signature)
        return rest if in_place and used_by(rest) & parameters(self._signature) else []

    def _outside_body(self, statements: list[Statement]) -> list[Statement]:
        return statements[len(self._body(statements)) :]

    def _lendable(self, statements: list[Statement]) -> list[Statement]:
        return [s for s in without_usage(statements, self._asked) if s.binds.isdisjoint(self._asked)]

    def _with_methods(self, own: list[Statement], index: int) -> list[Statement]:
        """Put methods that came without their class into it."""
        if not self._holder or not self._entry or self._holder.node is self._signature:
            return own
        loose = [s for s in own if is_method(s.node)]
        earlier = [s for block in self._blocks[:index] for s in block.statements]
        classes = [s for s in earlier + own if definition(s, self._entry) not in (None, s.node)]
        holder = classes[-1] if classes else self._holder
        owner = holder if holder in own else None
        if not owner and not any(self._entry in s.binds for s in loose):
            return own
        methods, others = list(loose), dict(self._methods)
        for name in bound_by(loose) | {self._entry}:
            others.pop(name, None)
        for user in (users := [holder, *loose]):  # which grows
            called = [others.pop(name) for name in sorted(user.attributes & others.keys())]
            called = [s for s in called if not any(definition(holder, name) for name in s.binds)]
            methods += called
            users += called
        if not methods:
            return own
        margin = next(filter(None, (margin for _, margin in line_starts(holder.text))), "    ")
        whole = _continued(holder, "\n" + joined(methods), margin)
        place = owner or loose[-1]
        return [whole if s is place else s for s in own if s is place or s not in loose]

    def _quotes(self, code: str, index: int) -> bool:
        """Is it part of what an earlier block has?"""
        lines = lines_of(re.sub(r"(?s)\"\"\".*?\"\"\"", "", code))
        return any(lines < block.lines for block in self._blocks[:index])


def _names(statements: list[Statement]) -> list[str]:
    return [s.node.name for s in statements if isinstance(s.node, DEFINITIONS)]


def _continued(holder: Statement, code: str, margin: str) -> Statement:
    return Statement.of(holder.text + reindented(code, "", margin))
