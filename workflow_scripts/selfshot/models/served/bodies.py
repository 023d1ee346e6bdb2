"""What is sent to an OpenAI-compatible server for a request, and what is kept of the text that comes back."""

import re
import string
from dataclasses import asdict
from typing import Any

import msgspec

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.models.backend import NO_HPB
from selfshot.models.requests import CLOSING_FENCE, Cost, Decoding, Request
from selfshot.models.served import openings, storage
from selfshot.models.served.listing import Listing
from selfshot.models.settings import ModelSettings

# They only save tokens: `completion` makes the exact cut. OpenAI allows four.
STOP_STRINGS = {"dedent": ["\ndef ", "\nclass ", "\nif ", "\nprint"], "fence": ["\n```"]}
# Of a search's samples, which are often in a code block. llama.cpp and Ollama take any number.
_BODY_STOPS = ["\n```", "\n#", "\ndef ", "\nprint"]
_EVERY_DEDENT = [f"\n{character}" for character in f"{string.ascii_letters}`#@*->"]
_ENDS = {"dedent": re.compile(r"^\S", re.M), "fence": re.compile(r"^```", re.M)}
_REASONING = re.compile(r".*?</think>|\s*<think>.*", re.S)

TEMPLATE_TOKENS = 256  # allowed for what a chat template adds to the prompt

# Left out, these come from the model's generation_config or the server's flags, and other servers refuse
# them. By the kind of server: the values for any decoding, and those for sampling.
_NO_PENALTY = {"presence_penalty": 0.0, "frequency_penalty": 0.0}
_VLLM = ({"repetition_penalty": 1.0, **_NO_PENALTY}, {"top_k": -1, "min_p": 0.0})
# llama-server's own order has the temperature last, where it does not bear on top-p.
_SAMPLERS = ["penalties", "dry", "top_n_sigma", "temperature", "top_k", "typ_p", "top_p", "min_p", "xtc"]
_NEUTRAL: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "vllm": _VLLM,
    "sglang": _VLLM,
    "llamacpp": (
        {"repeat_penalty": 1.0, **_NO_PENALTY, "dry_multiplier": 0.0, "mirostat": 0, "dynatemp_range": 0.0}
        | {"xtc_probability": 0.0, "typical_p": 1.0},  # these two can remove the likeliest token
        {"top_k": 0, "min_p": 0.0, "top_n_sigma": -1.0, "samplers": _SAMPLERS},
    ),
    "ollama": ({"repeat_penalty": 1.0, **_NO_PENALTY}, {"top_k": 0, "min_p": 0.0}),
}
_KEYWORDS = {"model", "messages", "prompt", "max_tokens", "temperature", "top_p", "seed", "stop", "n"}
_RENAMED = ("max_completion_tokens", "max_tokens")  # as an option, it takes each request's own limit
_RESERVED = ("model", "messages", "prompt", "stream", "echo")


def check_options(settings: ModelSettings) -> None:
    options = settings.request_options or {}
    for name in _RESERVED:
        if name in options:
            raise SelfshotError(f"`request_options` cannot change `{name}`: take it out.")
    for name in ("n", "max_tokens", "max_completion_tokens"):
        value = options.get(name)
        if value is not None and not (type(value) is int and value > 0) and (name, value) != _RENAMED:
            raise SelfshotError(f"`{name}` in `request_options` must be a whole number above 0, or null.")
    is_unlimited = options.get("max_tokens", 1) is None and not options.get("max_completion_tokens")
    if is_unlimited and (settings.cost_budget or settings.token_budget):
        raise SelfshotError(
            "No budget can hold while `request_options` leaves a reply's length open: add "
            "`max_completion_tokens: max_tokens` to it."
        )


def neutral_values(kind: str, *, sampling: bool) -> dict[str, Any]:
    always, drawing = _NEUTRAL.get(kind, ({}, {}))
    return always | (drawing if sampling else {})


def sample_count(decoding: Decoding) -> int:
    if decoding.method == "greedy":
        return 1
    if decoding.method == "hpb":
        raise SelfshotError(NO_HPB)
    if decoding.samples is None:
        raise SelfshotError(
            "Sampling to a quota of forward passes needs `server`: set that, or a number of `samples`."
        )
    return decoding.samples


