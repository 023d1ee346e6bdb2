"""OpenAI's shapes: a request, a reply whole or in chunks, and an error."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import Meta
from starlette.responses import Response
from starlette.types import Send

from selfshot.models.requests import Message
from selfshot.solvers.messages import ROLES

Count = Annotated[int, Meta(ge=1, le=2**31)]

# These can be honoured only at the value that does nothing.
_NEUTRAL: dict[str, Any] = {
    **{"frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "best_of": 1, "top_logprobs": 0},
    **{"echo": False, "suffix": "", "store": False, "response_format": {"type": "text"}},
    **{"tools": [], "functions": [], "modalities": ["text"]},
}
# These change no text.
_IDLE = {"user", "metadata", "safety_identifier", "service_tier", "parallel_tool_calls", "prediction"}
_IDLE |= {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> Response:
        """OpenAI's clients obey both headers."""
        is_passing = self.body["error"]["code"] == "rate_limit_exceeded"
        headers = {"retry-after": "1"} if is_passing else {"x-should-retry": "false"}
        return json_response(self.body, self.status, headers if self.status == 429 else {})


class Extra(msgspec.Struct, forbid_unknown_fields=True):
    """A request's `selfshot` field."""

    tests: str | list[str] | None = None
    quota: Count | None = None
    search: bool = True

    @property
    def source(self) -> str:
        return "\n".join(self.tests) if isinstance(self.tests, list) else self.tests or ""


class _Turn(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[dict[str, Any]] | None = None
    tool_calls: Any = None

    @property
    def text(self) -> str | None:
        """None for all that is not plain text."""
        if self.role not in ROLES or self.tool_calls or self.content is None:
            return None
        parts: list[Any] = [self.content] if isinstance(self.content, str) else self.content
        texts = [part if isinstance(part, str) else part.get("text") for part in parts]
        return "\n".join(cast(list[str], texts)) if all(isinstance(text, str) for text in texts) else None


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class Asked(msgspec.Struct, kw_only=True):
    """The parameters that are honoured without an upstream server."""

    model: str | None = None
    messages: list[_Turn] = []
    prompt: str | list[Any] = []
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0
    top_p: Annotated[float, Meta(ge=0, le=1)] = 1.0
    n: Count = 1
    best_of: Count = 1  # only counted against a budget
    seed: int | None = None
    stop: str | list[str] = []
    stream: bool = False
    stream_options: _StreamOptions = msgspec.field(default_factory=_StreamOptions)
    selfshot: Extra = msgspec.field(default_factory=Extra)

    @property
    def limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop))

    @property
    def contexts(self) -> list[str | tuple[Message, ...]]:
        """The chat, or each prompt."""
        if self.messages:
            return [tuple(Message(cast(Any, ROLES.get(m.role)), m.text or "") for m in self.messages)]
        return [self.prompt] if isinstance(self.prompt, str) else self.prompt

    @property
    def turn(self) -> str:
        """The one prompt, or a user's last message, if one answer to it is wanted."""
        if self.n > 1 or len(contexts := self.contexts) > 1:
            return ""
        (context,) = contexts
        return (
            context if isinstance(context, str) else context[-1].content if context[-1].role == "user" else ""
        )

    def stop_in(self, text: str) -> int | None:
        return min((text.index(stop) for stop in self.stops if stop in text), default=None)


def read_request(content: bytes, *, chat: bool) -> tuple[dict[str, Any], Asked]:
    """The body as it came, and what it asks. A null stands for a parameter's default."""
    needed, other = ("messages", "prompt") if chat else ("prompt", "messages")
    try:
        body = msgspec.json.decode(content, type=dict[str, Any])
        asked = msgspec.convert({name: value for name, value in body.items() if value is not None}, Asked)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(400, f"The body is not a valid request ({error}): correct it.") from None
    if not body.get(needed) or body.get(other):
        raise ApiError(400, f"This path takes `{needed}`: give it, and no `{other}`.", param=needed)
    return body, asked


