"""The unexplored children of explored nodes, likeliest first."""

import heapq
import itertools

from selfshot.search.memo import Memo
from selfshot.search.tree import Node

ITSELF = -1


class Frontier:
    """Holds one entry per explored node: its best child not yet taken, which stands for the rest."""

    def __init__(self, memo: Memo, root: Node) -> None:
        self._memo = memo
        self._pushes = itertools.count()
        # Cost, order of pushing, the node, and which of its children. An unknown child's cost is a bound.
        self._heap: list[tuple[float, int, Node, int]] = []
        self._unknown: set[int] = set()
        self.exact = True  # so far, no child that a server withheld could have come first
        self.push(root)

    def push(self, node: Node) -> None:
        heapq.heappush(self._heap, (-node.logprob, next(self._pushes), node, ITSELF))

    def descend(self, node: Node) -> Node:
        """Push all the children of an explored node but the likeliest, and return that one."""
        self._push_child(node, 1, next(self._pushes))
        return self._memo.child(node, 0)

    def blocker(self) -> Node | None:
        """The node whose further children must be computed before anything else is asked of the frontier."""
        while self._heap and self._heap[0][1] in self._unknown:
            cost, order, node, rank = self._heap[0]
            if not self._memo.knows(node, rank):
                return node
            heapq.heappop(self._heap)
            self._unknown.remove(order)
            if self._memo.logprob(node, rank) is None and self._memo.ceiling(node) == -cost:
                self.exact = False
            else:
                self._push_child(node, rank, order)
        return None

    def __bool__(self) -> bool:
        return bool(self._heap)

    @property
    def best_logprob(self) -> float:
        return -self._heap[0][0]

    def pop(self) -> Node:
        _, order, node, rank = heapq.heappop(self._heap)
        if rank == ITSELF:
            return node
        self._push_child(node, rank + 1, order)
        return self._memo.child(node, rank)

    def _push_child(self, node: Node, rank: int, order: int) -> None:
        logprob = self._memo.logprob(node, rank)
        if logprob is None and (logprob := self._memo.ceiling(node)) is not None:
            self._unknown.add(order)
        if logprob is not None:
            heapq.heappush(self._heap, (-logprob, order, node, rank))
