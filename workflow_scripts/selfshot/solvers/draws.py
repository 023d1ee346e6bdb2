"""Draw a counted number of samples where each call pays for its prompt."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from selfshot.models.requests import CLOSING_FENCE, Outcome, Request
from selfshot.problems import Task
from selfshot.problems.extraction import holds_program
from selfshot.problems.replies.reasoning import answer_start
from selfshot.solvers.attempts import Attempts
from selfshot.solvers.solver import Steps, generate
from selfshot.solvers.variants import Variant


def draw(
    task: Task,
    variants: Sequence[Variant],
    greedy: Outcome,
    attempts: Attempts,
    passers: int,
    *,
    pooled: bool,
    patience: int | None,
) -> Steps[None]:
    """The variants take turns, a call each."""
    samples, drawn = variants[0].request.decoding.samples or 0, 0
    most = samples if pooled else samples * len(variants)
    turns = deque((each, 0) for each in variants)
    seen, repeats = {attempts.greedy and attempts.greedy.text.strip()}, dict.fromkeys(variants, 0)
    ratio = greedy.prompt_tokens / greedy.forward_passes if greedy.forward_passes else 1
    while turns and drawn < most and len(attempts.passing) < passers:
        each, own = turns.popleft()
        decoding = replace(each.request.decoding, samples=min(own + call_size(drawn, most, ratio), samples))
        (outcome,) = yield from generate([replace(each.request, decoding=decoding, together=True, drawn=own)])
        programs = each.programs(task, replace(outcome, samples=outcome.samples[own:]))
        yield from attempts.add(programs)
        for text in (program.text.strip() for program in programs):
            repeats[each] = repeats[each] + 1 if text in seen else 0
            seen.add(text)
        drawn += len(programs)
        is_spent = own + len(programs) >= samples or repeats[each] >= (patience or math.inf)
        if programs and not is_spent:  # a prompt that is too long gives none
            turns.append((each, own + len(programs)))


def call_size(drawn: int, most: int, ratio: float) -> int:
    """`ratio` is the prompt's length over a sample's.

    A larger call saves prompts, and wastes the samples after one that passes. If the next passes with a
    chance p, the two costs sum to least at sqrt(2 * ratio / p). After greedy and `drawn` more have failed,
    the rule of succession gives p = 1 / (drawn + 3).
    """
    best = max(2, round(math.sqrt(2 * ratio * (drawn + 3))))
    left = most - drawn
    return left if left - best <= best // 2 else best


def can_open(task: Task, request: Request, greedy: Outcome) -> bool:
    """A reply that is begun for the model has no reasoning, and ends with its first code block."""
    if isinstance(request.context, str) or not greedy.samples:
        return True
    reply = greedy.samples[0].completion
    first, closed, _ = reply.partition(CLOSING_FENCE)
    is_cut_short = closed and holds_program(reply, task) and not holds_program(first + closed, task)
    return not (greedy.reasoned or answer_start(reply) != 0 or is_cut_short)
