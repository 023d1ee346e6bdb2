"""Independent samples, drawn side by side. Greedy decoding is one sample that takes the likeliest tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from selfshot.files import digest
from selfshot.models.local.queries import Answer, Draw, Packed, Query, Top, unpack
from selfshot.models.requests import Decoding, Outcome
from selfshot.search.pace import Pace
from selfshot.search.tree import Node, Tree


@dataclass(frozen=True, slots=True)
class Drawn:
    """A sample's tokens so far, as the store keeps them. The longest record of an index counts."""

    index: int
    tokens: Answer


@dataclass
class _Sequence:
    index: int
    node: Node
    tokens: Answer = field(default_factory=list)  # stored ones may run ahead of `node`


def is_greedy(decoding: Decoding) -> bool:
    return decoding.method == "greedy" or decoding.temperature == 0


class SamplingSearch:
    def __init__(self, tree: Tree, stored: Iterable[Drawn]) -> None:
        self.computed = 0
        self._tree, self._root = tree, tree.root()
        self._decoding = decoding = tree.request.decoding
        self._count = 1 if decoding.method == "greedy" else decoding.samples
        self._pace = Pace(decoding.quota, decoding.distance if self._count is None else decoding.max_tokens)
        self._seed = digest(decoding.seed, tree.request.name)
        self._stored = {
            drawn.index: drawn.tokens for drawn in sorted(stored, key=lambda drawn: len(drawn.tokens))
        }
        self._sequences: list[_Sequence] = []
        self._running: list[_Sequence] = []
        self._asked: dict[int, _Sequence] = {}  # by the id of its query
        self._unsaved: dict[int, _Sequence] = {}

    def wanted(self, most: int, *, bold: bool) -> list[Query]:
        self._running = [sequence for sequence in self._running if self._advance(sequence)]
        while len(self._running) < most and self._has_room(bold=bold):
            index = len(self._sequences)
            self._sequences.append(sequence := _Sequence(index, self._root, self._stored.pop(index, [])))
            if self._advance(sequence):
                self._running.append(sequence)
        if self._running:
            counted = len(self._counted())
            self._running = [sequence for sequence in self._running if sequence.index < counted]
        queries = [self._query(sequence) for sequence in self._running]
        self._asked = dict(zip(map(id, queries), self._running, strict=True))
        return queries[:most]

    def guesses(self, most: int, wanted: Sequence[Query]) -> list[Query]:
        return []  # it draws side by side all the samples that it is likely to count

    def record(self, query: Query, answer: Packed) -> None:
        sequence = self._asked[id(query)]
        sequence.tokens += unpack(answer)
        self._unsaved[sequence.index] = sequence
        self.computed += 1

    def take_unsaved(self) -> list[Drawn]:
        sequences, self._unsaved = self._unsaved, {}
        return [Drawn(index, sequence.tokens) for index, sequence in sequences.items()]

    def outcome(self) -> Outcome:
        counted = self._counted()
        samples = tuple(
            node.sample(spent) for node, spent in counted if node.terminal or self._count is not None
        )
        return Outcome(samples, counted[-1][1], len(counted) - len(samples), len(self._tree.tokens))

    def so_far(self) -> Outcome | None:
        return self.outcome() if self._sequences else None

    def _counted(self) -> list[tuple[Node, int]]:
        """The sequences that start within the quota if drawn one by one, with the passes spent after each."""
        counted, spent = [], 0
        for sequence in self._sequences:
            if self._count is None and spent >= self._pace.quota:
                break
            spent += sequence.node.depth
            counted.append((sequence.node, spent))
        return counted

    def _has_room(self, *, bold: bool) -> bool:
        if self._count is not None:
            return len(self._sequences) < self._count
        return self._pace.has_room((sequence.node.depth for sequence in self._running), bold=bold)

    def _advance(self, sequence: _Sequence) -> bool:
        """Take in the tokens drawn. True if the sequence then waits for the model."""
        while not (
            (node := sequence.node).terminal or node.depth >= self._pace.distance or self._tree.at_limit(node)
        ):
            if node.depth == len(sequence.tokens):
                return True
            sequence.node = self._tree.child(node, *sequence.tokens[node.depth])
            self._pace.spent += 1
        self._pace.ended += 1
        return False

    def _query(self, sequence: _Sequence) -> Query:
        node, decoding = sequence.node, self._decoding
        if is_greedy(decoding):
            return Top(node.prefix, 1, self._tree.allowed(node))
        seed = f"{self._seed}/{sequence.index}/{node.depth}"
        return Draw(node.prefix, decoding.temperature, decoding.top_p, seed, self._tree.allowed(node))
