"""Which partial programs are worth another forward pass, judged by their text alone."""

import codeop
import math
import re
from itertools import count
from typing import Literal

from selfshot.models.requests import Request
from selfshot.problems.statements import parsing

Fate = Literal["grow", "emit", "leave"]
_Lines = tuple[str, ...]  # those that are not blank

_STRING = r"\"[^\"\n]*\"|'[^'\n]*'"
_PROSE = rf"(?:[^#\"'\n]++|{_STRING})*+#|[ \t]*(?:\"\"\"|'''|>>>)"  # from a line's start
_NO_CODE = re.compile(r"\s*(?:[\"']|pass\s)")  # from the code's start
# Statements that a small model pads a function with. Each is allowed where the context has one of its words.
_PADDING = {r"print\(": "print", "raise ": "raise|error|exception", "assert ": "assertion"}
_LEXEME = re.compile(rf"{_STRING}|\.?\w+|\S")
_BINDING = re.compile(r"^[ \t]*(\w+(?:, *\w+)*) *=(?!=)|\bfor ([\w, ()]+?) in\b")
_WORD, _RETURN = re.compile(r"\w+"), re.compile(r"return\b")
_PARAMETERS = re.compile(r".*\bdef \w+\(([^)]*)", re.S)


class Pruner:
    """Remembers the lines that one search has written. `context` ends where the code begins."""

    def __init__(self, request: Request, context: str) -> None:
        self._is_body = request.stop == "dedent"
        padding = [start for start, words in _PADDING.items() if not re.search(words, context, re.I)]
        banned = [_PROSE, *(rf"[ \t]*{start}" for start in padding if self._is_body)]
        self._banned = re.compile("|".join(banned))
        self._allowed: set[str] = set()  # code, up to its last line, without a banned line
        self._whole: dict[_Lines, bool] = {}
        self._shapes: dict[_Lines, object] = {}
        self._lines: dict[str, tuple[int, list[str], list[str]]] = {}
        signature = _PARAMETERS.match(context)
        self._parameters = set(_WORD.findall(signature[1] if signature else ""))
        self._written: dict[object, str] = {}  # the first code of each shape
        self._emitted: set[object] = set()

    def fate(self, code: str, *, ended: bool) -> Fate:
        above, newline, last = code.rpartition("\n")
        if self._banned.match(last) or _NO_CODE.match(code):
            return "leave"
        if above not in self._allowed:
            if any(map(self._banned.match, above.split("\n"))):
                return "leave"
            self._allowed.add(above)
        if not ended and (last.strip(" \t") or not newline):
            return "grow"
        if not (lines := tuple(filter(str.strip, code.split("\n")))):
            return "leave" if ended else "grow"
        if not (shape := self._shapes.get(lines)):
            self._shapes[lines] = shape = self._shape(lines)
        place = shape, _depth(_margin(last), _margin(lines[0]))
        is_first = code.startswith(self._written.get(place, ""))
        may_end = ended or self._has_returned(lines)
        if not (is_first or may_end):
            return "leave"
        if lines not in self._whole:
            try:
                self._whole[lines] = self._is_whole(lines)
            except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
                return "leave"
        if self._whole[lines] and may_end:
            known = shape in self._emitted
            self._emitted.add(shape)
            return "leave" if known else "emit"
        self._written.setdefault(place, code)
        return "grow" if is_first and not ended else "leave"

    def _is_whole(self, lines: _Lines) -> bool:
        """False if more lines could complete the code. Raises if none can."""
        code = "\n".join(lines) + "\n"
        if self._is_body:
            code = ("async def f():\n" if "await " in code else "def f():\n") + code
        with parsing():
            try:
                return bool(codeop.Compile()(code, "", "exec"))  # `compile_command` would try three times
            except SyntaxError as error:
                if code.endswith("\\\n"):
                    return codeop.compile_command(code, symbol="exec") is not None
                if error.msg == "incomplete input":
                    return False
                raise

    def _has_returned(self, lines: _Lines) -> bool:
        margin = lines[0][: _margin(lines[0])]
        return self._is_body and lines[-1].startswith(margin) and bool(_RETURN.match(lines[-1], len(margin)))

    def _shape(self, lines: _Lines) -> object:
        """The code without its spacing, its kind of quotes and the names of its own variables."""
        split = [self._split(line) for line in lines]
        own = dict.fromkeys([name for _, _, names in split for name in names])
        number, first = dict(zip(own, count())).get, split[0][0]
        return tuple([(_depth(margin, first), *map(number, each, each)) for margin, each, _ in split])

    def _split(self, line: str) -> tuple[int, list[str], list[str]]:
        """Its margin's length, its lexemes, and the variables that it binds."""
        if line not in self._lines:
            targets = _WORD.findall(" ".join(map(" ".join, _BINDING.findall(line))))
            lexemes = [lexeme.replace('"', "'") for lexeme in _LEXEME.findall(line)]
            self._lines[line] = (
                _margin(line),
                lexemes,
                [name for name in targets if name not in self._parameters],
            )
        return self._lines[line]


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _depth(margin: int, first: int) -> int:
    """Rounded up, since a line's last leading space may come with its first word."""
    return math.ceil(margin / (first if first in (2, 3, 4) else 1))
