"""Calls to an OpenAI-compatible server: retried, charged for, and with every failure made a sentence."""

import random
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from itertools import islice
from typing import Any, TypeVar

import msgspec
import openai

from selfshot.errors import SelfshotError
from selfshot.models.served.bodies import openai_arguments, token_limit
from selfshot.models.served.budget import Budget
from selfshot.models.served.connection import Connection
from selfshot.models.served.remedies import AGAIN, BAD_BODY, RESUME, out_of_credit, remedy, too_long
from selfshot.models.served.responses import (
    Choice,
    Reply,
    document,
    error_status,
    error_text,
    is_error,
    read_events,
    read_owner,
    read_reply,
)
from selfshot.models.settings import ModelSettings

T = TypeVar("T")

RETRIES = 6
FIRST_WAIT, LONGEST_WAIT = 0.5, 8  # seconds: about 20 over all the retries
LONGEST_RETRY_AFTER = 120
TEMPLATE_TOKENS = 256  # allowed for what a chat template adds to the prompt

_GATEWAY_TIMEOUTS = (408, 504, 524)  # the model may have gone on writing
_NO_SUCH_PATH = (404, 405, 501)
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")
_REASONED_TO_THE_LIMIT = "output limit was reached"  # OpenAI's 400 for a reply that is all reasoning


class CallError(SelfshotError):
    def __init__(
        self,
        message: str,
        *,
        status: int = 0,
        retries: int = 0,
        wait: float = 0,
        cost: int | None = 0,
        unfit: bool = False,
    ) -> None:
        super().__init__(message)
        self.status, self.retries, self.wait = status, retries, wait
        self.cost = cost  # in tokens; None if it was probably paid for but is not known
        self.unfit = unfit  # the prompt exceeds the context

    @property
    def rejected(self) -> bool:
        """The server would not take this body, and might take another."""
        return self.status in (*BAD_BODY, 500)


