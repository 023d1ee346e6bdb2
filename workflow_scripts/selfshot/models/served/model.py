"""A model behind an OpenAI-compatible server. Every reply is stored as it arrives."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from pathlib import Path

import msgspec

from selfshot.files import digest
from selfshot.journal import Journal
from selfshot.models.backend import Capabilities
from selfshot.models.requests import Outcome, Request, Sample
from selfshot.models.served.bodies import completion, request_body, sample_count
from selfshot.models.served.budget import Budget
from selfshot.models.served.client import Client, RejectedError, Reply
from selfshot.models.settings import ModelSettings

log = logging.getLogger(__name__)

SAMPLES_PER_CALL = 16
TEMPLATE_TOKENS = 256  # allowed for what a chat template adds to the prompt


class ServedModel:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.capabilities = Capabilities(logprobs=False, remote=True)
        self.calls = 0  # those paid for
        self._client = Client(settings)
        self._per_call = SAMPLES_PER_CALL
        self.key = digest((settings.base_url or "").rstrip("/"), settings.model, settings.revision)
        self._folder = Path(settings.store, "replies", self.key) if settings.store else None
        ledger = self._folder / "budget.jsonl" if self._folder else None
        self._budget = None if settings.token_budget is None else Budget(settings.token_budget, ledger)

    def describe(self) -> str:
        return f"{self.settings.model} at {self.settings.base_url}"

    def fetch(self) -> None:
        """The server has the model already."""

    def room(self, request: Request) -> int | None:
        return None

    def check(self, requests: Sequence[Request]) -> None:
        for request in requests:
            sample_count(request.decoding)

    def generate(
        self, requests: Sequence[Request], progress: Callable[[int], object] | None = None
    ) -> list[Outcome]:
        self.check(requests)
        stopped = threading.Event()
        paid: list[Reply] = []
        try:
            # Leaving the pool waits for the calls in flight, so that their replies are stored.
            with ThreadPoolExecutor(self.settings.concurrency) as pool:
                try:
                    futures = [pool.submit(self._replies, request, paid, stopped) for request in requests]
                    for future in as_completed(futures):
                        future.result()
                        if progress:
                            progress(1)
                finally:
                    stopped.set()
        finally:
            self.calls += len(paid)
            if paid:
                prompt, written = sum(r.prompt_tokens for r in paid), sum(r.completion_tokens for r in paid)
                log.info("%d calls cost %d prompt and %d completion tokens.", len(paid), prompt, written)
        return [_outcome(request, future.result()) for request, future in zip(requests, futures, strict=True)]

    def _replies(self, request: Request, paid: list[Reply], stopped: threading.Event) -> list[Reply]:
        """Read what is stored, and ask for the rest. A server that ignores `n` is just asked again."""
        if stopped.is_set():
            return []
        key = digest(request_body(self.settings.model, request))
        journal = Journal(self._folder / key[:2] / f"{key}.jsonl", Reply) if self._folder else None
        wanted = sample_count(request.decoding)
        try:
            with journal or nullcontext():
                replies = journal.read() if journal else []
                while (have := sum(len(r.choices) for r in replies)) < wanted and not stopped.is_set():
                    reply = self._ask(request, have, min(wanted - have, self._per_call))
                    if journal:
                        journal.append([reply])
                    replies.append(reply)
                    paid.append(reply)
        except BaseException:
            stopped.set()
            raise
        return replies

    def _ask(self, request: Request, first: int, count: int) -> Reply:
        try:
            return self._send(request, first, count)
        except RejectedError:
            if count == 1:
                raise
        reply = self._send(request, first, 1)
        self._per_call = 1  # so it was `n` that the server rejected
        return reply

    def _send(self, request: Request, first: int, count: int) -> Reply:
        body = request_body(self.settings.model, request, first, count)
        if self._budget is None:
            return self._client.send(body, request.name)
        # A token is at least one byte.
        most = (
            len(msgspec.json.encode(request.context)) + TEMPLATE_TOKENS + count * request.decoding.max_tokens
        )
        with self._budget.reserve(most) as charge:
            reply = self._client.send(body, request.name)
            charge(reply.prompt_tokens + reply.completion_tokens or most)
        return reply


def _outcome(request: Request, replies: list[Reply]) -> Outcome:
    wanted = sample_count(request.decoding)
    samples: list[Sample] = []
    spent = prompt_tokens = 0
    for reply in replies:
        if len(samples) < wanted:
            prompt_tokens += reply.prompt_tokens
        # Usage comes for a call, not for a choice, so its choices share it.
        share, extra = divmod(reply.completion_tokens, len(reply.choices))
        for i, choice in enumerate(reply.choices[: wanted - len(samples)]):
            text, ended = completion(request, choice.text)
            tokens = share + (i < extra)
            spent += tokens
            samples.append(Sample(text, None, tokens, spent, choice.truncated and not ended))
    return Outcome(tuple(samples), spent, 0, prompt_tokens)
