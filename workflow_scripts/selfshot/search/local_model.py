"""The back end that runs a model here: the way into the engine."""

import functools
import gc
import importlib
import sys
from typing import TYPE_CHECKING

from selfshot.models.backend import Capabilities
from selfshot.models.local.card import CARD_VERSION, ModelCard, describe, renewed
from selfshot.models.local.identity import fetch, resolve
from selfshot.models.local.loads import LOADS, timed_load
from selfshot.models.local.memory import LEAST_BATCH
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.settings import ModelSettings
from selfshot.search.batches import Batches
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
            with timed_load():
                _import_engine()
                from selfshot.models.local.engine import Engine

                self._engine = Engine(resolve(self.settings))  # a folder may have changed meanwhile
            self.stats.seconds -= LOADS[-1]
        return self._engine

    def scheduler(self) -> Batches:
        return Batches(self, self.engine, self.settings.batch_size or LEAST_BATCH)

    def report(self) -> None:
        self.stats.replayed = self._engine.replayed if self._engine else 0

    @property
    def _width(self) -> int:
        return STORED_CHILDREN

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        journal = self._journal("models", self.settings.model, ModelCard)
        read = functools.partial(describe, self.settings)
        if journal is None:
            return Vocabulary(read())
        with journal:
            stored = next(reversed(journal.read()), None)
            if stored and stored.version == CARD_VERSION:
                return Vocabulary(stored)
            card = renewed(stored, read) if stored else read()
            if card.version == CARD_VERSION:
                journal.append([card])
        return Vocabulary(card)


def _import_engine() -> None:
    """Its objects last as long as the process. Looking for garbage among them would take a second in all."""
    if "torch" not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            importlib.import_module("selfshot.models.local.engine")
            gc.freeze()
        finally:
            gc.enable()
