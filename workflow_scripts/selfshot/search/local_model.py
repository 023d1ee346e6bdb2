"""The back end that runs a model here: the way into the engine."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from selfshot.errors import SelfshotError
from selfshot.models.backend import Capabilities
from selfshot.models.local.identity import fetch, resolve
from selfshot.models.local.vocabulary import ModelCard, Vocabulary
from selfshot.models.requests import Request
from selfshot.models.settings import ModelSettings
from selfshot.search.scheduler import Scheduler, Search
from selfshot.search.tree_model import TreeModel

if TYPE_CHECKING:
    from selfshot.models.local.engine import Engine

STORED_CHILDREN = 16


class LocalModel(TreeModel):
    """Imports torch and loads the weights only when the store lacks something."""

    def __init__(self, settings: ModelSettings) -> None:
        settings = resolve(settings)
        super().__init__(settings, settings.revision, settings.dtype)
        self._engine: Engine | None = None

    @property
    def capabilities(self) -> Capabilities:
        held = self._engine.capacity if self._engine else None
        return Capabilities(logprobs=True, remote=False, cache_tokens=held)

    @property
    def calls(self) -> int:
        return self.stats.computed

    def describe(self) -> str:
        return f"{self.settings.model} on {self.settings.device} in {self.settings.dtype}"

    def fetch(self) -> None:
        fetch(self.settings)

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

    @property
    def _width(self) -> int:
        return STORED_CHILDREN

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
