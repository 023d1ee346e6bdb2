"""What every back end that knows each node's children shares: trees, searches and the tree store."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfshot.files import digest
from selfshot.models.backend import Capabilities
from selfshot.models.local.identity import ENGINE_VERSION, NODE_VERSION
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Branch, Outcome, Request
from selfshot.models.scheduler import Job, Memory, MemoryJournal, Pending, Scheduler
from selfshot.models.settings import ModelSettings
from selfshot.search.batches import Search
from selfshot.search.branches import branches
from selfshot.search.memo import Children
from selfshot.search.pruned import PrunedSearch
from selfshot.search.sampling import Drawn, SamplingSearch, is_greedy
from selfshot.search.speculation import HpbSearch
from selfshot.search.tree import TooLongError, Tree
from selfshot.store.journal import Journal

SAMPLE_TOKENS = 100  # about the length of a sample


@dataclass
class Stats:
    forward_passes: int = 0  # counted by the definitions
    computed: int = 0  # new nodes sent through the model
    replayed: int = 0  # known nodes whose keys and values were rebuilt
    seconds: float = 0.0  # loading excluded


class TreeModel(ABC):
    """`identity` is all that determines the probabilities."""

    def __init__(self, settings: ModelSettings, *identity: object) -> None:
        self.settings, self._identity = settings, identity
        self.stats = Stats()

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @property
    @abstractmethod
    def calls(self) -> int: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def fetch(self) -> None: ...

    def account(self) -> str:
        return ""

    @property
    def key(self) -> str:
        settings = self.settings
        options = [settings.chat_template_kwargs] if settings.chat_template_kwargs else []
        return digest(ENGINE_VERSION, *self._identity, settings.indentation_fill, *options)

    def check(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._tree(request)

    def room(self, request: Request) -> int | None:
        try:
            return self._vocabulary.card.limit - len(self._tree(request).tokens)
        except TooLongError:
            return 0

    def warnings(self, request: Request) -> list[str]:
        room, wanted = self.room(request), request.decoding.max_tokens
        if room is None or room >= wanted:
            return []
        return [
            f"The prompt for {request.name} leaves room for {room:,} of the {wanted:,} tokens that a reply "
            "may take: shorten it, or choose a model with a longer context."
        ]

    def generate(self, requests: Sequence[Request]) -> list[Outcome]:
        started = time.perf_counter()
        outcomes = self.scheduler().run(requests)
        self.stats.seconds += time.perf_counter() - started
        return outcomes

    def tree(self, request: Request) -> list[Branch]:
        jobs: list[Job[Search]] = []
        self.scheduler().run([request], jobs.append)
        search = jobs[0].work
        assert isinstance(search, HpbSearch)
        return branches(search.descents, self._vocabulary.texts)

    @abstractmethod
    def scheduler(self) -> Scheduler[Search]: ...

    def prepare(self, request: Request, memory: Memory) -> Pending[Search]:
        tree = self._tree(request)
        decoding, context = request.decoding, (tree.tokens, tree.heals)

        def journal(kind: str, key: object, schema: type) -> Journal[Any] | MemoryJournal:
            return self._journal(kind, key, schema) or memory[digest(kind, key)]

        if decoding.method == "hpb":
            is_pruned = request.pruning != "none"
            start = functools.partial(PrunedSearch if is_pruned else HpbSearch, tree, width=self._width)
            rows = 0 if is_pruned or decoding.quota == 1 else len(tree.tokens) // 4
            return Pending(start, journal("trees", context, Children), rows)
        draws = (request.name, decoding.seed, float(decoding.temperature), float(decoding.top_p))
        key = (context, tree.fills, None if is_greedy(decoding) else draws)
        rows = 0 if decoding.method == "greedy" else decoding.samples or decoding.quota // SAMPLE_TOKENS
        return Pending(functools.partial(SamplingSearch, tree), journal("samples", key, Drawn), rows)

    def count(self, job: Job[Search]) -> None:
        self.stats.computed += job.work.computed
        self.stats.forward_passes += 0 if job.error else job.outcome.forward_passes

    @property
    @abstractmethod
    def _vocabulary(self) -> Vocabulary: ...

    @property
    @abstractmethod
    def _width(self) -> int:
        """Children that are computed and stored at a time."""

    def _tree(self, request: Request) -> Tree:
        text = self._vocabulary.context(request, self.settings.chat_template_kwargs or {})
        return Tree(request, text, self._vocabulary, fill=self.settings.indentation_fill)

    def _journal(self, kind: str, key: object, schema: type) -> Journal[Any] | None:
        if self.settings.store is None:
            return None
        name = digest(NODE_VERSION, *self._identity, kind, key)
        return Journal(Path(self.settings.store, kind, name[:2], f"{name}.jsonl"), schema)
