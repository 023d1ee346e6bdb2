"""Work on whole rows of logits, compiled for the CPU: a row is read from memory once, and then from cache."""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from selfshot.models.local.kernels import compiled, prange, threaded
from selfshot.models.local.simd import (
    CACHE_LINE,
    LANES,
    address,
    exp,
    exponentiate,
    highest,
    keep,
    prefetch,
    widen,
)

BLOCK = 128  # logits that share a maximum
STRETCH = 512  # logits whose powers are added up in float32

_strict = partial(compiled, threaded=True, finite=False)
_step = numba.njit(fastmath=False, error_model="numpy")


def log_softmax(logits: Tensor) -> Tensor:
    """Along rows of float32, in place if they are contiguous. A row that overflowed is not a number."""
    _log_softmax((logits := logits.contiguous()).numpy())
    return logits


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` along rows of float32. Of equal scores the first come first. The place of -inf is 0."""
    shape = len(scores), min(count, scores.shape[1])
    values, places = torch.empty(shape), torch.empty(shape, dtype=torch.long)
    _largest(scores.contiguous().numpy(), values.numpy(), places.numpy())
    return values, places


@_step
def _highest(numbers: Any, first: int, last: int) -> Any:
    vectors = (last - first) // LANES
    top = highest(address(numbers) + 4 * first, vectors) if vectors else numbers[first]
    for i in range(first + vectors * LANES, last):
        top = max(top, numbers[i])
    return top


@_step
def _insert(best: Any, value: Any) -> int:
    """Put a value among the highest so far, which descend, in place of the last. Return its place."""
    place = len(best) - 1
    while place and best[place - 1] < value:
        best[place], place = best[place - 1], place - 1
    best[place] = value
    return place


@_step
def _rank(scores: Any, best: Any, places: Any) -> Any:
    """Fill `best` and `places` with the highest scores, descending. Return each block's maximum."""
    tops, size = np.empty(-(-len(scores) // BLOCK), np.float32), len(scores)
    for rank in range(len(best)):
        best[rank] = -np.inf
    for block in range(len(tops)):
        tops[block] = _highest(scores, block * BLOCK, min((block + 1) * BLOCK, size))
        if tops[block] > best[-1]:
            _insert(best, tops[block])
    least = best[-1]  # no lower score is among the best, which rules out all but a few blocks
    for rank in range(len(best)):
        best[rank], places[rank] = -np.inf, 0
    for block in range(len(tops)):
        if tops[block] >= least and tops[block] > best[-1]:
            for token in range(block * BLOCK, min((block + 1) * BLOCK, size)):
                score = scores[np.uint64(token)]
                if score >= least and score > best[-1]:
                    place = _insert(best, score)
                    for later in range(len(best) - 1, place, -1):
                        places[later] = places[later - 1]
                    places[place] = token
    return tops


@_strict
def _largest(scores: Any, values: Any, places: Any) -> None:
    for row in prange(len(scores)):
        _rank(scores[row], values[row], places[row])


@_strict
def _log_softmax(logits: Any) -> None:
    size = logits.shape[1]
    whole = size - size % LANES
    for row in prange(len(logits)):
        own, powers = logits[row], np.empty(STRETCH, np.float32)
        top, total = _highest(own, 0, size), 0.0
        for first in range(0, whole, STRETCH):
            start = address(own) + 4 * first
            total += exponentiate(address(powers), start, min(STRETCH, whole - first) // LANES, top)
        for token in range(whole, size):
            total += exp(own[token] - top)
        logarithm = np.float32(np.log(total))
        for token in range(size):
            own[token] = own[token] - top - logarithm
        keep(powers)


@threaded
def refine(rounded: Any, hidden: Any, weight: Any, count: int, out: Any) -> None:
    """out = rounded, with each row's `count` highest, and their equals, computed again from `hidden`."""
    size = out.shape[1]
    kept = min(count, size)
    for row in prange(len(rounded)):
        given, result, inputs = rounded[row], out[row], hidden[row]
        for i in range(size):
            result[i] = widen(given[i])
        best, places = np.empty(kept, np.float32), np.empty(kept, np.int64)
        tops = _rank(result, best, places)
        for token in places:
            for line in range(0, weight.strides[0], CACHE_LINE):
                prefetch(address(weight) + token * weight.strides[0] + line)
        for block in range(len(tops)):
            for token in range(block * BLOCK, min((block + (tops[block] >= best[-1])) * BLOCK, size)):
                if result[token] >= best[-1]:
                    own, total = weight[token], np.float32(0)
                    for i in range(len(inputs)):
                        total += widen(own[i]) * inputs[i]
                    result[token] = total
