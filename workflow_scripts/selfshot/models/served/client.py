"""One call to an OpenAI-compatible server, with every failure turned into a sentence."""

import os
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec
import openai

from selfshot.errors import SelfshotError
from selfshot.models.settings import ModelSettings

RETRIES = 6  # about 20 seconds of back-off, or as long as Retry-After says


class RejectedError(SelfshotError):
    """The server would not take this body, and might take another."""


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


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class Client:
    def __init__(self, settings: ModelSettings) -> None:
        self._url, self._key_name = settings.base_url or "", settings.api_key_env
        self._key = os.environ.get(self._key_name, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SelfshotError(f"${self._key_name} holds characters that no API key has: set it again.")
        try:
            parts = urlsplit(self._url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.username:
            raise SelfshotError(
                "`base_url` is not a plain http or https address: write it like http://127.0.0.1:8080/v1, "
                f"and put any key in ${self._key_name}."
            )
        # Without redirects and proxies, the key and the problems go to `base_url` alone.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=False, verify=ssl.create_default_context()
        )
        self._client = openai.OpenAI(
            base_url=self._url, api_key=self._key or "none", max_retries=RETRIES, http_client=transport
        )

    def send(self, body: dict[str, Any], name: str) -> Reply:
        endpoint = self._client.chat.completions if "messages" in body else self._client.completions
        # `from None`: the library's errors carry the request, and so the key.
        try:
            raw = endpoint.with_raw_response.create(**body)
            response = msgspec.json.decode(raw.content, type=_Response)
        except openai.APIStatusError as error:
            raise self._refusal(error, name) from None
        except openai.APIConnectionError:
            raise SelfshotError(
                f"The server at {self._url} does not answer: start it or correct `base_url`, then run the "
                "same command again, which pays for no stored reply twice."
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            response = _Response([])
        if not response.choices:
            raise SelfshotError(
                f"The server at {self._url} answered {name} with no completion: check that `base_url` is an "
                "OpenAI-compatible address (most end in /v1), then run the same command again."
            )
        choices = tuple(
            Choice((c.message.content if c.message else c.text) or "", c.finish_reason == "length")
            for c in response.choices
        )
        usage = response.usage or _Usage()
        written = usage.completion_tokens or 0
        if raw.headers.get("server") == "llama.cpp":  # it counts the first choice alone
            longest = body["max_tokens"]
            per_character = written / len(choices[0].text) if choices[0].text else 1
            written += sum(
                longest if c.truncated else min(longest, round(per_character * len(c.text)))
                for c in choices[1:]
            )
        return Reply(choices, usage.prompt_tokens or 0, written)

    def _refusal(self, error: openai.APIStatusError, name: str) -> SelfshotError:
        status = error.status_code
        said = str(
            error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or ""
        )
        if self._key:
            said = said.replace(self._key, "[key]")
        if status in (401, 403):
            said, remedy = "", f"put a valid key in ${self._key_name}"  # servers quote parts of the key
        elif status == 404 or status < 400:
            remedy = "check `model` and `base_url` (redirects are not followed)"
        elif status == 429:
            remedy = "lower `concurrency` or wait, then run the same command again"
        elif status >= 500:
            remedy = "run the same command again once it has recovered"
        else:
            remedy = "change the setting that it names, or shorten the prompt"
        detail = " ".join([f"HTTP {status}", *said.split()])[:300]
        kind = RejectedError if status in (400, 422, 500) else SelfshotError
        return kind(f"The server at {self._url} refused {name} ({detail}): {remedy}.")
