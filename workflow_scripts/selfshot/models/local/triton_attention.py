"""Attention on a GPU, where a Triton kernel reads each row's keys and values in place."""

# Triton reads annotations as its own types.
# mypy: disable-error-code="no-untyped-def, untyped-decorator, import-untyped, import-not-found"

import torch
import triton
import triton.language as tl
from torch import Tensor

LEAST = 16  # the shortest side that `tl.dot` takes
TILE_BYTES = (
    16 * 1024
)  # keys read at a step; with the values and two stages, any card's shared memory holds it
LAUNCH = {"num_warps": 4, "num_stages": 2}


def attend(
    query: Tensor, cache: Tensor, slots: Tensor, bounds: Tensor, scale: float, window: int, cap: float
) -> Tensor:
    """`query` is [rows, heads, dim], and sees slots[bounds[row] : bounds[row + 1]]. 0 is no window or cap."""
    query = query.to(cache.dtype).contiguous()
    out = torch.empty_like(query)
    fixed = constants(query, cache) | {"SCALE": float(scale), "WINDOW": window, "CAP": float(cap)}
    # Rows come first in the grid: those that run together then find their shared prompt in the L2 cache.
    kernel[len(query), cache.shape[2]](query, cache, slots, bounds, out, **fixed, **LAUNCH)
    return out


def constants(query: Tensor, cache: Tensor) -> dict[str, float]:
    kv_heads, dim = cache.shape[2:]
    group = query.shape[1] // kv_heads
    lanes, width = (max(triton.next_power_of_2(size), LEAST) for size in (group, dim))
    step = min(max(TILE_BYTES // (width * cache.element_size()), LEAST), 64)
    return {"KV_HEADS": kv_heads, "GROUP": group, "DIM": dim, "LANES": lanes, "WIDTH": width, "STEP": step}


@triton.jit
def kernel(
    queries,
    cache,
    slots,
    bounds,
    out,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,  # query heads to a key head
    DIM: tl.constexpr,
    LANES: tl.constexpr,  # GROUP, padded
    WIDTH: tl.constexpr,  # DIM, padded
    STEP: tl.constexpr,
    SCALE: tl.constexpr,
    WINDOW: tl.constexpr,
    CAP: tl.constexpr,
):
    """One row and one key head, with a running softmax in float32."""
    row, head = tl.program_id(0), tl.program_id(1)
    start, end = tl.load(bounds + row), tl.load(bounds + row + 1)
    if WINDOW > 0:
        start = tl.maximum(start, end - WINDOW)
    lane, column = tl.arange(0, LANES)[:, None], tl.arange(0, WIDTH)[None, :]
    place = ((row * KV_HEADS + head) * GROUP + lane) * DIM + column
    real = (lane < GROUP) & (column < DIM)
    query = tl.load(queries + place, mask=real, other=0.0)

    top = tl.full([LANES], float("-inf"), tl.float32)
    total = tl.full([LANES], 0.0, tl.float32)
    mixed = tl.full([LANES, WIDTH], 0.0, tl.float32)
    for first in range(start, end, STEP):
        steps = first + tl.arange(0, STEP)
        seen = steps < end
        slot = tl.load(slots + steps, mask=seen, other=0).to(tl.int64)  # a layer may exceed 2^31 numbers
        keys = cache + (slot[:, None] * 2 * KV_HEADS + head) * DIM + column
        inside = seen[:, None] & (column < DIM)
        key = tl.load(keys, mask=inside, other=0.0)
        value = tl.load(keys + KV_HEADS * DIM, mask=inside, other=0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * SCALE
        if CAP > 0:
            scores = CAP - 2 * CAP / (tl.exp(scores * (2 / CAP)) + 1)  # CAP * tanh(scores / CAP)
        scores = tl.where(seen[None, :], scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = total * shrink + tl.sum(weights, 1)
        mixed = mixed * shrink[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        top = higher
    tl.store(out + place, (mixed / total[:, None]).to(query.dtype), mask=real)
