"""High Probability Branching, one node at a time. This is the definition; batching only fills the memo."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from selfshot.search.frontier import Frontier
from selfshot.search.memo import Memo
from selfshot.search.tree import Node


@dataclass(frozen=True)
class Descent:
    """A branch: the greedy path from a frontier node down to `tip`."""

    start: Node
    tip: Node
    emitted: bool
    forward_passes: int  # spent by the whole search when the branch ended
    exact: bool  # no child that a server withheld could have come before it, or after the last


def hpb(memo: Memo, root: Node, quota: int, distance: int) -> Generator[Node, None, list[Descent]]:
    """Yield a node whenever the memo lacks its children, and return the branches in the order taken."""
    frontier = Frontier(memo, root)
    descents = []
    forward_passes = 0
    while forward_passes < quota:
        while blocker := frontier.blocker():
            yield blocker
        if not frontier:
            break
        node = start = frontier.pop()
        emitted = False
        for _ in range(distance):
            if node.terminal or memo.tree.at_limit(node):
                emitted = node.terminal
                break
            while not memo.knows(node):
                yield node
            forward_passes += 1
            node = frontier.descend(node)
        else:
            frontier.push(node)
        descents.append(Descent(start, node, emitted, forward_passes, frontier.exact))
    return [*descents[:-1], replace(descents[-1], exact=frontier.exact)]
