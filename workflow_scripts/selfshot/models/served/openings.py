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
NEXT: dict[Way, Way] = {"opened": "stopped", "stopped": "plain"}

_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
# What makes each kind of server continue a last turn. Most hosted ones would begin another.
FIELDS: dict[str, dict[str, Any]] = {"vllm": _CONTINUE, "sglang": _CONTINUE, "llamacpp": {}, "ollama": {}}
_REFUSALS = {"opened": r"prefill|final.message|assistant|\bstop", "stopped": r"\bstop"}


def first_way(kind: str, refused: set[Way]) -> Way:
    way: Way = "opened" if kind in FIELDS else "stopped"
    while way in refused:
        way = NEXT[way]
    return way


def is_refusal(way: Way, said: str) -> bool:
    return way in _REFUSALS and bool(re.search(_REFUSALS[way], said, re.I))


def last_turn(request: Request) -> str:
    """Without its final newline, which templates trim, and tokenizers join to the indentation after it."""
    return request.opening.rstrip("\n")


def continued(request: Request, reply: Reply) -> Reply | None:
    """What follows the opening, which llama.cpp repeats. None if the model began a turn of its own."""
    choices = tuple(replace(one, text=one.text.removeprefix(last_turn(request))) for one in reply.choices)
    if any(one.text[:1].isspace() for one in choices) or not choices:
        return replace(reply, choices=choices, opened=True)
    return None
