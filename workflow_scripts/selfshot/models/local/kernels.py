"""The steps between matrix products, compiled for the CPU. All arithmetic is in float32."""

import functools
import pathlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from selfshot.files import digest
from selfshot.models.local import simd, vectors
from selfshot.models.local.simd import (
    CACHE_LINE,
    KEYS,
    LANES,
    address,
    dots,
    exp,
    exponentiate,
    highest,
    interleaved,
    keep,
    mix,
    narrow,
    prefetch,
    widen,
)
from selfshot.models.local.slots import Path

LOOKAHEAD = 8  # slots; a path's slots are scattered, so the hardware cannot guess the next
VALUES = 16  # mixed between one prefetch and the next
LOWEST = np.float32(-3e38)

prange: Any = numba.prange
_SOURCES = [
    pathlib.Path(path).read_text(encoding="utf-8") for path in (__file__, simd.__file__, vectors.__file__)
]


def compiled(function: Any, *, threaded: bool = False, finite: bool = True) -> Callable[..., Any]:
    """Compile a function on first use. If `threaded`, its `prange` takes as many threads as torch has.

    One thread, which most jobs have, gets a plain version, since that compiles several times sooner.
    With `finite`, the compiler may take every number to be so, and reorder arithmetic.
    """
    closure = [cell.cell_contents for cell in function.__closure__ or ()]

    @functools.cache
    def version(kinds: tuple[Any, ...], parallel: bool) -> Any:
        # numba's cache overlooks the files that a function calls into, and concurrent jobs can mix up the
        # versions that it keeps under one name.
        twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        twin.__qualname__ += digest(_SOURCES, simd.TARGET, closure, str(kinds), parallel)
        kernel: Any = numba.njit(fastmath=finite, error_model="numpy", parallel=parallel)(twin)
        with suppress(RuntimeError):  # there is no folder to write to
            kernel.enable_caching()
        return kernel

    def run(*arguments: Any) -> Any:
        if (threads := torch.get_num_threads() if threaded else 1) > 1:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # numba changes OpenMP's count when it starts
                torch.set_num_threads(threads)
        return version(tuple(getattr(a, "dtype", None) for a in arguments), threads > 1)(*arguments)

    return run


threaded = functools.partial(compiled, threaded=True)


