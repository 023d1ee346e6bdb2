"""Successive halving: spend the full quota only on the candidates that do well at a small one."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def successive_halving(
    candidates: Sequence[T],
    quota: int,
    score: Callable[[Sequence[T], int], Sequence[float]],
    *,
    rounds: int = 3,
    factor: int = 3,
) -> list[T]:
    """Return all candidates, best first: by the round they reached, then by their score in it.

    `score(survivors, quota)` gives one value per survivor, higher being better; ties go to the earlier.
    Each round keeps one in `factor`, two at least, and multiplies the quota by `factor`. A search at a
    small quota is a prefix of one at a larger, so the defaults cost about 7/27 of scoring all in full.
    """
    alive = list(range(len(candidates)))
    ranking: list[int] = []
    for left in reversed(range(rounds)):
        values = score([candidates[i] for i in alive], math.ceil(quota / factor**left))
        ranked = [i for _, i in sorted(zip((-value for value in values), alive, strict=True))]
        keep = max(2, math.ceil(len(alive) / factor)) if left else 0
        alive, ranking = sorted(ranked[:keep]), ranked[keep:] + ranking
    return [candidates[i] for i in ranking]
