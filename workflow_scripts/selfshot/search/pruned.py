"""HPB that has a temperature, leaves useless branches and stops on its quota."""

from collections.abc import Callable, Generator, Iterable
from math import exp, log

from selfshot.models.local.queries import Query, logprobs_of
from selfshot.models.requests import Outcome, Sample
from selfshot.search.frontier import Frontier
from selfshot.search.memo import Children, Memo
from selfshot.search.memo_search import MemoSearch
from selfshot.search.pruning import Pruner
from selfshot.search.tree import Node, Tree

COLDEST = 0.01  # stands for a temperature of 0


class TemperedMemo(Memo):
    """Gives log-probabilities at the request's temperature, normalised over a node's first children.

    Below 1, a long run of likeliest tokens costs little, so late branches, which are short, come sooner.
    """

    def __init__(self, tree: Tree, stored: Iterable[Children], width: int) -> None:
        super().__init__(tree, stored, width)
        self._norms: dict[bytes, tuple[float, float]] = {}
        self._temperature = max(tree.request.decoding.temperature, COLDEST)

    def _scaled(self, node: Node, logprob: float) -> float:
        temperature = self._temperature
        if not (norm := self._norms.get(key := node.prefix.key)):
            first = logprobs_of(self._first.get(key, self._children[key]))[: self._width]
            top = first[0]
            self._norms[key] = norm = top, log(sum([exp((other - top) / temperature) for other in first]))
        return (logprob - norm[0]) / temperature - norm[1]


def pruned_hpb(memo: Memo) -> Generator[Node, None, Outcome]:
    """Yield a node whenever the memo lacks its children."""
    tree, decoding = memo.tree, memo.tree.request.decoding
    frontier, pruner = Frontier(memo, memo.root), Pruner(tree.request, tree.context)
    samples = []
    forward_passes = 0
    if tree.request.pruning == "later":
        node = frontier.pop()
        while not (node.terminal or tree.at_limit(node)):
            pruner.fate(node.text.decode(errors="replace"), ended=False)  # so that it knows these lines
            while not memo.knows(node):
                yield node
            node = frontier.descend(node)
        samples.append(node.sample(forward_passes := node.depth))
    while forward_passes < decoding.quota:
        while blocker := frontier.blocker():
            yield blocker
        if not frontier:
            break
        node = frontier.pop()
        for _ in range(decoding.distance):
            code = node.text.decode(errors="replace")
            fate = pruner.fate(code, ended=node.terminal)
            if fate == "emit":
                samples.append(
                    Sample(f"{code.rstrip()}\n", round(node.logprob, 6), node.depth, forward_passes)
                )
            if fate != "grow" or forward_passes == decoding.quota or tree.at_limit(node):
                break
            while not memo.knows(node):
                yield node
            node = frontier.descend(node)
            forward_passes += 1
        else:
            frontier.push(node)
    return Outcome(tuple(samples), forward_passes, 0, len(tree.tokens), frontier.exact)


class PrunedSearch(MemoSearch):
    """Wants one node at a time, so it computes no node in vain, and many searches fill a batch."""

    def __init__(self, tree: Tree, stored: Iterable[Children], width: int) -> None:
        super().__init__(TemperedMemo(tree, stored, width))
        self._definition = pruned_hpb(self._memo)

    def wanted(self, most: int, *, bold: bool) -> list[Query]:
        try:
            return [self._memo.query(next(self._definition))]
        except StopIteration as stop:
            self._outcome: Outcome = stop.value
            return []

    def _growth(self) -> Callable[[Node], bool]:
        pruner = Pruner(self._memo.tree.request, self._memo.tree.context)
        return lambda node: pruner.fate(node.text.decode(errors="replace"), ended=node.terminal) == "grow"

    def outcome(self) -> Outcome:
        return self._outcome