def array(tensor: Tensor) -> Any:
    """A view that the kernels can take."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@numba.njit(inline="always")
def _fetch(path: Any, first: int, last: int, offset: int, size: int) -> None:
    for step in range(first, last):
        for line in range(0, size, CACHE_LINE):
            prefetch(path[np.uint64(step)] + offset + line)


@functools.cache
def attention(kv_heads: int, group: int, dim: int, size: int) -> Callable[..., None]:
    """Attention over each row's own path, read in place: a dense kernel would mostly gather and mask.

    The slots that a row shares with the one before, its prompt's above all, are still in the processor's
    cache. The rest are fetched at an even pace meanwhile. A row's result does not depend on the others.

    It is compiled per shape: `group` query heads to a key head, `size` bytes to a cached number.
    """
    heads, piece, parts = kv_heads * group, dim * size, interleaved(dim, size)
    half, run = kv_heads * piece, dim // parts

    @threaded
    def attend(queries: Any, cache: int, slots: Any, ends: Any, cap: float, shares: Any, out: Any) -> None:
        # queries (scaled, float32), out: [rows, heads, dim]
        # cache: the address of [capacity, 2, kv_heads, dim], keys and then values
        # slots[ends[row] : ends[row + 1]] is the row's path; a thread takes shares[n] : shares[n + 1]
        room = 0
        for row in range(len(queries)):
            room = max(room, ends[row + 1] - ends[row] + LANES)
        for share in prange(len(shares) - 1):
            path, weights = np.empty(room, np.int64), np.empty((heads, room), np.float32)
            asked, mixed = np.empty((heads, dim), np.float32), np.empty((heads, dim), np.float32)
            totals, stride, before = np.empty(heads, np.float32), 4 * room, 0
            for row in range(shares[share], shares[share + 1]):
                own = slots[ends[row] : ends[row + 1]]
                length, shared = len(own), 0
                for step in range(length):
                    place = cache + own[step] * 2 * half
                    shared += (step < before) & (place == path[step])
                    path[step] = place
                for step in range(length, length + KEYS):
                    path[step] = path[length - 1]
                before, pace = length, (length - shared) / length
                for head in range(heads):
                    for i in range(run):
                        for part in range(parts):
                            asked[head, part * run + i] = queries[row, head, i * parts + part]
                            mixed[head, part * run + i] = 0

                fetched = shared
                for step in range(0, length, KEYS):
                    due = min(shared + LOOKAHEAD + int((step + KEYS) * pace), length)
                    for kv in range(kv_heads):
                        _fetch(path, fetched, due, kv * piece, piece)
                        scores = address(weights) + kv * group * stride + 4 * step
                        query, keys = address(asked) + kv * group * dim * 4, address(path) + 8 * step
                        dots(scores, stride, query, keys, kv * piece, group, dim, size)
                    fetched = due

                filled = -(-length // LANES)
                for head in range(heads):
                    if cap:
                        for step in range(length):
                            weights[head, step] = np.tanh(weights[head, step] / cap) * cap
                    for step in range(length, filled * LANES):
                        weights[head, step] = LOWEST
                for head in range(heads):  # in two loops, so that the processor overlaps the heads
                    totals[head] = highest(address(weights) + head * stride, filled)
                for head in range(heads):
                    scores = address(weights) + head * stride
                    totals[head] = exponentiate(scores, scores, filled, totals[head])

                fetched = shared
                for step in range(0, length, VALUES):
                    due = min(shared + LOOKAHEAD + int((step + VALUES) * pace), length)
                    values, count = address(path) + 8 * step, min(VALUES, length - step)
                    for kv in range(kv_heads):
                        _fetch(path, fetched, due, half + kv * piece, piece)
                        factors = address(weights) + kv * group * stride + 4 * step
                        sums = address(mixed) + kv * group * dim * 4
                        mix(sums, factors, stride, values, count, half + kv * piece, group, dim, size)
                    fetched = due

                for head in range(heads):
                    for i in range(run):
                        for part in range(parts):
                            mean = mixed[head, part * run + i] / totals[head]
                            out[row, head, i * parts + part] = narrow(mean, out)
            keep((path, weights, asked, mixed))

    return attend


class SparseAttention:
    """Made once for a pass, from the slots that each row sees, and called for each layer."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._slots = np.concatenate(paths)
        self._ends = np.cumsum([0, *map(len, paths)])
        threads = torch.get_num_threads()  # each takes rows in a run, with equally many slots
        self._shares = np.searchsorted(self._ends, np.arange(threads + 1) * self._ends[-1] // threads)

    def __call__(self, scaled: Tensor, cache: Tensor, cap: float | None = None) -> Tensor:
        """`scaled` is the queries times the scale: [rows, heads, dim], float32. `cap` bounds the scores."""
        _, heads, dim = scaled.shape
        kv_heads, paths = cache.shape[2], (self._slots, self._ends)
        out = cache.new_empty(scaled.shape)
        attend = attention(kv_heads, heads // kv_heads, dim, cache.element_size())
        attend(scaled.numpy(), cache.data_ptr(), *paths, cap or 0.0, self._shares, array(out))
        return out


@compiled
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


@compiled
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


@compiled
def gate(projected: Any, out: Any) -> None:
    """out = SiLU(first half) * second half."""
    width = out.shape[1]
    small = np.empty(width, np.float32)
    for row in range(len(out)):
        gates, ups, result = projected[row], projected[row, width:], out[row]
        for i in range(width):  # one loop would be a chain too long for the processor to overlap
            small[i] = exp(-abs(widen(gates[i])))
        for i in range(width):
            x = widen(gates[i])
            share = (np.float32(1) if x > 0 else small[i]) / (np.float32(1) + small[i])
            result[i] = narrow(x * share * widen(ups[i]), out)
