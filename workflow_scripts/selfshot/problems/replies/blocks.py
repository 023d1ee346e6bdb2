"""The code in a reply. All text between fences is searched, so a fence that lacks its pair hides nothing."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

from selfshot.problems.lexing import OPAQUE, bare, line_starts
from selfshot.problems.replies.definitions import falls_off
from selfshot.problems.statements import FUNCTIONS, Statement, joined, split

_FENCE = r"(?P<fence>`{3,}+|^[ \t]*+~{3,}+)"
_FENCE_OUTSIDE_STRINGS = re.compile(f"{OPAQUE}|{_FENCE}", re.M)
_ANY_FENCE = re.compile(_FENCE, re.M)
_PYTHON = r"(?i:i?py(?:thon)?(?:\d[\d.]*)?)\b"
# After a fence: a language with any attributes, or Python's name with code on the same line.
_INFO = re.compile(
    rf"[ \t]*+(?:[{{.]*(?P<language>[\w+#-]++)(?:[:}}].*|[ \t]+[\w-]+=\".*|[ \t]*)$|(?P<inline>{_PYTHON}) +)",
    re.M,
)
_DEFINITION = re.compile(r"(?:async def|def) \w+ *\(|class \w+ *[:(]|@\w")
_CODE = re.compile(
    r"(?:def|class|if|elif|else|for|while|try|with|return|import|from|print)\b|[\w.\[\], ]++(?:\(|[-+*/]?=)"
)
_DRESSING = re.compile(
    rf"{OPAQUE}|(?P<tag></?(?i:answer|solution)>)|(?P<space>[\xa0\u2000-\u200a\u202f\u3000])"
)
_INLINE_DEFINITION = re.compile(r"(?<!`)`((?:async )?def [^`\n]++)`")
_MOST_FALSE_STRINGS = 8  # each costs a second look at the text, so there must be a limit


class Place(IntEnum):
    """Where code was found. The higher, the likelier that it is meant."""

    OTHER_LANGUAGE = 0
    PROSE = 1
    FENCED = 2


@dataclass(frozen=True, eq=False)
class Block:
    statements: list[Statement]
    place: Place
    cut: Statement | None = None  # its last statement, if the reply may have been cut off within that

    @cached_property
    def lines(self) -> frozenset[str]:
        return lines_of(joined(self.statements))


def lines_of(code: str) -> frozenset[str]:
    """For telling whether one piece of code quotes another."""
    return frozenset(line.partition("#")[0].strip() for line in code.split("\n")) - {"", "..."}


def find_blocks(text: str) -> list[Block]:
    text = _DRESSING.sub(lambda found: "\n" if found["tag"] else " " if found["space"] else found[0], text)
    blocks = []
    start, place, margin, false_strings = 0, Place.PROSE, "", 0
    while True:
        fence, hidden = _next_fence(text, start, strings=false_strings < _MOST_FALSE_STRINGS)
        code = _statements(text[start : fence.start() if fence else None], margin, place)
        if hidden and not any(hidden[0].strip() in s.text and not s.broken for s in code):
            fence, false_strings = hidden, false_strings + 1  # a stray quote began no real string
            code = _statements(text[start : fence.start()], margin, place)
        if code:
            is_cut = not fence and place is Place.FENCED and _may_go_on(code[-1], text)
            blocks.append(Block(code, place, code[-1] if is_cut else None))
        if not fence:
            return blocks
        line = text[start : fence.end()].rpartition("\n")[2]
        margin = line[: len(line) - len(line.lstrip(" \t>"))]
        start = fence.end()
        if info := _INFO.match(text, start):
            python = info["inline"] or re.fullmatch(_PYTHON, info["language"])
            start, place = info.end(), Place.FENCED if python else Place.OTHER_LANGUAGE
        elif place is Place.PROSE:
            place = Place.FENCED
        else:
            place, margin = Place.PROSE, ""


def cut_in(blocks: list[Block]) -> Statement | None:
    return blocks[-1].cut if blocks else None


def inline_blocks(text: str) -> list[Block]:
    """Definitions of one line, in backticks within a sentence."""
    return [block for code in _INLINE_DEFINITION.findall(text) for block in find_blocks(code)]


def _may_go_on(last: Statement, text: str) -> bool:
    """Only a function shows that it is whole: it cannot fall off its end, and its last line is over."""
    line = last.text.rstrip().rpartition("\n")[2].strip()
    return not isinstance(last.node, FUNCTIONS) or falls_off(last.node) or text.rstrip(" ").endswith(line)


def _next_fence(text: str, start: int, *, strings: bool) -> tuple[re.Match[str] | None, re.Match[str] | None]:
    """Return the next fence, and the first before it that lies in a triple-quoted string."""
    if not strings:
        return _ANY_FENCE.search(text, start), None
    hidden = None
    for lexeme in _FENCE_OUTSIDE_STRINGS.finditer(text, start):
        if lexeme["fence"]:
            return lexeme, hidden
        if lexeme["long"] and not hidden:
            hidden = _ANY_FENCE.search(text, *lexeme.span())
    return None, hidden


def _statements(text: str, margin: str, place: Place) -> list[Statement]:
    lines = text.removeprefix("\n").split("\n")
    if all(line.startswith(margin) or line.strip() == margin.strip() or not line.strip() for line in lines):
        lines = [line[len(margin) :] for line in lines]  # the block is part of a list or a quotation
    found = list(_without_prose("\n".join(lines).rstrip() + "\n", depth=0))
    if place is Place.FENCED:
        return found
    # Around unfenced code, what does not parse is a sentence.
    sure = [i for i, s in enumerate(found) if not s.broken or _DEFINITION.match(_head(s))]
    return found[sure[0] : sure[-1] + 1] if sure else []


def _without_prose(text: str, depth: int) -> Iterator[Statement]:
    for statement in split(text):
        if not statement.broken:
            if not _is_idle(statement):
                yield statement
        elif restored := _restored(statement):
            yield from restored
        elif _is_code(_head(statement)):
            yield statement
        elif depth < 3 and (indented := line_starts(statement.text)[1:]):  # code under a sentence
            yield from _without_prose(statement.text[indented[0][0] :], depth + 1)


def _restored(statement: Statement) -> list[Statement]:
    """Servers strip a reply, which takes the indentation off the first line of a body or a method."""
    first, *others = line_starts(statement.text)
    if not others:
        return []
    for margin in sorted({margin for _, margin in others}, key=len)[:2]:  # the least may be a sibling's
        found = split(statement.text[: first[0]] + margin + statement.text[first[0] :])
        inner = any(s.returns for s in found) or all(isinstance(s.node, FUNCTIONS) for s in found)
        if inner and not any(s.broken for s in found):
            return [s for s in found if not _is_idle(s)]
    return []


def _head(statement: Statement) -> str:
    return bare(statement.text).strip().partition("\n")[0].rstrip()


def _is_code(line: str) -> bool:
    """Tell Python with a mistake in it from a sentence."""
    if _DEFINITION.match(line):
        return True
    plain = [w.isalpha() and not keyword.iskeyword(w) and w != "print" for w in line.rstrip(":").split()]
    sentence = line.endswith(".") or "`" in line or any(map(all, pairwise(plain)))
    return bool(_CODE.match(line)) and not sentence


def _is_idle(statement: Statement) -> bool:
    """Prose and shown output that happen to parse, such as `Time: O(n)` or `[1, 2]`."""
    match statement.node:
        case ast.Expr(ast.Constant(value)):
            return value is not ... and not isinstance(value, str)
        case ast.Expr(ast.Call(ast.Name(name))) if name == "O" or name.istitle():
            return name == "O" or _head(statement).startswith(f"{name} (")
        case ast.Expr():
            effects = ast.Call | ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom
            return not any(isinstance(node, effects) for node in statement.run_at_once)
        case ast.AnnAssign(ast.Name(name), annotation, value):
            variable = isinstance(annotation, ast.Name) and not hasattr(builtins, annotation.id)
            return value is None or (name.istitle() and variable and ast.unparse(annotation).islower())
    return False