def request_body(model: str, request: Request, first: int = 0, count: int = 1) -> dict[str, Any]:
    """The fields, common to all servers, that ask for `count` samples from the one numbered `first`.

    They are the key of stored replies, so they never change. `sent_body` adapts them.
    """
    decoding = request.decoding
    body: dict[str, Any] = {"model": model}
    if isinstance(request.context, str):
        # Tokenizers join a newline to the indentation after it, so a final one rules out an indented line.
        body["prompt"] = request.context.rstrip("\n")
    else:
        body["messages"] = [asdict(message) for message in request.context]
        if request.opening:
            body["messages"].append({"role": "assistant", "content": openings.last_turn(request)})
    body["max_tokens"] = decoding.max_tokens
    if decoding.method == "greedy":
        body["temperature"] = 0.0
    else:
        seed = int(digest(decoding.seed, request.name, first), 16) % 2**31
        body |= {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": seed}
    if request.stop in STOP_STRINGS:
        body["stop"] = list(STOP_STRINGS[request.stop])
    if count > 1:
        body["n"] = count
    return body


def sent_body(
    settings: ModelSettings,
    request: Request,
    listing: Listing,
    first: int = 0,
    count: int = 1,
    way: openings.Way = "plain",
) -> dict[str, Any]:
    """The exact JSON that goes to the server."""
    body = request_body(listing.name, request, first, count)
    if request.together and request.stop == "dedent":
        body["stop"] = list(_EVERY_DEDENT if listing.kind in ("llamacpp", "ollama") else _BODY_STOPS)
    if way == "opened":
        body |= openings.FIELDS[listing.kind]
    elif "messages" in body:
        body["messages"] = body["messages"][: len(request.context)]
        body.pop("stop", None)  # they would match in the reasoning
        body |= {"stop": [CLOSING_FENCE]} if way == "stopped" else {}
    body |= neutral_values(listing.kind, sampling=request.decoding.method == "sampling")
    if settings.chat_template_kwargs and "messages" in body:
        body["chat_template_kwargs"] = settings.chat_template_kwargs
    options = dict(settings.request_options or {})
    options.pop("n", None)  # it only bounds `count`
    if _RENAMED in options.items():
        options["max_completion_tokens"] = request.decoding.max_tokens
    return _merged(body, options)


def with_options(settings: ModelSettings, body: dict[str, Any]) -> dict[str, Any]:
    """For a search, which itself decides how many tokens a call writes."""
    options = settings.request_options or {}
    return _merged(body, {name: value for name, value in options.items() if name not in ("n", *_RENAMED)})


def _merged(body: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for name, value in options.items():
        old = merged.get(name)
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


def token_limit(body: dict[str, Any]) -> int | None:
    return body.get("max_completion_tokens") or body.get("max_tokens")


def most_cost(body: dict[str, Any], limit: int) -> Cost:
    """The most that a call can cost, if no reply exceeds `limit`. A token is at least one byte."""
    names = "messages", "prompt", "suffix", "tools", "functions", "response_format"
    read = (body[name] for name in names if name in body)
    samples = max(body.get("n") or 1, body.get("best_of") or 1)
    return Cost(sum(len(msgspec.json.encode(part)) for part in read) + TEMPLATE_TOKENS, samples * limit)


def deployed_body(settings: ModelSettings, request: Request) -> dict[str, Any]:
    """The arguments of the `openai` package's `create` that repeat a run's call for one sample.

    The store knows its server. `create` refuses keywords that it does not know.
    """
    body = sent_body(settings, request, storage.as_recorded(settings, storage.noted(settings)))
    extra = {name: body.pop(name) for name in list(body) if name not in _KEYWORDS}
    return body | ({"extra_body": extra} if extra else {})


def completion(request: Request, text: str) -> tuple[str, bool]:
    """Cut a server's text at the request's stop, and say whether that was reached.

    A whole reply is kept whole: no stop string can tell a closing fence from an opening one.
    """
    prompt = request.context if isinstance(request.context, str) else request.opening
    if prompt.endswith("\n"):
        text = text.removeprefix("\n")
    start = int(prompt[-1:] not in ("", "\n"))  # the text continues the prompt's line
    if not prompt and (reasoning := _REASONING.match(text)):
        start = reasoning.end()
    if request.stop in _ENDS and (end := _ENDS[request.stop].search(text, pos=start)):
        return text[: end.start()], True
    return text, False
