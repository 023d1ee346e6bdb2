"""The back end that runs a model here: the way into the engine and the tree store."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.journal import Journal
from selfshot.models.backend import Capabilities
from selfshot.models.local.identity import ENGINE_VERSION, fetch, resolve
from selfshot.models.local.vocabulary import ModelCard, Vocabulary
from selfshot.models.requests import Outcome, Request
from selfshot.models.settings import ModelSettings
from selfshot.search.branches import Branch, branches
from selfshot.search.memo import Children
from selfshot.search.pruned import PrunedSearch
from selfshot.search.sampling import Drawn, SamplingSearch, is_greedy
from selfshot.search.scheduler import Pending, Scheduler, Search
from selfshot.search.speculation import HpbSearch
from selfshot.search.tree import TooLongError, Tree

if TYPE_CHECKING:
    from selfshot.models.local.engine import Engine

STORED_CHILDREN = 16
SAMPLE_TOKENS = 100  # about the length of a sample


@dataclass
class Stats:
    forward_passes: int = 0  # counted by the definitions
    computed: int = 0  # new nodes sent through the model
    replayed: int = 0  # known nodes whose keys and values were rebuilt
    seconds: float = 0.0  # loading excluded


class LocalModel:
    """Imports torch and loads the weights only when the store lacks something."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = resolve(settings)
        self.stats = Stats()
        self._engine: Engine | None = None

    @property
    def capabilities(self) -> Capabilities:
        held = self._engine.capacity if self._engine else None
        return Capabilities(logprobs=True, remote=False, cache_tokens=held)

    @property
    def key(self) -> str:
        settings = self.settings
        options = [settings.chat_template_kwargs] if settings.chat_template_kwargs else []
        return digest(ENGINE_VERSION, settings.revision, settings.dtype, settings.indentation_fill, *options)

    @property
    def calls(self) -> int:
        return self.stats.computed

    def describe(self) -> str:
        return f"{self.settings.model} on {self.settings.device} in {self.settings.dtype}"

    def fetch(self) -> None:
        fetch(self.settings)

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

    def generate(
        self, requests: Sequence[Request], progress: Callable[[int], object] | None = None
    ) -> list[Outcome]:
        outcomes = {}
        for index, search in self._run(requests):
            outcomes[index] = outcome = search.outcome()
            self.stats.forward_passes += outcome.forward_passes
            if progress:
                progress(1)
        return [outcomes[index] for index in range(len(requests))]

    def tree(self, request: Request) -> list[Branch]:
        [(_, search)] = self._run([request])
        assert isinstance(search, HpbSearch)
        return branches(search.descents, self._vocabulary.texts)

    def engine(self) -> "Engine":
        if self._engine is None:
            started = time.perf_counter()
            from selfshot.models.local.engine import Engine

            self._engine = Engine(self.settings)
            self.stats.seconds -= time.perf_counter() - started
        return self._engine

    def _run(self, requests: Sequence[Request]) -> Iterator[tuple[int, Search]]:
        jobs = [self._job(self._tree(request)) for request in requests]
        started = time.perf_counter()
        for index, search in Scheduler(jobs, self.engine, self.settings.batch_size).run():
            self.stats.computed += search.computed
            yield index, search
        self.stats.seconds += time.perf_counter() - started
        self.stats.replayed = self._engine.replayed if self._engine else 0

    def _tree(self, request: Request) -> Tree:
        text = request.context
        if not isinstance(text, str):
            from selfshot.models.local.loading import render_chat

            if request.opening and not self._chat_tokenizer.chat_template:
                text = "".join(f"{message.content.strip()}\n\n" for message in text)
            else:
                text = render_chat(self._chat_tokenizer, text, self.settings.chat_template_kwargs or {})
            text += request.opening
        return Tree(request, text, self._vocabulary, fill=self.settings.indentation_fill)

    def _job(self, tree: Tree) -> Pending:
        decoding, context = tree.request.decoding, (tree.tokens, tree.heals)
        if decoding.method == "hpb":
            is_pruned = tree.request.pruning != "none"
            start = functools.partial(PrunedSearch if is_pruned else HpbSearch, tree, width=STORED_CHILDREN)
            rows = 0 if is_pruned or decoding.quota == 1 else len(tree.tokens) // 4
            return Pending(start, self._journal("trees", context, Children), rows)
        draws = (tree.request.name, decoding.seed, float(decoding.temperature), float(decoding.top_p))
        key = (context, tree.fills, None if is_greedy(decoding) else draws)
        rows = 0 if decoding.method == "greedy" else decoding.samples or decoding.quota // SAMPLE_TOKENS
        return Pending(functools.partial(SamplingSearch, tree), self._journal("samples", key, Drawn), rows)

    def _journal(self, kind: str, key: object, schema: type) -> Journal[Any] | None:
        if self.settings.store is None:
            return None
        name = digest(ENGINE_VERSION, self.settings.revision, self.settings.dtype, kind, key)
        return Journal(Path(self.settings.store, kind, name[:2], f"{name}.jsonl"), schema)

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        journal = self._journal("models", self.settings.model, ModelCard)
        if journal is None:
            return Vocabulary(self._describe())
        with journal:
            if not (cards := journal.read()):
                journal.append(cards := [self._describe()])
            elif cards[-1].beginning is None:
                with suppress(SelfshotError):  # a store still answers when its model is gone
                    journal.append(cards := [self._describe()])
        return Vocabulary(cards[-1])

    def _describe(self) -> ModelCard:
        from selfshot.models.local.loading import describe

        return describe(self.settings)

    @functools.cached_property
    def _chat_tokenizer(self) -> Any:
        from selfshot.models.local.loading import load_tokenizer

        return load_tokenizer(self.settings)
