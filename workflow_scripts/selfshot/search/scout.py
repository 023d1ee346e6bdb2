"""Run the branches that HPB will probably take side by side, ahead of the definition."""

import heapq
from dataclasses import dataclass, field

from selfshot.search.frontier import Frontier
from selfshot.search.memo import Memo
from selfshot.search.pace import Pace
from selfshot.search.tree import Node

# A branch under way can still push nodes up to ln 2 below its tip, so only a frontier node above that is
# sure to come next. The scout accepts one this many nats below the best tip: more for long branches, whose
# tips fall quickly.
GAP, GAP_PER_STEP, WIDEST_GAP = 0.5, 0.1, 4.0


@dataclass(order=True)
class _Probe:
    start: float  # log-probability: the definition takes branches in its descending order
    node: Node = field(compare=False)
    steps: int = field(default=0, compare=False)


class Scout:
    def __init__(self, memo: Memo, root: Node, quota: int, distance: int) -> None:
        self._memo = memo
        self._frontier = Frontier(memo, root)
        self._pace = Pace(quota, distance)
        self._gap = min(GAP + GAP_PER_STEP * distance, WIDEST_GAP)
        self._probes: list[_Probe] = []  # under way
        self._counted: list[_Probe] = []  # a heap of all whose steps are in the pace

    def unexplored(self, most: int, *, bold: bool) -> list[Node]:
        probes = self._probes = [probe for probe in self._probes if self._descend(probe)]
        self._drop_late_starters()
        while len(probes) < most and self._pace.has_room((probe.steps for probe in probes), bold=bold):
            if blocker := self._frontier.blocker():
                return [*(probe.node for probe in probes), blocker]
            if not self._frontier or any(
                p.node.logprob - self._gap > self._frontier.best_logprob for p in probes
            ):
                break
            node = self._frontier.pop()
            heapq.heappush(self._counted, probe := _Probe(node.logprob, node))
            if self._descend(probe):
                probes.append(probe)
        return [probe.node for probe in probes]

    def _drop_late_starters(self) -> None:
        """Give up on a branch once those that come before it have spent the quota."""
        while self._counted and self._pace.spent - self._counted[0].steps >= self._pace.quota:
            late = heapq.heappop(self._counted)
            self._pace.spent -= late.steps
            self._probes[:] = [probe for probe in self._probes if probe is not late]

    def _descend(self, probe: _Probe) -> bool:
        """Follow the memo as far as it goes. True if the branch then waits for the model."""
        while probe.steps < self._pace.distance:
            if probe.node.terminal or self._memo.tree.at_limit(probe.node):
                break
            if not self._memo.knows(probe.node):
                return True
            probe.node = self._frontier.descend(probe.node)
            probe.steps += 1
            self._pace.spent += 1
        else:
            self._frontier.push(probe.node)
        self._pace.ended += 1
        return False
