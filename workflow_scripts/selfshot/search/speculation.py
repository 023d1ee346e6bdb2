"""Batched HPB: a scout runs the likely next branches side by side, and the definition reads what it found."""

import functools
from collections.abc import Iterable

from selfshot.models.local.queries import Query
from selfshot.models.requests import Outcome
from selfshot.search.hpb import Descent, hpb
from selfshot.search.memo import Children, Memo
from selfshot.search.memo_search import MemoSearch
from selfshot.search.scout import Scout
from selfshot.search.tree import Node, Tree


class _SharedMemo(Memo):
    """Makes each node once, for the scout and the definition."""

    def __init__(self, tree: Tree, stored: Iterable[Children], width: int) -> None:
        super().__init__(tree, stored, width)
        self._made: dict[tuple[Node, int], Node] = {}

    def child(self, node: Node, rank: int) -> Node:
        if (child := self._made.get(place := (node, rank))) is None:
            self._made[place] = child = Memo.child(self, node, rank)
        return child


class HpbSearch(MemoSearch):
    def __init__(self, tree: Tree, stored: Iterable[Children], width: int) -> None:
        self.descents: list[Descent] = []
        self._tree = tree
        super().__init__(_SharedMemo(tree, stored, width))
        decoding, root = tree.request.decoding, self._memo.root
        self._definition = hpb(self._memo, root, decoding.quota, decoding.distance)
        self._new_scout = functools.partial(Scout, self._memo, root, decoding.quota, decoding.distance)
        self._scout = self._new_scout()

    def wanted(self, most: int, *, bold: bool) -> list[Query]:
        try:
            needed = next(self._definition)
        except StopIteration as stop:
            self.descents = stop.value
            return []
        if not (ahead := self._scout.unexplored(most, bold=bold)):
            # Its wrong guesses used up the quota. A new scout retraces what is known, and goes on from there.
            self._scout = self._new_scout()
            ahead = self._scout.unexplored(most, bold=bold)
        nodes = {node.prefix.key: node for node in [needed, *ahead]}
        return [self._memo.query(node) for node in list(nodes.values())[:most]]

    def outcome(self) -> Outcome:
        samples = tuple(
            descent.tip.sample(descent.forward_passes) for descent in self.descents if descent.emitted
        )
        cut_off = {descent.tip for descent in self.descents if not descent.emitted}
        resumed = {
            descent.start for descent in self.descents if descent.emitted or descent.start is not descent.tip
        }
        last, unfinished = self.descents[-1], len(cut_off - resumed)
        return Outcome(samples, last.forward_passes, unfinished, len(self._tree.tokens), last.exact)
