"""Part a thinking model's reasoning from its answer."""

import itertools
import re

from selfshot.problems.replies.blocks import find_blocks

TAG = re.compile(r"<(/?)(?:seed:)?(?:think|thinking|thought|reasoning)>|\[(/?)(?-i:THINK)\]", re.I)
_LAST_TAG = re.compile(rf"(?:{TAG.pattern})\s*\Z", re.I)
_IN_SENTENCE = re.compile(r"[a-z] \0(?:[.,]| (?!def |class |import |from )[a-z])|(['\"`])\0\1(?!``)")
_ENDS_COMMENT = re.compile(r"#[^\n\"'#]*[^\s\"']<\d+>$", re.M)


def without_reasoning(reply: str) -> str:
    """Reasoning that was cut off leaves nothing."""
    return _parts(reply)[1]


def plan_in(reply: str) -> str:
    """The answer's words before any code or, if it has none, the reasoning."""
    reasoning, answer = _parts(reply)
    return re.split("^```", answer, maxsplit=1, flags=re.M)[0].strip() or reasoning.strip()


def think_block(reasoning: str) -> str:
    """A reply with no answer. A tag within the reasoning would let its drafts out."""
    return f"<think>\n{TAG.sub(' ', reasoning)}\n</think>"


def answer_start(reply: str) -> int | None:
    """The offset after the last reasoning, or None while that goes on."""
    tags = _tags(reply)
    return 0 if not tags else tags[-1].end() if _closes(tags[-1]) else None


def opened_by(prompt: str) -> str:
    """The tag, and the space after it, with which a chat template starts the model's reasoning."""
    tag = _LAST_TAG.search(prompt[-100:])
    return tag[0] if tag and not _closes(tag) else ""


def _parts(reply: str) -> tuple[str, str]:
    text = re.sub(r"\r\n?", "\n", reply).removeprefix("\ufeff")
    reasoning: list[str] = []
    answer: list[str] = []
    start, end, thinking = 0, len(text.rstrip()), False
    for tag in _tags(text):
        (reasoning if thinking else answer).append(text[start : tag.start()])
        # A closing tag alone was opened by the template, unless it merely trails the answer.
        if _closes(tag) and not thinking and (not reasoning or tag.end() < end):
            reasoning += answer
            answer = []
        start, thinking = tag.end(), not _closes(tag)
    (reasoning if thinking else answer).append(text[start:])
    return "\n".join(reasoning), "\n".join(filter(None, answer))


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag[1] or tag[2])


def _tags(text: str) -> list[re.Match[str]]:
    """Leave out those that a sentence or the code only mentions."""
    tags = dict(enumerate(TAG.finditer(text)))
    for number, tag in list(tags.items()):
        before, after = text[max(tag.start() - 20, 0) : tag.start()], text[tag.end() : tag.end() + 10]
        starts_line = not before.rpartition("\n")[2].strip("\ufeff \t")
        if _IN_SENTENCE.search(f"{before}\0{after}") or not (starts_line or _closes(tag)):
            del tags[number]
    if any(text[: tag.start()].strip() for tag in itertools.islice(tags.values(), 2)):
        numbers = itertools.count()
        numbered = TAG.sub(lambda _: f"<{next(numbers)}>", re.sub(r"<(?=\d)", "<<", text))
        code = "".join(s.text for block in find_blocks(numbered) for s in block.statements if not s.broken)
        for mentioned in re.findall(r"(?<!<)<(\d{1,9})>", _ENDS_COMMENT.sub("", code)):
            tags.pop(int(mentioned), None)
    return list(tags.values())
