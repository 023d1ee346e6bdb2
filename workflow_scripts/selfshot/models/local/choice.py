"""From logits to answers, a whole batch at a time, on the device that holds them."""

import hashlib
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selfshot.models.local import transfers
from selfshot.models.local.queries import CHILD, Draw, Packed, Query, Top

BLOCK = 64
GPU_ATTEMPTS = 4  # at each draw: with a top-p of 0.8 or more, hardly any needs a further one


def choose(logits: Tensor, queries: Sequence[Query], *, compiled: bool = False) -> Callable[[], list[Packed]]:
    """Answer each query from its row of `logits`, [queries, vocabulary], which is overwritten.

    Only the result waits for the device. It raises OverflowError if a row is not finite.
    With `compiled`, the CPU's own kernels go through the whole rows.
    """
    if compiled:
        from selfshot.models.local import logits as kernels  # numba is slow to import

        logprobs, rank = kernels.log_softmax(logits), kernels.largest
    else:
        logprobs, rank = torch.log_softmax(logits, -1, out=logits).contiguous(), largest
    overflowed = logprobs[:, 0].isnan()
    _mask(logprobs, queries)
    tops = {row: query for row, query in enumerate(queries) if isinstance(query, Top)}
    draws = {row: query for row, query in enumerate(queries) if isinstance(query, Draw)}
    chosen: list[Tensor] = []
    if tops:
        chosen += rank(_rows(logprobs, list(tops)), max(query.count for query in tops.values()))
    if draws:
        logprobs, attempts = _rows(logprobs, list(draws)), 1 if logprobs.is_cpu else GPU_ATTEMPTS
        chosen.append(_draw(logprobs, list(draws.values()), attempts))
    wait = transfers.fetch(overflowed, *chosen)
    kept = logprobs if draws else None

    def read() -> list[Packed]:
        overflows, *found = wait()
        if overflows.any():
            raise OverflowError
        ranked = _ranked(found[0], found[1], list(tops.values())) if tops else []
        if kept is None:
            return ranked
        drawn = _drawn(found[-1], kept, list(draws.values()), attempts)
        answers = dict(zip([*tops, *draws], ranked + drawn, strict=True))
        return [answers[row] for row in range(len(queries))]

    return read


def _rows(logprobs: Tensor, rows: list[int]) -> Tensor:
    if len(rows) == len(logprobs):
        return logprobs
    return logprobs.index_select(0, transfers.send(rows, logprobs.device))


