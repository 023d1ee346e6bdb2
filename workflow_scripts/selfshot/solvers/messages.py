"""A chat prompt as a user writes it: a list of messages, or its system message, template and shots."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from selfshot.errors import SelfshotError
from selfshot.models.requests import Message
from selfshot.solvers.prompts import PLACEHOLDER, Style, Template, free_placeholder

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
PARTS = {"system", "template", "shots"}
PLACE = re.compile(r"\{\{ *problem *\}\}|\$?\{problem\}")  # as Jinja, string.Template and format write it


def chat_template(given: object, source: str, style: Style) -> Template:
    """Messages that end before a question get the style's."""
    try:
        chat = _messages(given, style)
        asked = max((i for i, message in enumerate(chat) if message.role == "user"), default=None)
        if asked is None or not PLACE.search(chat[asked].content):
            if chat[-1].role == "user":
                raise ValueError(f"its last message has no {PLACEHOLDER} to stand for the problem")
            chat, asked = [*chat, Message("user", style.chat_instruction)], len(chat)
    except ValueError as error:
        raise SelfshotError(
            f"{source} is not a prompt ({error}): give a list of messages, each with a `role` and its "
            f"`content`, and {PLACEHOLDER} in the last user's."
        ) from error
    placeholder = free_placeholder([message.content for i, message in enumerate(chat) if i != asked])
    chat[asked] = replace(chat[asked], content=PLACE.sub(placeholder, chat[asked].content))
    return Template(tuple(chat), placeholder)


def _messages(given: object, style: Style) -> list[Message]:
    fields = _lowered(given)
    if fields and fields.keys() <= PARTS:
        return _assembled(fields, style)
    listed = fields.get("messages") if fields else given
    if not isinstance(listed, list | tuple) or not listed:
        raise ValueError("it lists no messages")
    return [_message(each, number) for number, each in enumerate(listed, 1)]


def _assembled(parts: dict[str, Any], style: Style) -> list[Message]:
    question = _text(parts.get("template") or style.chat_instruction, "`template`")
    chat = [Message("system", _text(parts["system"], "`system`"))] if parts.get("system") else []
    shots = parts.get("shots") or []
    for shot in map(_lowered, shots if isinstance(shots, list) else [shots]):
        if shot.keys() != {"problem", "solution"}:
            raise ValueError("each of its `shots` needs a `problem` and a `solution`")
        problem, solution = (_text(shot[name], f"a shot's `{name}`") for name in ("problem", "solution"))
        chat += [Message("user", problem.join(PLACE.split(question))), Message("assistant", solution)]
    return [*chat, Message("user", question)]


def _message(given: object, number: int) -> Message:
    fields = _lowered(given)
    if len(fields) == 1 and fields.keys() <= ROLES.keys():
        fields = dict(zip(("role", "content"), *fields.items(), strict=True))
    if fields.keys() != {"role", "content"}:
        raise ValueError(f"message {number} has {', '.join(f'`{key}`' for key in fields) or 'no fields'}")
    if (role := ROLES.get(str(fields["role"]).strip().lower())) is None:
        raise ValueError(f"the role of message {number} is not system, user or assistant")
    return Message(cast(Any, role), _text(fields["content"], f"the content of message {number}"))


def _text(content: object, name: str) -> str:
    if isinstance(content, Mapping) and list(content) == ["problem"]:  # YAML's reading of a bare {problem}
        return PLACEHOLDER
    if isinstance(content, list) and all(_lowered(part).get("type") == "text" for part in content):
        return "\n".join(_text(_lowered(part).get("text"), name) for part in content)
    if not isinstance(content, str):
        raise ValueError(f"{name} is not text")
    return content


def _lowered(given: object) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in given.items()} if isinstance(given, Mapping) else {}
