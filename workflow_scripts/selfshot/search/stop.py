"""Where a completion ends. The rules read bytes, since a token may hold part of a character."""

import re

from selfshot.models.requests import Stop
from selfshot.problems import Task
from selfshot.problems.extraction import holds_program
from selfshot.problems.replies.reasoning import answer_start

_BOUNDARY = {"dedent": re.compile(rb"\n(?=\S)"), "fence": re.compile(rb"\n(?=```)")}
_BLOCK = re.compile(rb"^[ \t]*(`{3,})[^`\n]*\n.*?^[ \t]*\1", re.MULTILINE | re.DOTALL)
_FENCE_LINE = re.compile(rb"^[ \t]*`{3,}", re.MULTILINE)


def end_of(
    completion: bytes, stop: Stop, *, starts_line: bool, task: Task | None = None, seen: int = 0
) -> int | None:
    """Return the length to cut the completion to, or None if it goes on, as its first `seen` bytes did."""
    if stop == "dedent":
        return _boundary(completion, stop, starts_line=starts_line)
    if stop == "none" or b"`" not in completion[seen:] or b"```" not in completion[max(seen - 2, 0) :]:
        return None
    text = completion.decode(errors="surrogateescape")
    if (offset := answer_start(text)) is None:
        return None
    start = len(text[:offset].encode(errors="surrogateescape"))
    answer = completion[start:]
    if stop == "fence":
        end = _boundary(answer, stop, starts_line=starts_line or start > 0)
    elif task is None:
        end = block.end() if (block := _BLOCK.search(answer)) else None
    else:
        ends = (fence.end() for fence in _FENCE_LINE.finditer(answer) if start + fence.end() > seen)
        end = next((e for e in ends if holds_program(answer[:e].decode(errors="replace"), task)), None)
    return None if end is None else start + end


def _boundary(completion: bytes, stop: Stop, *, starts_line: bool) -> int | None:
    match = _BOUNDARY[stop].search((b"\n" if starts_line else b" ") + completion)
    return match.start() if match else None
