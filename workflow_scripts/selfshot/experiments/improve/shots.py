"""Demonstrations from the model's own verified programs: gathering them, and choosing a few greedily."""

import logging
import math
from dataclasses import replace

from selfshot.experiments.improve.bench import Bench, has_passed
from selfshot.solvers.nearest import Pool
from selfshot.solvers.prompts import Demonstration, Style, Template

log = logging.getLogger(__name__)

SAMPLES = 3  # for a problem that greedy decoding fails
TEMPERATURE = 0.7
MOST_CANDIDATES = 8  # for each place in the prompt


def gather(bench: Bench, template: Template, seed: int) -> list[Demonstration]:
    """The shortest verified program of each problem, under whichever prompt the bench has seen it."""
    sampling = replace(
        bench.greedy, method="sampling", samples=1, temperature=TEMPERATURE, distance=bench.greedy.max_tokens
    )
    for decoding in (bench.greedy, *(replace(sampling, seed=seed + n) for n in range(SAMPLES))):
        solved = {name for (_, name), trial in bench.trials.items() if has_passed(trial)}
        bench.run(template, [task for task in bench.tasks if task.task_id not in solved], decoding)
    style, found = Style(template.format), []
    for task in bench.tasks:
        own = [t for (_, name), t in bench.trials.items() if name == task.task_id and has_passed(t)]
        if whole := [trial for trial in own if not trial.outcome.samples[0].truncated]:
            best = min(whole, key=lambda trial: len(trial.programs[0]))
            shot = style.demonstration(
                task.task_id, task, best.outcome.samples[0].completion, best.programs[0]
            )
            found.append(replace(shot, statement=task.statement))
    return found


def choose(bench: Bench, template: Template, solved: list[Demonstration], count: int) -> list[Demonstration]:
    """Add the candidate that gains most over those before it, on problems that none of them shows."""
    chosen: list[Demonstration] = []
    waiting = sorted(solved, key=_length)
    while len(chosen) < count:
        current = template.showing(chosen)
        waiting = [shot for shot in waiting if bench.fits(template.showing([*chosen, shot]))]
        if not waiting:
            break
        price = bench.price(template) + (len(current.text) - len(template.text) + _length(waiting[0])) // 3
        # Later places cost more, as each call reads all the earlier ones.
        trials = bench.left * (len(chosen) + 2) // sum(range(len(chosen) + 2, count + 2)) // price
        candidates = waiting[: min(max(2, math.isqrt(max(trials, 0) // 4)), MOST_CANDIDATES)]
        shown = {shot.task_id for shot in chosen}
        tasks = [t for t in bench.tasks if t.task_id not in shown][: max(2, trials // (len(candidates) + 1))]
        before, gains = bench.run(current, tasks), {}
        for shot in candidates:
            others = [task for task in tasks if task.task_id != shot.task_id and task.task_id in before]
            if after := bench.run(template.showing([*chosen, shot]), others):
                gains[shot] = sum(has_passed(after[name]) - has_passed(before[name]) for name in after)
        if not gains:
            break
        best, *rest = sorted(gains, key=lambda shot: -gains[shot])
        chosen.append(best)
        log.info(
            "Demonstration %d is %s: %+d of %d problems.", len(chosen), best.name, gains[best], len(tasks)
        )
        # The better half is tried again, and the rest make way for others.
        kept = len(rest) // 2
        waiting = [*rest[:kept], *(shot for shot in waiting if shot not in gains), *rest[kept:]]
    return chosen


def pool(bench: Bench, template: Template, solved: list[Demonstration], count: int) -> Pool | None:
    """Without the longest, if they could overflow the context together."""
    kept = sorted(solved, key=_length)
    while kept and not bench.fits(template.showing(kept[-count:])):
        kept.pop()
    return Pool(tuple(kept), count) if kept else None


def _length(shot: Demonstration) -> int:
    return len(shot.statement) + len(shot.text)
