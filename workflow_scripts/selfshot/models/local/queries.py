"""All that a search knows of a local model: prefixes go in, next tokens come out."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol


class Prefix:
    """A token sequence as a linked list. Equal sequences have equal keys, whichever search built them."""

    __slots__ = ("is_node", "key", "length", "parent", "token")

    def __init__(self, parent: "Prefix | None", token: int) -> None:
        self.parent = parent
        self.token = token
        self.length: int = parent.length + 1 if parent else 1
        before = parent.key if parent else b""
        self.key: bytes = hashlib.blake2b(before + token.to_bytes(4), digest_size=12).digest()
        self.is_node = False  # a search's node ends here; for the statistics only

    @staticmethod
    def of(tokens: Iterable[int], after: "Prefix | None" = None) -> "Prefix":
        for token in tokens:
            after = Prefix(after, token)
        assert after is not None
        return after


@dataclass(frozen=True, slots=True)
class Top:
    """Ask for the `count` likeliest next tokens that are `allowed` (None: any) and not yet `known`."""

    prefix: Prefix
    count: int
    allowed: Sequence[int] | None = None
    known: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Draw:
    """Ask for one random next token. The same seed gives the same token, whatever shares the batch."""

    prefix: Prefix
    temperature: float
    top_p: float
    seed: str
    allowed: Sequence[int] | None = None


Query = Top | Draw
# Tokens with their log-probabilities at T = 1 over the whole vocabulary; likeliest first, then lowest id.
Answer = list[tuple[int, float]]


class Explorer(Protocol):
    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Answer the first queries: at least one, and as many as fit in a batch and in memory."""
        ...
