"""From log-probabilities to answers, a whole batch at a time."""

import hashlib
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from selfshot.models.local.queries import Answer, Draw, Query, Top

BLOCK = 64


def choose(logits: Tensor, queries: Sequence[Query]) -> list[Answer]:
    """Answer each query from its row of `logits`, [queries, vocabulary], which is overwritten."""
    logprobs = torch.log_softmax(logits, -1, out=logits)
    if logprobs[:, 0].isnan().any():
        raise OverflowError
    for row, query in enumerate(queries):
        if query.allowed is not None:
            kept = logprobs[row, list(query.allowed)]
            logprobs[row].fill_(-math.inf)[list(query.allowed)] = kept
        if isinstance(query, Top) and query.known:
            logprobs[row, list(query.known)] = -math.inf
    tops = {row: query for row, query in enumerate(queries) if isinstance(query, Top)}
    draws = {row: query for row, query in enumerate(queries) if isinstance(query, Draw)}
    answers: dict[int, Answer] = {}
    if tops:
        answers |= zip(
            tops, _top(logprobs[list(tops)] if draws else logprobs, list(tops.values())), strict=True
        )
    if draws:
        answers |= zip(
            draws, _draw(logprobs[list(draws)] if tops else logprobs, list(draws.values())), strict=True
        )
    return [answers[row] for row in range(len(queries))]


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


def _top(logprobs: Tensor, queries: Sequence[Top]) -> list[Answer]:
    values, tokens = largest(logprobs, max(query.count for query in queries))
    answers = []
    for query, row_tokens, row_values in zip(queries, tokens.tolist(), values.tolist(), strict=True):
        ranked = sorted(
            (-round(v, 7), t) for t, v in zip(row_tokens, row_values, strict=True) if v != -math.inf
        )
        answers.append([(token, -cost) for cost, token in ranked[: query.count]])
    return answers


def _draw(logprobs: Tensor, queries: Sequence[Draw]) -> list[Answer]:
    """Sample the nucleus without sorting: draw from everything, and again if the token lies outside it."""
    temperatures = logprobs.new_tensor([query.temperature for query in queries])[:, None]
    scaled = logprobs if all(query.temperature == 1 for query in queries) else logprobs / temperatures
    probabilities = scaled.softmax(-1)
    tokens = torch.empty(len(queries), 1, dtype=torch.long, device=logprobs.device)
    rows, attempt = list(range(len(queries))), 0
    while rows:
        drawn = _pick(probabilities, [_uniform(queries[row].seed, attempt) for row in rows])
        tokens[rows] = drawn
        if all(queries[row].top_p == 1 for row in rows):
            break
        # A token is in the nucleus when the likelier ones hold less than top_p. If it is outside, so are
        # all the less likely ones, and the next attempt leaves them out.
        probabilities.masked_fill_(probabilities <= probabilities.gather(1, drawn), 0)
        masses = probabilities.sum(-1).tolist()
        outside = [
            i for i, row in enumerate(rows) if masses[i] >= queries[row].top_p and queries[row].top_p < 1
        ]
        rows, probabilities, attempt = [rows[i] for i in outside], probabilities[outside], attempt + 1
    values = logprobs.gather(1, tokens).flatten().tolist()
    return [
        [(token, round(value, 7))] for token, value in zip(tokens.flatten().tolist(), values, strict=True)
    ]


def _pick(weights: Tensor, uniforms: list[float]) -> Tensor:
    """Invert each row's cumulative distribution: first the block, then the place in it. Returns [rows, 1]."""
    blocks = _blocks(weights, 0)
    block, within = _invert(blocks.sum(-1), weights.new_tensor(uniforms, dtype=torch.float64)[:, None])
    place, _ = _invert(blocks.gather(1, block[..., None].expand(-1, 1, BLOCK))[:, 0], within)
    return block * BLOCK + place


def _invert(weights: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
    """The item at which a fraction of the row's total is reached, and how far into that item."""
    cumulative = weights.double().cumsum(-1)
    target = fraction.clamp(0, 1 - 1e-12) * cumulative[:, -1:]
    index = torch.searchsorted(cumulative, target, right=True)
    return index, 1 - (cumulative.gather(1, index) - target) / weights.gather(1, index)


def _uniform(seed: str, attempt: int) -> float:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{attempt}".encode(), digest_size=6).digest()) / 2**48
