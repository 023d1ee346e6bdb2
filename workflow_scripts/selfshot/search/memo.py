"""The explored nodes of one tree, each with its likeliest children."""

from collections.abc import Iterable, Iterator

import msgspec

from selfshot.models.backend import UNSEEN
from selfshot.models.local.queries import CHILD, Answer, Packed, Top, pack, unpack
from selfshot.search.tree import Node, Tree

_SIZE, _read = CHILD.size, CHILD.unpack_from


class Children(msgspec.Struct, frozen=True, gc=False):
    """A run of one node's children, as the tree store keeps it."""

    node: bytes  # the key of its prefix
    rank: int  # of the first child here
    children: Answer  # empty when there are no more


class Memo:
    def __init__(self, tree: Tree, stored: Iterable[Children], width: int) -> None:
        self.tree, self.root = tree, tree.root()
        self._unsaved: list[tuple[bytes, int, Packed]] = []
        self._width = width  # children computed at a time, at least
        self._children: dict[bytes, Packed] = {}
        self._first: dict[bytes, Packed] = {}  # the children that came at once, where others came later
        self._exhausted: set[bytes] = set()
        self._ceilings: dict[bytes, float] = {}  # on the unknown children, where a server gave one
        for entry in stored:
            self._add(entry.node, entry.rank, pack(entry.children))

    def knows(self, node: Node, rank: int = 0) -> bool:
        """Is it known which child has this rank, or that none will be known to?"""
        key = node.prefix.key
        return rank * _SIZE < len(self._children.get(key, b"")) or key in self._exhausted

    def logprob(self, node: Node, rank: int) -> float | None:
        """The cumulative log-probability of a known child, or None if there is no such child."""
        children, at = self._children[node.prefix.key], rank * _SIZE
        return node.logprob + self._scaled(node, _read(children, at)[1]) if at < len(children) else None

    def ceiling(self, node: Node) -> float | None:
        """The highest cumulative log-probability that an unknown child may have. None if there is none."""
        key = node.prefix.key
        if key in self._ceilings:
            return node.logprob + self._scaled(node, self._ceilings[key])
        return None if key in self._exhausted else self.logprob(node, len(self._children[key]) // _SIZE - 1)

    def child(self, node: Node, rank: int) -> Node:
        token, logprob = _read(self._children[node.prefix.key], rank * _SIZE)
        return self.tree.child(node, token, self._scaled(node, logprob))

    def query(self, node: Node) -> Top:
        """Ask for the node's next children: as many again as it has, so that a wide node needs few passes."""
        if not (children := self._children.get(node.prefix.key)):
            return Top(node.prefix, self._width, self.tree.allowed(node))
        known = [token for token, _ in unpack(children)]
        return Top(node.prefix, max(self._width, len(known)), self.tree.allowed(node), known)

    def record(self, query: Top, answer: Packed) -> None:
        key, rank = query.prefix.key, len(query.known)
        if known := self._children.get(key):
            # Another batch rounds otherwise, but a later child must never overtake a stored one.
            ceiling = min(_read(known, -_SIZE)[1], self._ceilings.get(key, 0.0))
            answer = pack([(token, min(logprob, ceiling)) for token, logprob in unpack(answer)])
        self._add(key, rank, answer)
        self._unsaved.append((key, rank, answer))
        if 0 < (count := len(answer) // _SIZE) < query.count and _read(answer, -_SIZE)[0] != UNSEEN:
            self._add(key, rank + count, b"")
            self._unsaved.append((key, rank + count, b""))

    def take_unsaved(self) -> Iterator[Children]:
        runs, self._unsaved = self._unsaved, []
        return (Children(key, rank, unpack(children)) for key, rank, children in runs)

    def _scaled(self, node: Node, logprob: float) -> float:
        return logprob

    def _add(self, key: bytes, rank: int, run: Packed) -> None:
        before = self._children.get(key, b"")
        if rank * _SIZE == len(before):  # otherwise the run before it was damaged
            if before:
                self._first.setdefault(key, before)
            self._ceilings.pop(key, None)
            if run and (last := _read(run, -_SIZE))[0] == UNSEEN:
                self._ceilings[key], run = last[1], run[:-_SIZE]
            self._children[key] = before + run
            if not run:
                self._exhausted.add(key)
