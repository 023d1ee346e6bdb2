"""The nodes that a search may come to want, for rows that cost next to nothing.

Unlike the scout's, most of these guesses may be wrong. It counts no branch for longer than it is known to be.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from selfshot.search.frontier import Frontier
from selfshot.search.memo import Memo
from selfshot.search.tree import Node


@dataclass(slots=True)
class _Branch:
    start: float  # log-probability
    node: Node
    steps: int = 0
    waits: bool = False  # for the children of `node`
    ended: bool = False


class Guesser:
    """`grows` says whether the search goes on below a node."""

    def __init__(self, memo: Memo, grows: Callable[[Node], bool]) -> None:
        self._memo, self._grows, self._decoding = memo, grows, memo.tree.request.decoding
        self._frontier = Frontier(memo, memo.root)
        self._branches: list[_Branch] = []  # in the search's order, from the first that has not ended
        self._spent = 0  # by those before

    def unexplored(self) -> Iterator[Node]:
        """The tips of all branches that could yet start within the quota, in the search's order."""
        branches, frontier = self._branches, self._frontier
        spent, place = self._spent, 0
        while spent < self._decoding.quota:
            if place == len(branches) or (frontier and frontier.best_logprob > branches[place].start):
                if blocker := frontier.blocker():
                    yield blocker
                elif frontier:
                    node = frontier.pop()
                    branches.insert(place, _Branch(node.logprob, node))
            if place == len(branches):
                return
            self._descend(branch := branches[place])
            spent += branch.steps + branch.waits
            if branch.waits:
                yield branch.node
            if place or branch.waits:
                place += 1
            else:
                self._spent += branches.pop(0).steps

    def _descend(self, branch: _Branch) -> None:
        memo = self._memo
        while not branch.ended:
            if branch.steps == self._decoding.distance:
                self._frontier.push(branch.node)
                branch.ended = True
            elif not branch.waits and (not self._grows(branch.node) or memo.tree.at_limit(branch.node)):
                branch.ended = True
            elif memo.knows(branch.node):
                branch.node = self._frontier.descend(branch.node)
                branch.steps, branch.waits = branch.steps + 1, False
            else:
                branch.waits = True
                return
