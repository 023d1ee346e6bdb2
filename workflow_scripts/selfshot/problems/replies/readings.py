"""A program that a reply may mean, with what speaks for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from selfshot.problems.replies.blocks import Place

T = TypeVar("T")
_FROM_EACH_END = 12


@dataclass(frozen=True, order=True)
class Reading:
    """The greatest is taken, so each field counts only where those before it are equal."""

    attempts: bool  # has more than the stub; a script reads its input and prints
    compiles: bool
    finished: bool  # is no outline or quotation
    standalone: bool  # a definition rather than a body; one script rather than all blocks in a row
    bound: bool  # every name that it uses
    fits: bool  # takes the stub's arguments; a script does more than echo
    place: Place
    uncut: bool  # does not run into the end of a reply that left its fence open
    position: int  # a later version corrects an earlier one
    text: str = field(compare=False)

    @property
    def whole(self) -> bool:
        return self.attempts and self.compiles and self.finished and self.bound and self.fits


def outermost(items: Sequence[T]) -> Sequence[T]:
    """The first and last few. Each reading takes a pass over the reply, which may repeat itself endlessly."""
    return items if len(items) <= 2 * _FROM_EACH_END else [*items[:_FROM_EACH_END], *items[-_FROM_EACH_END:]]
