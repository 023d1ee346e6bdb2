"""The prompts that are tested outside the input set, and on which problems."""

from collections.abc import Sequence

from selfshot.errors import SelfshotError
from selfshot.evaluation.solving import Assignment
from selfshot.experiments.fewshot.candidates import Pool
from selfshot.experiments.fewshot.decodings import decoded
from selfshot.experiments.fewshot.record import Entry, Role
from selfshot.experiments.fewshot.split import Split
from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.solvers.prompts import Demonstration, Style

Finalists = dict[Role, tuple[Demonstration, ...]]  # each one's demonstrations

PAPER: tuple[Role, ...] = ("none", "best", "second", "two-shot", "reference", "worst")
PRIMARY: tuple[Role, ...] = ("none", "best")
BASELINES: tuple[Role, ...] = ("first", "random")


def name_finalists(pool: Pool, ranking: Sequence[Entry]) -> Finalists:
    """A role is missing where nothing can play it, such as the second best of one candidate."""
    by_name = {shot.name: shot for shot in pool.candidates}
    best, *rest = (by_name[entry.name] for entry in ranking)
    partner = [shot for shot in rest if shot.task_id != best.task_id][:1]
    shown_by: Finalists = {
        "best": (best,),
        "second": tuple(rest[:1]),
        "two-shot": (*partner, best) if partner else (),
        "reference": tuple(shot for shot in pool.references if shot.task_id == best.task_id),
        "worst": tuple(rest[-1:]),
        "first": (pool.first,),
        "random": (pool.random,),
    }
    return {"none": (), **{role: shown for role, shown in shown_by.items() if shown}}


def trials(
    roles: Sequence[Role],
    shown_by: Finalists,
    split: Split,
    tasks: Sequence[Task],
    style: Style,
    decoding: Decoding,
    *,
    dropped: bool = False,
) -> list[Assignment]:
    """The held-out set flatters no prompt, which chose it, so the primary pair meets all other problems.

    With `dropped`, the roles meet those other problems alone, which completes their held-out scores.
    """
    seen = {task.statement for task in split.inputs(tasks)}  # contests repeat a problem under other names
    outside, kept = [task for task in tasks if task.statement not in seen], set(split.held_out)
    held_out = [task for task in outside if task.task_id in kept]
    if not held_out:
        raise SelfshotError("Every held-out problem repeats an input problem: add problems that differ.")
    rest, pairs = [task for task in outside if task.task_id not in kept], []
    for role in (role for role in roles if role in shown_by):
        met = rest if dropped else outside if role in PRIMARY else held_out
        pairs += decoded(role, style.template(shown_by[role]), decoding, met)
    return pairs
