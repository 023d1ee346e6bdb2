"""What a server's JSON says: completions, their cost, or an error."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec

from selfshot.models.requests import Cost
from selfshot.problems.replies.reasoning import think_block

_CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_REASONING_PARTS = {"thinking", "reasoning"}
_FILTERED = ("content_filter", "refusal", "safety", "recitation")  # Gemini appends its reason
_FAILED = {"error", "abort", "insufficient_system_resource"}


@dataclass(frozen=True)
class Choice:
    text: str
    truncated: bool


@dataclass(frozen=True)
class Reply:
    """The answer to one call, as it is stored. Counts are 0 if the server gave none."""

    choices: tuple[Choice, ...]
    prompt_tokens: int
    completion_tokens: int
    screened: bool = False  # known to hold no error, which version 0.1 stored as an empty text
    cache_read: int = 0
    cache_write: int = 0
    filtered: int = 0  # choices that the server's content filter took, which are not among `choices`
    provider: str = ""  # that a router such as OpenRouter chose
    opened: bool = False  # the choices go on from the request's `opening`
    reasoned: bool | None = None  # apart from its answer; None where that was not noted

    @property
    def cost(self) -> Cost:
        return Cost(self.prompt_tokens, self.completion_tokens, self.cache_read, self.cache_write)

    def charged(self, unused: "Reply") -> "Reply":
        """With the tokens of a reply that it replaces."""
        counts = "prompt_tokens", "completion_tokens", "cache_read", "cache_write"
        return replace(self, **{name: getattr(self, name) + getattr(unused, name) for name in counts})

    def sound(self, *, chat: bool) -> "Reply":
        """Without what looks like a stored error. Continuing a text, a model may really stop at once."""
        if self.screened or (self.completion_tokens and not chat):
            return self
        return replace(self, choices=tuple(one for one in self.choices if one.text or one.truncated))


class _Part(msgspec.Struct):
    type: str = "text"
    text: Any = None
    thinking: Any = None


class _Message(msgspec.Struct):
    content: str | list[_Part | str] | None = None
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    error: Any = None

    @property
    def fault(self) -> Any:
        if self.error or (self.finish_reason or "").lower() in _FAILED:
            return self.error or f"it finished with {self.finish_reason}"
        return None

    @property
    def is_filtered(self) -> bool:
        return (self.finish_reason or "").lower().startswith(_FILTERED)

    @property
    def answer(self) -> str:
        """Reasoning, whether in a part or in a field of its own, is not the answer."""
        content = (self.message.content if self.message else self.text) or ""
        if isinstance(content, list):
            parts = [_Part(text=part) if isinstance(part, str) else part for part in content]
            content = "".join(str(part.text or "") for part in parts if part.type in ("text", "output_text"))
        return _well_formed(content)

    @property
    def reasoning(self) -> str:
        if not self.message:
            return ""
        parts = self.message.content if isinstance(self.message.content, list) else []
        apart = [p.thinking or p.text for p in parts if isinstance(p, _Part) and p.type in _REASONING_PARTS]
        return _words(self.message.reasoning_content or self.message.reasoning or apart).strip()

    @property
    def kept(self) -> str:
        """The answer or, where there is none, the reasoning, which can still serve as a thought."""
        if self.answer.strip() or not self.reasoning:
            return self.answer
        return think_block(_well_formed(self.reasoning))


_Count = Annotated[int, msgspec.Meta(ge=0)] | None


class _Usage(msgspec.Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None


def document(content: bytes) -> Any:
    """The JSON, or else the text. A reply may be cut within a character, which msgspec refuses."""
    text = content.decode(errors="replace")
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return text


def read_events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """The documents in a stream of server-sent events. Lines are split as bytes: a token may be U+2028."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for field, _, value in (line.partition(b":") for line in lines):
            if field == b"error":
                yield {"error": document(value)}
            elif field == b"data" and value.strip() != b"[DONE]":
                yield document(value)


def is_error(answer: Any) -> bool:
    return isinstance(answer, dict) and bool(answer.get("error") or answer.get("object") == "error")