class Client:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._server = f"The server at {settings.base_url}"
        self._budget = Budget.of(settings)
        self.streamed: list[
            tuple[int, int]
        ] = []  # each call's prompt and written tokens, until it is emptied

    @cached_property
    def _connection(self) -> Connection:
        """Made late, since stored replies need no credentials."""
        return Connection(self._settings)

    def owner(self, stopped: threading.Event) -> str:
        """Who the server says owns its models, or "" if it will not say. A passing fault raises."""
        return _retried(self._owner, stopped)

    def send(self, body: dict[str, Any], name: str, longest: int, stopped: threading.Event) -> Reply:
        """`longest` stands in for a reply's limit, where the body has none."""
        # A token is at least one byte.
        prompt = len(msgspec.json.encode(body.get("messages", body.get("prompt")))) + TEMPLATE_TOKENS
        most = prompt + body.get("n", 1) * (token_limit(body) or longest)

        def attempt() -> Reply:
            with self._budget.reserve(most, prompt) as charge:
                try:
                    reply = self._post(body, name)
                except CallError as error:
                    charge(*((most, prompt) if error.cost is None else (error.cost, 0)))
                    raise
                if reply.prompt_tokens:
                    charge(reply.tokens, reply.prompt_tokens)
                else:
                    charge(max(reply.tokens, most), prompt)
            return reply

        return _retried(attempt, stopped)

    def ask(self, path: str, body: dict[str, Any] | None, stopped: threading.Event) -> Any:
        """The answer to a call that costs nothing, or None if the server has no such path."""
        try:
            return _retried(lambda: next(iter(list(self._events(path, body, path))), None), stopped)
        except CallError as error:
            if error.status in _NO_SUCH_PATH:
                return None
            raise

    def stream(
        self,
        path: str,
        body: dict[str, Any],
        name: str,
        size: tuple[int, int],
        read: Callable[[Iterator[Any]], Iterator[T]],
        stopped: threading.Event,
    ) -> Generator[T, None, None]:
        """Yield each token that `read` finds, until `stopped`. `size`: the prompt's tokens, and the limit.

        A call that fails after its first token just ends: the caller goes on from the last.
        """
        prompt, longest = size

        def tokens() -> Generator[T, None, None]:
            with self._budget.reserve(prompt + longest, prompt) as charge:
                paid = [prompt, 0]
                try:
                    with closing(self._events(path, body, name, stopped)) as events:
                        for token in read(events):
                            paid[1] += 1
                            yield token
                except CallError as error:
                    paid = [prompt, longest] if error.cost is None or paid[1] else [0, 0]
                    raise
                finally:
                    charge(sum(paid), paid[0])
                    self.streamed += [(paid[0], paid[1])] if paid[0] else []

        def begin() -> tuple[list[T], Generator[T, None, None]]:
            return list(islice(rest := tokens(), 1)), rest

        first, rest = _retried(begin, stopped)
        with closing(rest), suppress(CallError):
            yield from first
            yield from rest

    def _events(
        self, path: str, body: dict[str, Any] | None, name: str, stopped: threading.Event | None = None
    ) -> Generator[Any, None, None]:
        """The events of a streamed answer, or else the whole answer as one."""
        try:
            with self._connection.open(path, body) as response:
                streams = response.headers.get("content-type", "").startswith("text/event-stream")
                for event in read_events(response.iter_bytes()) if streams else [document(response.read())]:
                    if not response.is_success or is_error(event):
                        status = error_status(event) if response.is_success else response.status_code
                        worked = status in _GATEWAY_TIMEOUTS or (response.is_success and status // 100 != 4)
                        wait = _retry_after(response.headers)
                        raise self._refusal({}, name, status, event, wait, None if worked else 0)
                    yield event
                    if stopped and stopped.is_set():
                        return
        except Exception as error:
            if any(kind.__name__ == "RequestError" for kind in type(error).__mro__):
                raise self._silence(error, name) from None
            raise

    def _owner(self) -> str:
        name = "a list of models"
        try:
            return read_owner(document(self._connection.api.models.with_raw_response.list().content))
        except openai.APIStatusError as error:
            status, response = error.status_code, error.response
            if _may_pass(status) and status != HTTPStatus.NOT_IMPLEMENTED:
                wait = _retry_after(response.headers)
                raise self._refusal({}, name, status, document(response.content), wait) from None
        except openai.APIConnectionError as error:
            raise self._silence(error.__cause__, name) from None
        return ""

    def _post(self, body: dict[str, Any], name: str) -> Reply:
        api = self._connection.api
        endpoint = api.chat.completions if "messages" in body else api.completions
        # `from None`: the library's errors carry the request, and so the key.
        try:
            response = endpoint.with_raw_response.create(**openai_arguments(body)).http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            raise self._silence(error.__cause__, name) from None
        answer, limit = document(response.content), token_limit(body)
        is_llama = response.headers.get("server") == "llama.cpp"
        reply, fault = read_reply(answer, limit, counts_first_only=is_llama)
        if not response.is_success:
            status, fault = response.status_code, answer
        elif reply.choices:
            return reply
        elif fault:
            status = error_status(fault)
        else:
            raise CallError(
                f"{self._server} answered {name} with no completion: check that `base_url` is an "
                f"OpenAI-compatible address (most end in /v1), then {AGAIN}.",
                cost=reply.tokens or None,
            )
        all_reasoning = _REASONED_TO_THE_LIMIT in error_text(fault)
        if all_reasoning and "n" not in body:
            return Reply((Choice("", truncated=True),), 0, limit or 0, screened=True)
        worked = all_reasoning or status in _GATEWAY_TIMEOUTS or (response.is_success and status // 100 != 4)
        cost = reply.tokens or (None if worked else 0)
        raise self._refusal(body, name, status, fault, _retry_after(response.headers), cost)

    def _refusal(
        self, body: dict[str, Any], name: str, status: int, error: Any, wait: float = 0, cost: int | None = 0
    ) -> CallError:
        said = "" if status == 401 else self._connection.redact(error_text(error))  # it quotes the key
        printable = "".join(c if c.isprintable() else " " for c in said)
        detail = " ".join([f"HTTP {status}", *printable.split()])[:300]
        status = 502 if status == 200 else status  # an error without a code of its own
        passing = _may_pass(status) and wait <= LONGEST_RETRY_AFTER
        return CallError(
            f"{self._server} refused {name} ({detail}): {remedy(self._settings, body, status, error)}.",
            status=status,
            retries=RETRIES if passing and not out_of_credit(status, error) else 0,
            wait=wait,
            cost=cost,
            unfit=too_long(status, error),
        )

    def _silence(self, error: BaseException | None, name: str) -> CallError:
        """The HTTP library's errors are known by name, since versions of `openai` differ in that library."""
        kind = type(error).__name__
        if "Timeout" in kind and kind not in _NEVER_SENT:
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
        cost = 0 if kind in _NEVER_SENT else None
        return CallError(f"{self._server} {fault}, then {RESUME}.", retries=RETRIES, cost=cost)


def _retried(attempt: Callable[[], T], stopped: threading.Event) -> T:
    failures = 0
    while True:
        try:
            return attempt()
        except CallError as error:
            back_off = min(FIRST_WAIT * 2**failures, LONGEST_WAIT) * random.uniform(0.75, 1)
            failures += 1
            if failures > error.retries or stopped.wait(error.wait or back_off):
                raise


def _may_pass(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, or 0."""
    given = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(given))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(given).timestamp() - time.time())
    return 0
