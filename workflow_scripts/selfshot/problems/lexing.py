"""The lines of text that may be Python, or broken Python, or prose. All of it takes linear time."""

import re
from collections.abc import Iterator
from itertools import pairwise

_LONG = "|".join(rf"{quote * 3}(?:\\.|[^\\])*?{quote * 3}" for quote in "\"'")
_SHORT = "|".join(rf"{quote}(?:\\.|[^\\{quote}\n])*+{quote}" for quote in "\"'")
OPAQUE = rf"(?s:(?P<long>{_LONG})|{_SHORT}|#[^\n]*|\\.)"  # strings, comments and escapes

_LEXEME = re.compile(rf"{OPAQUE}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|\n(?P<margin>[ \t]*+)(?=[^\s#])")
_NEVER_IN_BRACKETS = re.compile(r"(?:def|class|import) ")
_CLAUSE = re.compile(r"(?:else|finally) *:|(?:elif|except)\b.*[:(\\]")


def line_starts(code: str) -> list[tuple[int, str]]:
    """The offset and indentation of each line that is not blank, a comment or a continuation."""
    starts: list[tuple[int, str]] = []
    brackets: list[int] = []  # how many lines had started when each opened
    text = "\n" + code
    for lexeme in _LEXEME.finditer(text):
        if lexeme.lastgroup == "open":
            brackets.append(len(starts))
        elif lexeme.lastgroup == "close" and brackets:
            del starts[brackets.pop() :]
        elif lexeme.lastgroup == "margin":
            if _NEVER_IN_BRACKETS.match(text, lexeme.end()):
                brackets.clear()
            starts.append((lexeme.start(), lexeme["margin"]))
    return starts


def chunks(code: str) -> Iterator[tuple[str, str]]:
    """Cut where the outermost statements start. Yield each one's indentation, and its text flush left.

    The comments and blank lines before a statement go with it.
    """
    cuts: list[tuple[int, str]] = []
    decorated = False
    for offset, margin in line_starts(code):
        if not cuts or len(margin) <= len(cuts[-1][1]):
            if not cuts or not (decorated or _CLAUSE.match(code, offset + len(margin))):
                cuts.append((_lead_in(code, offset, margin) if cuts else 0, margin))
            decorated = code[offset + len(margin)] == "@"
    for (start, margin), (end, _) in pairwise([*cuts, (len(code), "")]):
        yield margin, reindented(code[start:end], margin, "")


def _lead_in(code: str, offset: int, margin: str) -> int:
    while offset:
        start = code.rfind("\n", 0, offset - 1) + 1
        line = code[start:offset]
        if line.strip() and (not line.startswith(margin + "#") or '"""' in line or "'''" in line):
            break
        offset = start
    return offset


def reindented(code: str, old: str, new: str) -> str:
    """Replace the start of each line, except within strings."""
    if old == new:
        return code
    pattern = rf"{OPAQUE}|(?P<line>\n{old}(?=.))"
    return re.sub(pattern, lambda found: "\n" + new if found["line"] else found[0], "\n" + code)[1:]


def bare(code: str) -> str:
    """Without comments, and with every string emptied."""
    return re.sub(OPAQUE, lambda found: "" if found[0][0] in "#\\" else "''", code)