def error_status(error: Any) -> int:
    """Of an error inside a 200."""
    code = str(error_field(error, "code"))
    return int(code) if code.isdecimal() and 400 <= int(code) < 600 else 200


def _usage(answer: Any) -> Reply:
    """A reply that holds only the counts. Counts that cannot be true are none."""
    given = field_of(answer, dict, "usage")
    usage = _read(given, _Usage) or _Usage()
    prompt, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
    if prompt and usage.total_tokens:  # some servers count reasoning only there
        written = max(written, usage.total_tokens - prompt)

    def cached(detail: str, *others: str) -> int:
        """By OpenAI's name, or else Anthropic's or DeepSeek's."""
        paths = [("prompt_tokens_details", detail), *((name,) for name in others)]
        return max(0, *(field_of(given, int, *path) or 0 for path in paths))

    write = min(prompt, cached("cache_write_tokens", "cache_creation_input_tokens"))
    read = min(prompt - write, cached("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens"))
    return Reply((), prompt, written, screened=True, cache_read=read, cache_write=write)


def cached_in(event: Any) -> int:
    """The prompt tokens that llama.cpp's or SGLang's own path says it read from its cache."""
    return (
        field_of(event, int, "timings", "cache_n") or field_of(event, int, "meta_info", "cached_tokens") or 0
    )


def read_reply(answer: Any, limit: int | None, *, counts_first_only: bool) -> tuple[Reply, Any]:
    """Return the choices that did not fail, and any error that came with them."""
    written = (counts := _usage(answer)).completion_tokens
    if is_error(answer):
        return counts, answer
    given: list[_Choice] = _read(field_of(answer, list, "choices"), list[_Choice]) or []
    # Some servers say "stop" although the reasoning took every token.
    used_up = limit is not None and written >= limit * len(given)
    choices = tuple(
        Choice(one.kept, (one.finish_reason or "").lower() in _CUT_OFF or (used_up and not one.answer))
        for one in given
        if not (one.fault or one.is_filtered) and one != _Choice()
    )
    if counts_first_only and choices:
        per_character = written / len(choices[0].text) if choices[0].text else 1
        for choice in choices[1:]:
            estimate = round(per_character * len(choice.text))
            written += estimate if limit is None else limit if choice.truncated else min(limit, estimate)
    filtered, provider = sum(one.is_filtered for one in given), field_of(answer, str, "provider") or ""
    reply = replace(counts, choices=choices, completion_tokens=written, filtered=filtered, provider=provider)
    unseen = field_of(answer, int, "usage", "completion_tokens_details", "reasoning_tokens")
    reply = replace(reply, reasoned=bool(unseen) or any(one.reasoning for one in given))
    return reply, next((one.fault for one in given if one.fault), None)


def field_of(value: Any, kind: Any, *path: str | int) -> Any:
    """What lies at the path in a server's JSON, if it is of that kind, or else None."""
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return (_well_formed(value) if isinstance(value, str) else value) if isinstance(value, kind) else None


def error_text(error: Any) -> str:
    """The words of an error, however it is nested."""
    match error:
        case {"loc": list(place), "msg": message}:  # pydantic's, which also repeats the input
            return error_text(f"{'.'.join(map(str, place))}: {message}")
        case dict():
            inner = next((error[name] for name in ("error", "message", "detail") if error.get(name)), None)
            return error_text(inner or str(error))
        case list():
            return "; ".join(map(error_text, error))
    return _well_formed(str(error or ""))


def error_field(error: Any, name: str) -> Any:
    """An error's `code` or `param`."""
    match error:
        case {"error": dict(inner)} | [inner, *_]:
            return error_field(inner, name)
        case dict():
            return error.get(name)
    return None


def _words(value: Any) -> str:
    match value:
        case list():
            return "".join(map(_words, value))
        case {"text": text}:
            return _words(text)
    return value if isinstance(value, str) else ""


def _read(value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return None


def _well_formed(text: str) -> str:
    """Half a surrogate pair can be neither stored nor printed."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
