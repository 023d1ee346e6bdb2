"""What the HPB searches share: they keep the model's answers in a memo."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from selfshot.models.local.queries import Packed, Query, Top
from selfshot.search.guesses import Guesser
from selfshot.search.memo import Children, Memo
from selfshot.search.tree import Node


class MemoSearch:
    def __init__(self, memo: Memo) -> None:
        self.computed = 0
        self._memo = memo

    def guesses(self, most: int, wanted: Sequence[Query]) -> list[Query]:
        taken = {query.prefix.key for query in wanted}
        nodes = (node for node in self._guesser.unexplored() if node.prefix.key not in taken)
        return [self._memo.query(node) for node in {n.prefix.key: n for n in islice(nodes, most)}.values()]

    def record(self, query: Query, answer: Packed) -> None:
        assert isinstance(query, Top)
        self.computed += not query.known
        self._memo.record(query, answer)

    def take_unsaved(self) -> Iterator[Children]:
        return self._memo.take_unsaved()

    @functools.cached_property
    def _guesser(self) -> Guesser:
        return Guesser(self._memo, self._growth())

    def _growth(self) -> Callable[[Node], bool]:
        return lambda node: not node.terminal
