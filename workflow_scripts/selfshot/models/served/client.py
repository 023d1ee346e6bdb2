"""Calls to a server: paced, retried, charged for, and with every failure made a sentence."""

import random
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from selfshot.errors import SelfshotError
from selfshot.models.requests import Cost
from selfshot.models.served import ollama
from selfshot.models.served.bodies import most_cost, token_limit
from selfshot.models.served.budget import Budget
from selfshot.models.served.connection import Connection
from selfshot.models.served.remedies import AGAIN, BAD_BODY, RESUME, out_of_credit, remedy, too_long
from selfshot.models.served.responses import (
    Choice,
    Reply,
    cached_in,
    document,
    error_status,
    error_text,
    is_error,
    read_events,
    read_reply,
)
from selfshot.models.settings import ModelSettings

T = TypeVar("T")

RETRIES = 6
FIRST_WAIT, LONGEST_WAIT = 0.5, 8  # seconds: about 20 over all the retries
LONGEST_RETRY_AFTER = 120
RECOVERY = 8  # answers, after which a server that was busy is sent one more call at a time

GATEWAY_TIMEOUTS = (408, 504, 524)  # the model may have gone on writing
_NO_SUCH_PATH = (404, 405, 501)
NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")
_REASONED_TO_THE_LIMIT = "output limit was reached"  # OpenAI's 400 for a reply that is all reasoning
_FREE = Cost()


class CallError(SelfshotError):
    def __init__(
        self,
        message: str,
        *,
        status: int = 0,
        retries: int = 0,
        wait: float = 0,
        cost: Cost | None = _FREE,
        unfit: bool = False,
    ) -> None:
        super().__init__(message)
        self.status, self.retries, self.wait = status, retries, wait
        self.cost = cost  # None if it was probably paid for but is not known
        self.unfit = unfit  # the prompt exceeds the context
        self.rejected = status in (*BAD_BODY, 500)  # the server might take another body
        self.is_down = status in (0, 502, 504)
        self.may_pass = not status or _may_pass(status)
        self.is_busy = bool(retries) and status in (429, 500, 503, 529)


