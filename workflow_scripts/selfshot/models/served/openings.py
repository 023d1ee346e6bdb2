"""Begin the reply to a chat for the model or, where the server cannot, end it with its code block."""

import re
from dataclasses import replace
from typing import Any, Literal

from selfshot.models.requests import Request
from selfshot.models.served.responses import Reply

# How a request with an `opening` is sent. A server that will not take one way is sent the next.
#   opened   the opening is the assistant's last turn, which the model continues
#   stopped  without the opening; the model stops at the fence that closes its code block
#   plain    as any chat
Way = Literal["opened", "stopped", "plain"]

_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
# What makes each kind of server continue a last turn. Most hosted ones would begin another.
FIELDS: dict[str, dict[str, Any]] = {"vllm": _CONTINUE, "sglang": _CONTINUE, "llamacpp": {}, "ollama": {}}
_GOES_ON = {"dedent": r"[ \t]*(#.*)?\n\s*^[ \t]+\S", "fence": r"[ \t]*\n"}  # by the request's stop


def ways(kind: str, refused: set[Way]) -> list[Way]:
    """To try in turn."""
    known: list[Way] = ["opened", "stopped"] if kind in FIELDS else ["stopped"]
    return [*(way for way in known if way not in refused), "plain"]


def last_turn(request: Request) -> str:
    """Without its final newline, which templates trim, and tokenizers join to the indentation after it."""
    return request.opening.rstrip("\n")


def continued(request: Request, reply: Reply) -> Reply:
    """What follows the opening, which llama.cpp repeats."""
    choices = tuple(replace(one, text=one.text.removeprefix(last_turn(request))) for one in reply.choices)
    return replace(reply, choices=choices, opened=True)


def goes_on(request: Request, reply: Reply) -> bool | None:
    """False if the model began a turn of its own, and None if it wrote nothing to tell by."""
    texts = [one.text for one in reply.choices if one.text.strip()]
    return any(re.match(_GOES_ON.get(request.stop, ""), text, re.M) for text in texts) if texts else None
