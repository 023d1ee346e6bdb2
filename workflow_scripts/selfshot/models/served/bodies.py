"""What is sent to an OpenAI-compatible server for a request, and what is kept of the text that comes back."""

import re
from dataclasses import asdict
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.models.requests import Decoding, Request

# They only save tokens: `completion` makes the exact cut. OpenAI allows four.
_STOP_STRINGS = {"dedent": ["\ndef ", "\nclass ", "\nif ", "\nprint"], "fence": ["\n```"]}
_ENDS = {"dedent": re.compile(r"^\S", re.M), "fence": re.compile(r"^```", re.M)}


def sample_count(decoding: Decoding) -> int:
    if decoding.method == "greedy":
        return 1
    if decoding.method == "hpb":
        raise SelfshotError(
            "HPB needs the probabilities at every node, which a server does not give: "
            "choose sampling or greedy decoding, or remove `base_url` to run the model locally."
        )
    if decoding.samples is None:
        raise SelfshotError("A server cannot sample to a quota of forward passes: set a number of `samples`.")
    return decoding.samples


def request_body(model: str, request: Request, first: int = 0, count: int = 1) -> dict[str, Any]:
    """Return the exact JSON body that asks for `count` samples, from the one numbered `first`.

    Pass it to `chat.completions.create` if it has `messages`, else to `completions.create`.
    """
    decoding = request.decoding
    body: dict[str, Any] = {"model": model}
    if isinstance(request.context, str):
        # Tokenizers join a newline to the indentation after it, so a final one rules out an indented line.
        body["prompt"] = request.context.rstrip("\n")
    else:
        body["messages"] = [asdict(message) for message in request.context]
    body["max_tokens"] = decoding.max_tokens
    if decoding.method == "greedy":
        body["temperature"] = 0.0
    else:
        seed = int(digest(decoding.seed, request.name, first), 16) % 2**31
        body |= {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": seed}
    if request.stop in _STOP_STRINGS:
        body["stop"] = list(_STOP_STRINGS[request.stop])
    if count > 1:
        body["n"] = count
    return body


def completion(request: Request, text: str) -> tuple[str, bool]:
    """Cut a server's text at the request's stop, and say whether that was reached.

    A whole reply is kept whole: no stop string can tell a closing fence from an opening one.
    """
    prompt = request.context if isinstance(request.context, str) else ""
    if prompt.endswith("\n"):
        text = text.removeprefix("\n")
    mid_line = prompt[-1:] not in ("", "\n")
    if request.stop in _ENDS and (end := _ENDS[request.stop].search(text, pos=mid_line)):
        return text[: end.start()], True
    return text, False