def _mask(logprobs: Tensor, queries: Sequence[Query]) -> None:
    """Rule out the tokens that are not allowed, or already known."""
    flat, size = logprobs.view(-1), logprobs.shape[1]

    def places(tokens: dict[int, Sequence[int]]) -> Tensor:
        parts = [np.array(each, np.int64) + row * size for row, each in tokens.items()]
        return transfers.send(np.concatenate(parts), flat.device)

    if allowed := {row: query.allowed for row, query in enumerate(queries) if query.allowed is not None}:
        kept = flat.index_select(0, index := places(allowed))
        logprobs.index_fill_(0, transfers.send(list(allowed), flat.device), -math.inf)
        flat.index_copy_(0, index, kept)
    if known := {row: q.known for row, q in enumerate(queries) if isinstance(q, Top) and q.known}:
        flat.index_fill_(0, places(known), -math.inf)


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` along rows, several times faster on a CPU: look only in the blocks with the largest maxima."""
    rows, size = scores.shape
    if size <= count * BLOCK:
        return scores.topk(min(count, size))
    blocks = _blocks(scores, -math.inf)
    best = blocks.amax(-1).topk(count).indices
    values, places = blocks.gather(1, best[..., None].expand(rows, count, BLOCK)).flatten(1).topk(count)
    return values, (best.gather(1, places // BLOCK) * BLOCK + places % BLOCK).clamp_(max=size - 1)


def _blocks(scores: Tensor, padding: float) -> Tensor:
    if short := -scores.shape[1] % BLOCK:
        scores = torch.nn.functional.pad(scores, (0, short), value=padding)
    return scores.reshape(len(scores), -1, BLOCK)


def _ranked(values: NDArray[np.float64], tokens: NDArray[np.float64], queries: Sequence[Top]) -> list[Packed]:
    values = values.round(7)
    if (values[:, 1:] == values[:, :-1]).any():
        tokens = np.take_along_axis(tokens, np.lexsort((tokens, -values)), 1)
    children = np.empty(values.shape, [("token", np.int32), ("logprob", np.float64)])  # as `CHILD` has them
    children["token"], children["logprob"] = tokens, values
    counts = np.minimum((values > -math.inf).sum(1), [query.count for query in queries])
    starts, packed = np.arange(len(values)) * children.strides[0], children.tobytes()
    return [
        packed[a:b] for a, b in zip(starts.tolist(), (starts + counts * CHILD.size).tolist(), strict=True)
    ]


def _draw(logprobs: Tensor, queries: Sequence[Draw], attempts: int) -> Tensor:
    """Sample the nucleus without sorting: draw from everything, and again if the token lies outside it.

    Returns [rows, 3]: the token, its log-probability, and whether the last attempt too fell outside.
    """
    is_whole = all(query.top_p == 1 for query in queries)
    tries = range(1 if is_whole else attempts)
    given = [[q.temperature, q.top_p, *(_uniform(q.seed, attempt) for attempt in tries)] for q in queries]
    temperatures, top_p, *uniforms = transfers.send(given, logprobs.device).split(1, 1)
    scaled = logprobs if all(query.temperature == 1 for query in queries) else logprobs / temperatures.float()
    probabilities = scaled.softmax(-1)
    tokens, outside = _pick(probabilities, uniforms[0]), top_p < 1
    for uniform in [] if is_whole else [*uniforms[1:], None]:
        # A token is in the nucleus when the likelier ones hold less than top_p. If it is outside, so are
        # all the less likely ones, and the next attempt leaves them out.
        probabilities.masked_fill_(probabilities <= probabilities.gather(1, tokens), 0)
        outside &= probabilities.sum(-1, keepdim=True) >= top_p
        if uniform is not None:
            tokens = torch.where(outside, _pick(probabilities, uniform), tokens)
    return torch.cat([part.double() for part in (tokens, logprobs.gather(1, tokens), outside)], 1)


def _drawn(
    found: NDArray[np.float64], logprobs: Tensor, queries: Sequence[Draw], attempts: int
) -> list[Packed]:
    """The few that are still outside begin again, with more attempts."""
    while rows := np.flatnonzero(found[:, 2]).tolist():
        attempts *= 2
        again = _draw(_rows(logprobs, rows), [queries[row] for row in rows], attempts)
        (found[rows],) = transfers.fetch(again)()
    return [CHILD.pack(int(token), round(logprob, 7)) for token, logprob, _ in found.tolist()]


def _pick(weights: Tensor, uniforms: Tensor) -> Tensor:
    """Invert each row's cumulative distribution: first the block, then the place in it. Returns [rows, 1]."""
    blocks = _blocks(weights, 0)
    block, within = _invert(blocks.sum(-1), uniforms)
    place, _ = _invert(blocks.gather(1, block[..., None].expand(-1, 1, BLOCK))[:, 0], within)
    return (block * BLOCK + place).clamp_(max=weights.shape[1] - 1)


def _invert(weights: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
    """The item at which a fraction of the row's total is reached, and how far into that item.

    A row that is empty or overflowed gets any item: an index out of range is fatal on a GPU.
    """
    cumulative = weights.double().cumsum(-1)
    target = fraction.clamp(0, 1 - 1e-12) * cumulative[:, -1:]
    index = torch.searchsorted(cumulative, target, right=True).clamp_(max=weights.shape[1] - 1)
    return index, 1 - (cumulative.gather(1, index) - target) / weights.gather(1, index)


def _uniform(seed: str, attempt: int) -> float:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{attempt}".encode(), digest_size=6).digest()) / 2**48