class _Throttle:
    """Halves the calls in flight when the server is busy, and lets them grow again."""

    def __init__(self, most: int) -> None:
        self._most, self._allowed, self._flying = most, float(most), 0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._flying + 1 <= self._allowed)
            self._flying += 1
        is_busy = False
        try:
            yield
        except CallError as error:
            is_busy = error.is_busy
            raise
        finally:
            with self._changed:
                fewer = max(1, min(self._allowed, self._flying) // 2)
                self._allowed = fewer if is_busy else min(self._most, self._allowed + 1 / RECOVERY)
                self._flying -= 1
                self._changed.notify_all()


class Client:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._server = f"The server at {settings.base_url}"
        self._budget, self._throttle = Budget(settings), _Throttle(settings.concurrency)
        self._longest_seen = 0  # some servers bill reasoning beyond the limit on a reply

    @cached_property
    def _connection(self) -> Connection:
        """Made late, since stored replies need no credentials."""
        return Connection(self._settings)

    def send(
        self, body: dict[str, Any], name: str, longest: int, stopped: threading.Event, *, native: bool = False
    ) -> Reply:
        """One attempt. `longest` stands in for a reply's limit, where the body has none."""
        limit, _ = token_limit(body) or longest, self._connection  # a mistake in that costs nothing
        path = "/chat/completions" if "messages" in body else "/completions"
        call = ollama.native_call(body) if native else (path, body)
        most = most_cost(body, max(limit, self._longest_seen))
        with self._throttle.turn(), self._budget.reserve(most) as settle:
            try:
                if stopped.is_set():
                    raise CallError(f"{name} was not sent, since the run is stopping.")
                reply = self._post(body, call, name)
            except CallError as error:
                if error.cost:
                    settle(error.cost)
                raise
            is_counted = reply.completion_tokens or not any(choice.text for choice in reply.choices)
            if reply.prompt_tokens and is_counted:
                settle(reply.cost)
            elif reply.completion_tokens > most.written:
                settle(Cost(most.prompt, reply.completion_tokens))
            if (written := reply.completion_tokens // body.get("n", 1)) > limit:
                self._longest_seen = max(self._longest_seen, written)
        return reply

    def ask(
        self, path: str, body: dict[str, Any] | None, stopped: threading.Event, *, patient: bool = True
    ) -> Any:
        """The answer to a call that costs nothing, or None if the server has no such path."""
        name = path.lstrip(".")
        try:
            events = retried(lambda: list(self._events(path, body, name)), stopped, patient=patient)
        except CallError as error:
            if error.status in _NO_SUCH_PATH:
                return None
            raise
        return next(iter(events), None)

    def stream(
        self,
        path: str,
        body: dict[str, Any],
        name: str,
        most: Cost,
        read: Callable[[Iterator[Any]], Iterator[T]],
        stopped: threading.Event,
        paid: Callable[[Cost], None],
    ) -> Generator[T, None, None]:
        """Yield each token that `read` finds, until `stopped`. Each call that did work is told to `paid`.

        A call that fails after its first token just ends: the caller goes on from the last.
        """

        def tokens() -> Generator[T, None, None]:
            cached = 0

            def noted(event: Any) -> Any:
                nonlocal cached
                cached = max(cached, cached_in(event))
                return event

            with self._throttle.turn(), self._budget.reserve(most) as settle:
                written, known, is_free = 0, True, stopped.is_set()
                try:
                    with closing(self._events(path, body, name, stopped)) as events:
                        for token in () if is_free else read(map(noted, events)):
                            written += 1
                            yield token
                except CallError as error:
                    is_free = known = error.cost is not None and not written
                    raise
                finally:
                    cost = Cost(most.prompt, written, min(cached, most.prompt))
                    if known:
                        settle(_FREE if is_free else cost)
                    if not is_free:
                        paid(cost)

        def begin() -> tuple[list[T], Generator[T, None, None]]:
            return list(islice(rest := tokens(), 1)), rest

        first, rest = retried(begin, stopped)
        with closing(rest), suppress(CallError):
            yield from first
            yield from rest

    @contextmanager
    def _opened(self, path: str, body: dict[str, Any] | None, name: str) -> Iterator[Any]:
        connection = self._connection
        try:
            with connection.open(path, body) as response:
                yield response
        except connection.errors as error:
            raise self._silence(
                error, name
            ) from None  # the library's errors carry the request, and so the key

    def _events(
        self, path: str, body: dict[str, Any] | None, name: str, stopped: threading.Event | None = None
    ) -> Generator[Any, None, None]:
        """The events of a streamed answer, or else the whole answer as one."""
        with self._opened(path, body, name) as response:
            streams = response.headers.get("content-type", "").startswith("text/event-stream")
            for event in read_events(response.iter_bytes()) if streams else [document(response.read())]:
                if not response.is_success or is_error(event):
                    raise self._refusal({}, name, response, event)
                yield event
                if stopped and stopped.is_set():
                    return

    def _post(self, body: dict[str, Any], call: tuple[str, dict[str, Any]], name: str) -> Reply:
        with self._opened(*call, name) as response:
            answer, limit = ollama.openai_answer(document(response.read())), token_limit(body)
        is_llama = response.headers.get("server") == "llama.cpp"
        reply, fault = read_reply(answer, limit, counts_first_only=is_llama)
        usage = reply.cost if reply.cost.tokens else None
        if not response.is_success:
            fault = answer
        elif reply.choices or reply.filtered:
            return reply
        elif not fault:
            raise CallError(
                f"{self._server} answered {name} with no completion: check that `base_url` is an "
                f"OpenAI-compatible address (most end in /v1), then {AGAIN}.",
                cost=usage,
            )
        all_reasoning = _REASONED_TO_THE_LIMIT in error_text(fault)
        if all_reasoning and "n" not in body:
            return Reply((Choice("", truncated=True),), 0, limit or 0, screened=True)
        refusal = self._refusal(body, name, response, fault)
        refusal.cost = usage or (None if all_reasoning else refusal.cost)
        raise refusal

    def _refusal(self, body: dict[str, Any], name: str, response: Any, error: Any) -> CallError:
        status = error_status(error) if response.is_success else response.status_code
        worked = status in GATEWAY_TIMEOUTS or (response.is_success and status // 100 != 4)
        said = "" if status == 401 else self._connection.redact(error_text(error))  # it quotes the key
        printable = "".join(c if c.isprintable() else " " for c in said)
        detail = " ".join([f"HTTP {status}", *printable.split()])[:300]
        status = 502 if status == 200 else status  # an error without a code of its own
        wait = _retry_after(response.headers)
        passing = _may_pass(status) and wait <= LONGEST_RETRY_AFTER
        return CallError(
            f"{self._server} refused {name} ({detail}): {remedy(self._settings, body, status, error)}.",
            status=status,
            retries=RETRIES if passing and not out_of_credit(status, error) else 0,
            wait=wait,
            cost=None if worked else _FREE,
            unfit=too_long(status, error),
        )

    def _silence(self, error: Exception, name: str) -> CallError:
        kind = type(error).__name__
        if "Timeout" in kind and kind not in NEVER_SENT:
            return CallError(
                f"{self._server} did not answer {name} in {self._settings.request_timeout:g} seconds: "
                f"raise `request_timeout` or lower `concurrency`, then {RESUME}.",
                retries=1,
                cost=None,
            )
        fault = (
            "does not answer through the proxy: correct `base_url`, the proxy's variable or $NO_PROXY"
            if self._connection.proxy
            else "does not answer: start it or correct `base_url`"
        )
        cost = _FREE if kind in NEVER_SENT else None
        return CallError(f"{self._server} {fault}, then {RESUME}.", retries=RETRIES, cost=cost)


def retried(attempt: Callable[[], T], stopped: threading.Event, *, patient: bool = True) -> T:
    failures = 0
    while True:
        try:
            return attempt()
        except CallError as error:
            back_off = min(FIRST_WAIT * 2**failures, LONGEST_WAIT) * random.uniform(0.75, 1)
            failures += 1
            retries = error.retries if patient or not error.is_down else 0
            if failures > retries or stopped.wait(error.wait or back_off):
                raise


def _may_pass(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, or 0."""
    given = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(given))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(given).timestamp() - time.time())
    return 0
