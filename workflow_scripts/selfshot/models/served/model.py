"""A model behind an OpenAI-compatible server. Every reply is stored as it arrives."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.models.backend import NO_HPB, Capabilities
from selfshot.models.requests import Branch, Cost, Outcome, Request, Sample
from selfshot.models.scheduler import Job, Memory, MemoryJournal, Pending
from selfshot.models.served import openings, storage
from selfshot.models.served.bodies import completion, request_body, sample_count, sent_body
from selfshot.models.served.calls import Asking, Calls
from selfshot.models.served.client import CallError, retried
from selfshot.models.served.probes import prompt_warnings
from selfshot.models.served.remedies import UNFILTER
from selfshot.models.served.responses import Reply
from selfshot.models.served.server import Server
from selfshot.models.settings import ModelSettings
from selfshot.store.journal import Journal

log = logging.getLogger(__name__)

SAMPLES_PER_CALL = 16
KEPT_REFUSALS = 4096
FILTERED_CALLS = 3  # in a row for one request, before the run stops


class ServedModel:
    def __init__(self, settings: ModelSettings, server: Server | None = None) -> None:
        self._server = server or Server(settings)
        self.settings, self.key = self._server.settings, self._server.key
        self.capabilities = Capabilities(logprobs=False, remote=True)
        self.calls = 0
        self._folder = storage.replies_folder(self.settings)
        self._per_call: int = (settings.request_options or {}).get("n", SAMPLES_PER_CALL) or 1
        self._refused: set[openings.Way] = set()
        self._continues = False  # a last turn, as a reply has shown
        self._unfit: deque[int] = deque(maxlen=KEPT_REFUSALS)  # hashes of requests
        self._paid: list[Reply] = []  # not yet reported
        self._provider: str | None = None  # that a router is held to
        self._choosing = threading.Lock()

    def describe(self) -> str:
        return f"{self.settings.model} at {self.settings.base_url}"

    def account(self) -> str:
        return self._server.account()

    def fetch(self) -> None:
        """The server has the model already."""

    def room(self, request: Request) -> int | None:
        """Known only of a request that the server has refused as too long."""
        return 0 if hash(request) in self._unfit else None

    def check(self, requests: Sequence[Request]) -> None:
        for request in requests:
            sample_count(request.decoding)

    def warnings(self, request: Request) -> list[str]:
        """The probes are not stored: the next check must see a server that has been put right."""
        self.check([request])
        never = threading.Event()
        found = prompt_warnings(request, lambda probe: self._ask(probe, 0, 1, never)[0])
        listing = self._server.listing()
        body = sent_body(self.settings, request, storage.as_recorded(self.settings, listing))
        if body != sent_body(self.settings, request, listing):
            found.append(
                "The stored replies were made with other defaults for top-k, min-p or the repetition "
                "penalty, and new ones match them: change `revision` to decode exactly as configured."
            )
        if "temperature" not in body:
            found.append(
                "`request_options` removes `temperature`, so the server samples at its own, "
                "even under greedy decoding."
            )
        return found

    def generate(self, requests: Sequence[Request]) -> list[Outcome]:
        return self.scheduler().run(requests)

    def scheduler(self) -> Calls:
        return Calls(self, self.settings.concurrency)

    def prepare(self, request: Request, memory: Memory) -> Pending[Asking]:
        self.check([request])
        key = self._reply_key(request)
        journal = Journal(self._folder / key[:2] / f"{key}.jsonl", Reply) if self._folder else memory[key]
        return Pending(lambda _: Asking(partial(self._answer, request, journal)))

    def count(self, job: Job[Asking]) -> None:
        if isinstance(job.error, CallError) and job.error.unfit:
            self._unfit.append(hash(job.request))

    def report(self) -> None:
        if paid := [self._paid.pop() for _ in range(len(self._paid))]:
            self.calls += len(paid)
            prompt, written = sum(r.prompt_tokens for r in paid), sum(r.completion_tokens for r in paid)
            calls = "1 call" if len(paid) == 1 else f"{len(paid)} calls"
            log.info("%s cost %d prompt and %d completion tokens.", calls, prompt, written)

    def tree(self, request: Request) -> list[Branch]:
        raise SelfshotError(NO_HPB)

    def _answer(
        self, request: Request, journal: Journal[Reply] | MemoryJournal, stopped: threading.Event
    ) -> Outcome:
        """Read what is stored, and ask for the rest. A server that ignores `n` is just asked again."""
        wanted, count, filtered = sample_count(request.decoding), self._per_call, 0
        with journal:
            stored = journal.read()
            replies = [reply.sound(chat=not isinstance(request.context, str)) for reply in stored]
            # Choices that are no samples keep their numbers, so that no seed repeats.
            dropped = _count(stored) - _count(replies) + sum(reply.filtered for reply in stored)
            while (have := _count(replies)) < _least(request) and not stopped.is_set():
                if filtered == (1 if request.decoding.method == "greedy" else FILTERED_CALLS):
                    raise SelfshotError(
                        f"A content filter at {self.settings.base_url} withheld the reply to {request.name}: "
                        f"{UNFILTER}."
                    )
                count = min(count, wanted - have, self._per_call)
                reply, count = self._ask(request, have + dropped, count, stopped)
                storage.record_owner(self._folder, self._server.listing(stopped).kind)
                journal.append([reply])
                replies.append(reply)
                self._paid.append(reply)
                dropped, filtered = dropped + reply.filtered, 0 if reply.choices else filtered + 1
        return _outcome(request, replies)

    def _reply_key(self, request: Request) -> str:
        """0.1 let llama-server apply top-p before the temperature, which is another decoding."""
        body = request_body(self.settings.model, request)
        order_matters = body.get("top_p", 1) < 1 and body["temperature"] not in (0, 1)
        is_llama = (self.settings.account or "").startswith("llamacpp")
        return digest(body, "temperature first") if order_matters and is_llama else digest(body)

    def _ask(self, request: Request, first: int, count: int, stopped: threading.Event) -> tuple[Reply, int]:
        """A reply, and the count of samples that the server would take. A busy one is asked for fewer."""
        was_rejected, listing = False, storage.as_recorded(self.settings, self._server.listing(stopped))
        count = most = 1 if listing.kind == "ollama" else count
        ways = openings.ways(listing.kind, self._refused)[0 if request.opening else -1 :]
        refused: list[openings.Way] = []

        def send(provider: dict[str, Any]) -> Reply:
            body = sent_body(self.settings, request, listing, first, count, ways[0])
            body |= {"provider": body.get("provider", {}) | provider} if provider else {}
            return self._server.client.send(
                body, request.name, request.decoding.max_tokens, stopped, native=listing.kind == "ollama"
            )

        def attempt() -> Reply:
            nonlocal count, was_rejected
            try:
                return self._routed(send) if listing.routes else send({})
            except CallError as error:
                if count > 1 and (error.is_busy or error.rejected):
                    count, was_rejected = count // 2, error.rejected
                elif len(ways) > 1 and error.rejected and not error.unfit:
                    refused.append(ways.pop(0))
                    count, was_rejected = most, False
                else:
                    raise
                if error.is_busy:
                    raise
                return attempt()

        reply = retried(attempt, stopped)
        self._refused.update(refused)  # the server took the rest, so it was these that it rejected
        if was_rejected:
            self._per_call = min(self._per_call, count)
        if ways[0] != "opened":
            return reply, count
        goes_on = openings.goes_on(request, reply := openings.continued(request, reply))
        self._continues = self._continues or bool(goes_on)
        if self._continues or goes_on is None:
            return reply, count
        self._refused.add("opened")
        again, count = self._ask(request, first, count, stopped)
        return again.charged(reply), count

    def _routed(self, send: Callable[[dict[str, Any]], Reply]) -> Reply:
        """Providers quantise differently, so the one that gave the store's first reply gives them all."""
        chosen = (self.settings.request_options or {}).get("provider", {})
        if not isinstance(chosen, dict) or chosen.keys() & {"order", "only"}:
            return send({})
        journal = Journal(self._folder / "provider.jsonl", str) if self._folder else None
        with self._choosing, (self._provider is None and journal) or nullcontext():
            if self._provider is None and (stored := journal.read() if journal else []):
                self._provider = stored[0]
            if self._provider is None:
                self._provider = (reply := send({})).provider
                if journal and reply.provider:
                    storage.record_owner(self._folder, "")
                    journal.append([reply.provider])
                return reply
        return send({"order": [self._provider], "allow_fallbacks": False} if self._provider else {})


