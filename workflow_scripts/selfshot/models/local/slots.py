"""Which prefix's keys and values lie in which slot of the cache. No tensors here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from selfshot.models.local.queries import Prefix

Path = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Placed:
    """A token to send through the model, with the slots that it attends to. Its own is the last."""

    prefix: Prefix
    path: Path


@dataclass(frozen=True, slots=True)
class _Route:
    """From the root to a tip."""

    known: Path  # the slots of its first part
    rest: list[Prefix]
    missing: list[Prefix]  # those of `rest` that are neither cached nor on an earlier route


class Slots:
    """One slot per distinct prefix, shared by all searches. The least recently used are given up first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._slot: dict[bytes, int] = {}
        self._owner: dict[int, bytes] = {}
        self._free = list(range(capacity))[::-1]
        self._used = np.zeros(capacity, np.int64)  # the plan that last needed each slot
        self._clock = 0
        self._recent: dict[bytes, Path] = {}  # paths of the last plan's tips: they save a walk to the root

    def plan(self, tips: Sequence[Prefix]) -> tuple[list[Placed], int]:
        """Return the rows that compute the first tips, ancestors first, and how many tips fit together."""
        self._clock += 1
        # All of them reserve first: otherwise one tip would evict what the next must then rebuild.
        routes = self._reserve(tips)
        self._make_room(sum(len(route.missing) for route in routes))
        rows: dict[bytes, Placed] = {}
        self._recent = {}
        for tip, route in zip(tips, routes, strict=False):
            for prefix in route.missing:
                self._slot[prefix.key] = slot = self._free.pop()
                self._owner[slot] = prefix.key
            rest = np.array([self._slot[prefix.key] for prefix in route.rest], np.int64)
            self._used[rest] = self._clock
            self._recent[tip.key] = path = np.concatenate([route.known, rest])
            for prefix in [*route.missing, tip]:  # a cached tip runs again, for its logits
                rows.setdefault(prefix.key, Placed(prefix, path[: prefix.length]))
        return list(rows.values()), len(routes)

    def _reserve(self, tips: Sequence[Prefix]) -> list[_Route]:
        """Mark the cached slots of as many tips as fit together."""
        routes: list[_Route] = []
        promised: set[bytes] = set()
        room = self.capacity
        for tip in tips:
            known, rest = self._walk(tip)
            missing = [p for p in rest if p.key not in self._slot and p.key not in promised]
            found = np.array([self._slot[p.key] for p in rest if p.key in self._slot], np.int64)
            cached = np.concatenate([known, found])
            room -= len(missing) + int(np.count_nonzero(self._used[cached] < self._clock))
            if room < 0:
                break
            self._used[cached] = self._clock
            promised.update(prefix.key for prefix in missing)
            routes.append(_Route(known, rest, missing))
        return routes

    def _walk(self, tip: Prefix) -> tuple[Path, list[Prefix]]:
        """The path of the nearest recent ancestor, and the prefixes from there down to the tip."""
        chain: list[Prefix] = []
        above: Prefix | None = tip
        while above and above.key not in self._recent:
            chain.append(above)
            above = above.parent
        return self._recent[above.key] if above else np.empty(0, np.int64), chain[::-1]

    def _make_room(self, needed: int) -> None:
        if needed > len(self._free):
            taken = np.fromiter(self._owner, np.int64)
            idle = taken[self._used[taken] < self._clock]
            oldest = idle[np.argsort(self._used[idle], kind="stable")]
            # Free a good many at once, so that the sort is rare.
            for slot in oldest[: needed + self.capacity // 16].tolist():
                del self._slot[self._owner.pop(slot)]
                self._free.append(slot)
