"""The back end that searches on vLLM, SGLang or llama.cpp, with the trees and the store of a local model."""

import functools
import logging
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.models.backend import Capabilities
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Cost, Request, search_key
from selfshot.models.scheduler import Job, Memory, MemoryJournal, Pending
from selfshot.models.served.bodies import STOP_STRINGS
from selfshot.models.served.continuations import Call, Continuations
from selfshot.models.served.dialects import searchable
from selfshot.models.served.listing import Listing
from selfshot.models.served.model import ServedModel
from selfshot.models.served.server import Server
from selfshot.models.served.tokenizer import Source, check_tokenizer, find_tokenizer, with_limit
from selfshot.models.settings import ModelSettings
from selfshot.search.batches import Search
from selfshot.search.flights import Flights, Follow
from selfshot.search.local_model import STORED_CHILDREN
from selfshot.search.tree_model import Stats, TreeModel
from selfshot.store.journal import Journal

log = logging.getLogger(__name__)

PRUNED_TOKENS = 32  # in one call: most branches are left within a line
NAMED = 5
KEPT_NAMES = 1000  # of inexact searches


@dataclass
class ServerStats(Stats):
    calls: int = 0
    prompt_tokens: int = 0  # sent, for each call anew
    written_tokens: int = 0  # received, used or not
    inexact: list[str] = field(default_factory=list)  # the requests' names


@dataclass(frozen=True)
class Paid:
    """One call, as the store keeps it."""

    search: str  # the `search_key` of the request that made it
    cost: Cost


class ServerModel(TreeModel):
    """A store that holds a search answers without the server.

    Samples that may come `together` are asked for as of any other server, with one prompt for them all.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._server = Server(settings)
        super().__init__(self._server.settings, self._server.store_key, settings.tokenizer)
        self._whole = ServedModel(self.settings, self._server)
        self.stats: ServerStats = ServerStats()
        self._inexact: list[str] = []  # not yet reported
        self._checked, self._counting = False, threading.Lock()

    @property
    def key(self) -> str:
        return digest(super().key, self._server.key)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(logprobs=True, remote=True)

    @property
    def calls(self) -> int:
        return self.stats.calls + self._whole.calls

    def describe(self) -> str:
        return f"{self.settings.model} at {self.settings.base_url}"

    def account(self) -> str:
        return self._server.account()

    def fetch(self) -> None:
        """The tokenizer."""
        _ = self._vocabulary

    def scheduler(self) -> Flights:
        return Flights(self, self._follow, lambda: self._continuations, self.settings.concurrency)

    def prepare(self, request: Request, memory: Memory) -> Pending[Any]:
        if not request.together:
            return super().prepare(request, memory)
        self.check([request])
        return self._whole.prepare(request, memory)

    def count(self, job: Job[Any]) -> None:
        if job.request.together:
            self._whole.count(job)
            return
        super().count(job)
        if not job.error:
            job.outcome = replace(job.outcome, bill=self._bill(job))
            self._inexact += [] if job.outcome.exact else [job.request.name]

    def report(self) -> None:
        self._whole.report()
        inexact, self._inexact = dict.fromkeys(self._inexact), []
        if new := [name for name in inexact if name not in self.stats.inexact]:
            self.stats.inexact = [*self.stats.inexact, *new][-KEPT_NAMES:]
            log.warning(
                "A token that the server did not return could have changed the search for %s: for the exact "
                "one, serve the model with a higher --max-logprobs, and change `revision`.",
                ", ".join(new[:NAMED]) + (f" and {len(new) - NAMED} more" if len(new) > NAMED else ""),
            )

    def _follow(self, job: Job[Search]) -> Follow:
        request, decoding = job.request, job.request.decoding
        by_quota = decoding.method == "hpb" or (decoding.method == "sampling" and decoding.samples is None)
        length = min(decoding.max_tokens, decoding.distance) if by_quota else decoding.max_tokens
        if decoding.method == "hpb" and request.pruning != "none":
            length = min(length, PRUNED_TOKENS)
        continuations, stop = self._continuations, STOP_STRINGS.get(request.stop, ())
        pay = functools.partial(self._pay, job)
        return lambda query, stopped: continuations.follow(
            query, Call(request.name, length, stop, stopped, pay)
        )

    def _pay(self, job: Job[Search], cost: Cost) -> None:
        with self._counting:
            self.stats.calls += 1
            self.stats.prompt_tokens += int(cost.prompt)
            self.stats.written_tokens += int(cost.written)
        with self._calls(job) as journal:
            journal.append([Paid(search_key(job.request), cost)])

    def _bill(self, job: Job[Search]) -> Cost | None:
        """None for a tree from 0.1, which kept no calls."""
        with self._calls(job) as journal:
            calls, search = journal.read(), search_key(job.request)
        return Cost.total(call.cost for call in calls if call.search == search) if calls else None

    def _calls(self, job: Job[Search]) -> Journal[Paid] | MemoryJournal:
        context = digest(job.request.context, job.request.opening)
        with self._counting:
            return self._journal("calls", context, Paid) or job.memory[context]

    @functools.cached_property
    def _continuations(self) -> Continuations:
        """Checked in each process that calls the server, which may have been started with another model."""
        kind = self._listed().kind
        if not self._checked:
            check_tokenizer(self.settings, self._source, self._vocabulary, self._server.client)
        return Continuations(self._server, kind, self._vocabulary)

    def _listed(self, *, patient: bool = True) -> Listing:
        return searchable(self.settings, self._server.listing(patient=patient))

    @functools.cached_property
    def _source(self) -> Source:
        journal = self._journal("models", None, Source)
        with journal or nullcontext():
            if stored := journal.read()[-1:] if journal else []:
                source: Source = stored[0].renewed(self.settings)
                with suppress(SelfshotError):  # it may have been started again with another context length
                    source = with_limit(source, self._listed(patient=False))
            else:
                source = find_tokenizer(self.settings, self._listed())
                check_tokenizer(self.settings, source, Vocabulary(source.card), self._server.client)
                self._checked = True
            if journal and [source] != stored:
                journal.append([source])
        return source

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._source.card)

    @property
    def _width(self) -> int:
        return STORED_CHILDREN
