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


def name_finalists(pool: Pool, ranking: Sequence[Entry], rivals: Sequence[Role] = PAPER) -> Finalists:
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
    wanted = {*PRIMARY, *BASELINES, *rivals}
    return {"none": (), **{role: shown for role, shown in shown_by.items() if shown and role in wanted}}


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
    """The primary pair meets every problem that the split tests, and the other roles the held-out ones.

    With `dropped`, the roles meet the problems that abridging dropped, which completes their held-out scores.
    """
    outside, kept = split.tested(tasks), set(split.held_out)
    held_out = [task for task in outside if task.task_id in kept]
    if not held_out:
        raise SelfshotError("Every held-out problem repeats an input problem: add problems that differ.")
    rest, pairs = [task for task in outside if task.task_id not in kept], []
    for role in (role for role in roles if role in shown_by):
        met = rest if dropped else outside if role in PRIMARY else held_out
        pairs += decoded(role, style.template(shown_by[role]), decoding, met)
    return pairs
