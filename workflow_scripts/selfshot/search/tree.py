"""The tree of a context's continuations: healing, indentation fill, and what makes a node terminal."""

import re
from collections.abc import Sequence

import msgspec

from selfshot.errors import SelfshotError
from selfshot.models.local.queries import Prefix
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Request, Sample
from selfshot.problems.replies.reasoning import opened_by
from selfshot.search.stop import end_of

MAX_CHARACTERS_PER_TOKEN = 200  # far above any real text: a longer context is refused before it is encoded
NEWLINE = ord("\n")
_BLOCK_INDENT = re.compile(r"^\S.*\n(?:[ \t]*\n)*([ \t]+)\S", re.MULTILINE)
_HEADER = re.compile(rb"(?:<\|end\|>)?(?:<\|start\|>\w*)?<\|channel\|>(\w*)[^<]*<\|message\|>\Z")


class TooLongError(SelfshotError):
    """The prompt leaves the model no room to answer."""


class Node(msgspec.Struct, frozen=True, eq=False, gc=False):
    prefix: Prefix
    text: bytes  # the completion so far
    logprob: float  # cumulative
    depth: int  # tokens chosen; filled spaces are not among them
    terminal: bool = False

    def sample(self, forward_passes: int) -> Sample:
        completion = self.text.decode(errors="replace")
        return Sample(completion, round(self.logprob, 6), self.depth, forward_passes, not self.terminal)


class Tree:
    """`text` is the request's context; for a chat, as its template renders it."""

    def __init__(self, request: Request, text: str, vocabulary: Vocabulary, *, fill: bool) -> None:
        self.request, self.context = request, text
        self._vocabulary = vocabulary
        chat = not isinstance(request.context, str)
        self.tokens = _encode(request, text, vocabulary, chat=chat)
        # A chat template ends where the model was trained to begin, and a server would not heal it.
        whole = (chat and not request.opening) or len(self.tokens) == 1
        self._healed = b"" if whole else vocabulary.texts.get(self.tokens[-1], b"")
        self._last_line = text.rpartition("\n")[2].encode()
        # Reasoning that the template opens keeps its tag, so that a reply cut off in it is known for that.
        self._opening = opened_by(text).encode() if chat else b""
        self._headers = vocabulary.headers if chat else {}
        self.fills = (
            fill
            and vocabulary.spends_a_token_per_space
            and request.stop == "dedent"
            and _BLOCK_INDENT.findall(text)[-1:] == ["    "]
        )
        self.heals = bool(self._healed)
        self._deepest, self._longest = request.decoding.max_tokens, vocabulary.card.limit
        self._ends_at_a_line = request.stop == "dedent" and not chat

    def root(self) -> Node:
        prefix = Prefix.of(self.tokens[:-1] if self.heals else self.tokens)
        prefix.is_node = True
        return Node(prefix, self._opening, 0.0, 0)

    def allowed(self, node: Node) -> Sequence[int] | None:
        return self._vocabulary.starting_with(self._healed) if self.heals and not node.depth else None

    def at_limit(self, node: Node) -> bool:
        return node.depth >= self._deepest or node.prefix.length >= self._longest

    def child(self, node: Node, token: int, logprob: float) -> Node:
        piece = self._vocabulary.texts.get(token)  # None for a special token
        text = node.text + (piece or b"")[0 if node.depth else len(self._healed) :]
        if token in self._headers:
            text, end = _with_header(text, self._headers[token])
        elif piece is None:
            end = len(text)
        elif self._ends_at_a_line and NEWLINE not in piece and node.text and node.text[-1] != NEWLINE:
            end = None
        else:
            stop, task = self.request.stop, self.request.task
            end = end_of(text, stop, starts_line=not self._last_line, task=task, seen=len(node.text))
        prefix, text = Prefix(node.prefix, token), text[:end]
        if self.fills and piece == b" " and end is None:
            line = (self._last_line + text).rpartition(b"\n")[2]
            spaces = 0 if line.strip(b" ") else (3 - len(line)) % 4
            prefix, text = Prefix.of([token] * spaces, after=prefix), text + b" " * spaces
        prefix.is_node = True
        return Node(prefix, text, node.logprob + logprob, node.depth + 1, end is not None)


def _with_header(text: bytes, token: bytes) -> tuple[bytes, int | None]:
    """gpt-oss heads each part of a reply with its channel. All but the final one become a think block."""
    is_thinking = text.startswith(b"<think>") and b"</think>" not in text
    if token == b"<|end|>" and not is_thinking:
        return text, len(text)
    if not (header := _HEADER.search(text := text + token)):
        return text, None
    if header[1] == b"final":
        return text[: header.start()] + (b"\n</think>\n" if is_thinking else b""), None
    return text[: header.start()] + (b"\n" if is_thinking else b"<think>\n"), None


def _encode(request: Request, text: str, vocabulary: Vocabulary, *, chat: bool) -> list[int]:
    card = vocabulary.card
    if not text:
        raise SelfshotError(f"The prompt for {request.name} is empty: give the model something to continue.")
    hopeless = len(text) > card.limit * MAX_CHARACTERS_PER_TOKEN
    tokens = [] if hopeless else vocabulary.encode(text, add_beginning=not chat)
    if hopeless or len(tokens) >= card.limit:
        size = f"{len(text)} characters" if hopeless else f"{len(tokens)} tokens"
        raise TooLongError(
            f"The prompt for {request.name} has {size}, and {card.name} reads {card.limit} tokens in all: "
            "leave out the problem or the one that its demonstration shows, or choose a longer context."
        )
    longest = min(len(tokens) + request.decoding.max_tokens, card.limit)
    if card.window and longest > card.window:
        raise TooLongError(
            f"The engine is exact for {card.name} within {card.window} tokens, "
            f"and the {len(tokens)} of {request.name} plus `max_tokens` exceed that: "
            "lower `max_tokens` or shorten the problem."
        )
    return tokens
