"""All that a search knows of a local model: prefixes go in, next tokens come out."""

import hashlib
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

_HASH = hashlib.blake2b(digest_size=12)  # a copy is quicker to make than a new one


class Prefix:
    """A token sequence as a linked list. Equal sequences have equal keys, whichever search built them."""

    __slots__ = ("is_node", "key", "length", "parent", "token")

    def __init__(self, parent: "Prefix | None", token: int) -> None:
        self.parent = parent
        self.token = token
        self.length: int = parent.length + 1 if parent else 1
        (state := _HASH.copy()).update((parent.key if parent else b"") + token.to_bytes(4))
        self.key: bytes = state.digest()
        self.is_node = False  # a search's node ends here; for the statistics only

    @staticmethod
    def of(tokens: Iterable[int], after: "Prefix | None" = None) -> "Prefix":
        for token in tokens:
            after = Prefix(after, token)
        assert after is not None
        return after


@dataclass(slots=True)  # a frozen one takes four times as long to make
class Top:
    """Ask for the `count` likeliest next tokens that are `allowed` (None: any) and not yet `known`."""

    prefix: Prefix
    count: int
    allowed: Sequence[int] | None = None
    known: Sequence[int] = ()


@dataclass(slots=True)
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
# An answer's children end to end. Few of them are ever looked at, so they get no objects of their own.
Packed = bytes
CHILD = struct.Struct("=id")


def pack(answer: Answer) -> Packed:
    return struct.pack("=" + "id" * len(answer), *chain.from_iterable(answer))


def unpack(answer: Packed) -> Answer:
    return list(CHILD.iter_unpack(answer))


def logprobs_of(answer: Packed) -> tuple[float, ...]:
    return struct.unpack("=" + "4xd" * (len(answer) // CHILD.size), answer)


@dataclass(frozen=True)
class Started:
    """A batch that the model may still be computing."""

    count: int  # of the queries, from the first, that it answers
    read: Callable[[], list[Packed]]  # waits for it


class Explorer(Protocol):
    batch_size: int
    overlaps: bool  # it computes while the host goes on

    def start(self, queries: Sequence[Query], *, beside: bool = False) -> Started:
        """Take the first queries, as many as fit in a batch and in memory.

        That is at least one, unless they must fit `beside` the batch that was started last.
        """
        ...
