"""The steps between matrix products, compiled for the CPU. All arithmetic is in float32."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from selfshot.models.local.simd import dot, mix, narrow, prefetch, widen

LOOKAHEAD = 6  # keys; a path's slots are scattered, so the hardware cannot guess the next
CACHE_LINE = 64  # bytes

_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


def array(tensor: torch.Tensor) -> Any:
    """A view that the kernels can take."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@numba.njit(inline="always")
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0 to float32's precision, in a form that vectorises: 2^n times a Taylor series."""
    f = np.float32
    x = max(x, f(-80))
    n = np.rint(x * f(1.442695041))
    r = x - n * f(0.693147181)
    tail = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * tail)))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@numba.njit(inline="always")
def _softmax(scores: Any) -> None:
    top = scores[0]
    for i in range(len(scores)):
        top = scores[i] if scores[i] > top else top
    total = np.float32(0)
    for i in range(len(scores)):
        scores[i] = _exp(scores[i] - top)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total


@functools.cache
def attention(kv_heads: int, group: int, dim: int, size: int) -> Callable[..., None]:
    """Attention over each row's own path, read in place: a dense kernel would mostly gather and mask.

    It is compiled per shape: `group` query heads to a key head, `size` bytes to a cached number.
    """
    heads, half = kv_heads * group, kv_heads * dim * size

    @_compiled
    def attend(queries: Any, cache: int, slots: Any, ends: Any, cap: float, out: Any) -> None:
        # queries (scaled), out: [rows, heads, dim], float32
        # cache: the address of [capacity, 2, kv_heads, dim], keys and then values
        # slots[ends[row] : ends[row + 1]] is the row's path
        for row in range(len(queries)):
            length = ends[row + 1] - ends[row]
            path = np.empty(length, np.int64)
            for step in range(length):
                path[step] = cache + slots[ends[row] :][step] * 2 * half
            weights = np.empty((heads, length), np.float32)
            query, result = queries[row].ctypes.data, out[row].ctypes.data
            for step in range(length):
                ahead = path[min(step + LOOKAHEAD, length - 1)]
                for offset in range(0, 2 * half, CACHE_LINE):
                    prefetch(ahead + offset)
                for kv in range(kv_heads):
                    key = path[step] + kv * dim * size
                    for head in range(kv * group, (kv + 1) * group):
                        weights[head, step] = dot(np.int64(query) + head * dim * 4, key, dim, size)
            if cap:
                weights = (np.tanh(weights / cap) * cap).astype(np.float32)
            for head in range(heads):
                _softmax(weights[head])
                mix(
                    np.int64(result) + head * dim * 4,
                    weights[head],
                    path,
                    half + head // group * dim * size,
                    dim,
                    size,
                )

    return attend


@_compiled
def add_and_normalise(residual: Any, update: Any, weight: Any, epsilon: float, out: Any) -> None:
    """residual += update, and out = RMSNorm(residual). All are [rows, width]."""
    for row in range(len(residual)):
        total, added, result = residual[row], update[row], out[row]
        squares = np.float32(0)
        for i in range(len(total)):
            total[i] += widen(added[i])
            squares += total[i] * total[i]
        scale = np.float32(1 / np.sqrt(squares / len(total) + epsilon))
        for i in range(len(total)):
            result[i] = narrow(total[i] * scale * weight[i], out)


@_compiled
def rotate_and_store(projected: Any, cos: Any, sin: Any, own: Any, cache: Any, queries: Any) -> None:
    """Apply rotary positions; scale the queries, and put keys and values into the rows' own slots."""
    # projected: [rows, heads + 2 * kv_heads, dim]; queries: [rows, heads, dim]; cos, sin: [rows, dim]
    rows, heads, dim = queries.shape
    kv_heads, half = cache.shape[2], dim // 2
    scale = np.float32(dim**-0.5)
    turned = np.empty(dim, np.float32)
    for row in range(rows):
        c, s = cos[row], sin[row]
        for head in range(heads + kv_heads):
            low, high, upper = projected[row, head], projected[row, head, half:], turned[half:]
            for i in range(half):
                turned[i] = widen(low[i]) * c[i] - widen(high[i]) * s[i]
                upper[i] = widen(high[i]) * c[i] + widen(low[i]) * s[i]
            if head < heads:
                query = queries[row, head]
                for i in range(dim):
                    query[i] = turned[i] * scale
            else:
                key, value = cache[own[row], 0, head - heads], cache[own[row], 1, head - heads]
                source = projected[row, head + kv_heads]
                for i in range(dim):
                    key[i] = narrow(turned[i], cache)
                    value[i] = source[i]


@_compiled
def gate(projected: Any, out: Any) -> None:
    """out = SiLU(first half) * second half."""
    width = out.shape[1]
    for row in range(len(out)):
        gates, ups, result = projected[row], projected[row, width:], out[row]
        for i in range(width):
            x = widen(gates[i])
            small = _exp(-abs(x))
            result[i] = narrow(
                x * (np.float32(1) if x > 0 else small) / (np.float32(1) + small) * widen(ups[i]), out
            )