def _count(replies: list[Reply]) -> int:
    return sum(len(reply.choices) for reply in replies)


def _least(request: Request) -> int:
    """A server that takes no `n` is paid for no sample that the solver may not need."""
    wanted = sample_count(request.decoding)
    return min(wanted, request.drawn + 1) if request.together else wanted


def _outcome(request: Request, replies: list[Reply]) -> Outcome:
    wanted = sample_count(request.decoding)
    samples: list[Sample] = []
    costs: list[Cost] = []
    spent = prompt_tokens = 0
    for reply in replies:
        if len(samples) >= _least(request) or not (reply.choices or reply.filtered):
            continue
        before, prompt_tokens = spent, prompt_tokens + reply.prompt_tokens * bool(reply.choices)
        # Usage comes for a call, not for a choice, so its choices share it.
        share, extra = divmod(reply.completion_tokens, len(reply.choices) or 1)
        for i, choice in enumerate(reply.choices[: wanted - len(samples)]):
            is_whole = bool(request.opening) and not reply.opened
            text, ended = (choice.text, False) if is_whole else completion(request, choice.text)
            tokens = share + (i < extra)
            spent += tokens
            samples.append(Sample(text, None, tokens, spent, choice.truncated and not ended, is_whole))
        costs.append(replace(reply.cost, written=spent - before) if reply.choices else reply.cost)
    reasoned = any(reply.reasoned is not False for reply in replies[:1])
    return Outcome(tuple(samples), spent, 0, prompt_tokens, bill=Cost.total(costs), reasoned=reasoned)
