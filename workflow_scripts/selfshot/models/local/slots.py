"""Which prefix's keys and values lie in which slot of the cache. No tensors here."""

import sys
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from selfshot.models.local.queries import Prefix

Path = NDArray[np.int64]
TAIL_BYTES = 4 * 32  # of a path, that a child copies from its parent


class Placed(msgspec.Struct, frozen=True, gc=False):
    """A token, with the slots that it attends to as 32-bit numbers. Its own is the last."""

    prefix: Prefix
    stem: bytes  # shared with its near ancestors
    tail: bytes

    @property
    def path(self) -> Path:
        return joined([self]).astype(np.int64)


def joined(rows: Iterable[Placed], after: bytes = b"") -> NDArray[np.int32]:
    """The rows' paths, end to end."""
    parts = [part for row in rows for part in (row.stem, row.tail)]
    return np.frombuffer(bytearray().join([*parts, after]), np.int32)


_Parts = tuple[bytes, bytes]  # a path's stem and tail. The cache keeps no prefix, and so no search's tokens.
# To a tip: the cached part of its path, unless an earlier route goes on from that, and what is missing below.
_Route = tuple[_Parts, list[Prefix]]
_NOWHERE = b"", b""


class Slots:
    """One slot per distinct prefix, shared by all searches. The least recently used are given up first.

    A prefix is given up before its ancestors, so a cached path is always whole.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._cached: dict[bytes, _Parts] = {}
        self._owner: dict[int, bytes] = {}  # ancestors first
        self._free = list(range(capacity))[::-1]
        self._used = np.zeros(capacity, np.int64)  # the plan that last needed each slot
        self._clock = 1

    def plan(self, tips: Sequence[Prefix], *, beside: bool = False) -> tuple[list[Placed], int]:
        """Return the rows that compute the first tips, ancestors first, and how many tips fit together.

        `beside` the last plan, they must fit with its tips too, lest batches in turn evict each other.
        """
        self._clock += 1
        routes = self._routes(tips)
        if sum(len(missing) for _, missing in routes) > len(self._free):
            since = self._clock - beside
            # All of them reserve first: otherwise one tip would evict what the next must then rebuild.
            routes = routes[: self._reserve(routes, since)]
            self._make_room(sum(len(missing) for _, missing in routes), since)
        rows: dict[bytes, Placed] = {}
        ends = []
        for tip, (_, missing) in zip(tips, routes, strict=False):
            if missing:
                self._place(missing, rows)
            elif tip.key not in rows:  # it runs again, for its logits
                rows[tip.key] = Placed(tip, *self._cached[tip.key])
            ends.append(rows[tip.key])
        self._used[joined(ends).astype(np.intp)] = self._clock
        return list(rows.values()), len(routes)

    def _routes(self, tips: Sequence[Prefix]) -> list[_Route]:
        routes: list[_Route] = []
        cached, promised = self._cached, set()
        for tip in tips:
            missing = []
            above: Prefix | None = tip
            while above and (key := above.key) not in cached and key not in promised:
                promised.add(key)
                missing.append(above)
                above = above.parent
            routes.append((cached.get(key, _NOWHERE), missing[::-1]))
        return routes

    def _place(self, line: list[Prefix], rows: dict[bytes, Placed]) -> None:
        """Each prefix of `line` is the next one's parent."""
        stem, tail = self._cached[above.key] if (above := line[0].parent) else _NOWHERE
        for prefix in line:
            if len(tail) == TAIL_BYTES:
                stem, tail = stem + tail, b""
            slot, key = self._free.pop(), prefix.key
            tail += slot.to_bytes(4, sys.byteorder)
            self._owner[slot], self._cached[key], rows[key] = key, (stem, tail), Placed(prefix, stem, tail)

    def _reserve(self, routes: Sequence[_Route], since: int) -> int:
        """Mark the cached slots of as many routes as fit together, and return how many that is."""
        room = np.count_nonzero(self._used < since)
        for count, (above, missing) in enumerate(routes):
            cached = np.frombuffer(b"".join(above), np.int32)
            room -= len(missing) + np.count_nonzero(self._used[cached] < since)
            if room < 0:
                return count
            self._used[cached] = self._clock
        return len(routes)

    def _make_room(self, needed: int, since: int) -> None:
        if needed > len(self._free):
            taken = np.fromiter(reversed(self._owner), np.int64)
            idle = taken[self._used[taken] < since]
            oldest = idle[np.argsort(self._used[idle], kind="stable")]
            # Free a good many at once, so that the sort is rare.
            for slot in oldest[: needed + self.capacity // 16].tolist():
                del self._cached[self._owner.pop(slot)]
                self._free.append(slot)