def unsupported(body: Mapping[str, Any], asked: Asked) -> str | None:
    """The first parameter that only an upstream server could honour."""
    for name, value in body.items():
        is_idle = name in _IDLE or (name in ("tool_choice", "function_call") and value in ("none", "auto"))
        is_off = value is None or value == _NEUTRAL.get(name) or (name == "logprobs" and value is False)
        if not (is_idle or is_off or (name in Asked.__struct_fields__ and name not in _NEUTRAL)):
            return name
    if any(turn.text is None for turn in asked.messages):
        return "messages"
    return None if all(isinstance(prompt, str | tuple) for prompt in asked.contexts) else "prompt"


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


@dataclass(frozen=True)
class Account:
    """A reply's `selfshot` object."""

    forward_passes: int
    passed: bool | None = None
    examples: int = 0
    failures: Sequence[Mapping[str, str | None]] = ()
    confidence: float | None = None  # that a program which passed is right


class Reply:
    """A stream's status is sent with its first event, so that an early fault still gets its own."""

    def __init__(self, send: Send, model: str, *, chat: bool) -> None:
        self.is_chat, self.is_over = chat, False
        self._send, self._is_streaming = send, False
        name = f"{'chatcmpl' if chat else 'cmpl'}-{uuid.uuid4().hex}"
        self._head = {"id": name, "created": int(time.time()), "model": model}
        self._texts: dict[int, str] = {}

    async def whole(self, response: Response) -> None:
        if self._is_streaming:  # a keep-alive has gone ahead of an upstream server's refusal
            raise ApiError(502, f"The upstream server sent no stream (HTTP {response.status_code}).")
        self.is_over = True
        await self._start(response.status_code, response.raw_headers)
        await self._send({"type": "http.response.body", "body": response.body})

    async def event(self, data: bytes) -> None:
        """An empty one ends the stream."""
        if self.is_over:
            return
        self.is_over = not data
        if not self._is_streaming:
            self._is_streaming = True
            await self._start(200, [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")])
        await self._send({"type": "http.response.body", "body": data, "more_body": bool(data)})

    async def write(self, asked: Asked, index: int, text: str) -> None:
        role = {} if index in self._texts else {"role": "assistant"}
        self._texts[index] = self._texts.get(index, "") + text
        if asked.stream and (text or role):
            await self._chunk([self._choice(index, "delta", role | {"content": text}, None)])

    async def finish(self, asked: Asked, reasons: Sequence[str], prompt: int, account: Account) -> None:
        """Every token that was written counts as a completion's, as a model's reasoning does."""
        written = account.forward_passes
        usage = {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}
        if not asked.stream:
            said = ({"role": "assistant", "content": self._texts.get(i, "")} for i in range(len(reasons)))
            choices = [self._choice(i, "message", message, reasons[i]) for i, message in enumerate(said)]
            kind = "chat.completion" if self.is_chat else "text_completion"
            fields = {"object": kind, "choices": choices, "usage": usage, "selfshot": account}
            return await self.whole(json_response(self._head | fields))
        for index, reason in enumerate(reasons):
            await self.write(asked, index, "")
            await self._chunk([self._choice(index, "delta", {}, reason)], selfshot=account)
        if asked.stream_options.include_usage:
            await self._chunk([], usage=usage, selfshot=account)
        await self.event(b"data: [DONE]\n\n")
        await self.event(b"")

    async def fail(self, error: ApiError) -> None:
        if not (self._is_streaming or self.is_over):
            return await self.whole(error.response())
        await self.event(b"data: %b\n\n" % msgspec.json.encode(error.body))
        await self.event(b"")

    def _choice(self, index: int, key: str, message: Mapping[str, str], reason: str | None) -> dict[str, Any]:
        said = {key: message} if self.is_chat else {"text": message.get("content", "")}
        return {"index": index, **said, "logprobs": None, "finish_reason": reason}

    async def _chunk(self, choices: list[dict[str, Any]], **fields: object) -> None:
        kind = "chat.completion.chunk" if self.is_chat else "text_completion"
        chunk = self._head | {"object": kind, "choices": choices} | fields
        await self.event(b"data: %b\n\n" % msgspec.json.encode(chunk))

    async def _start(self, status: int, headers: Sequence[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
