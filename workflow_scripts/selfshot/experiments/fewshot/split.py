"""Which problems find and rank the prompts (the input set), and which test them (the held-out set)."""

import math
import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from selfshot.errors import SelfshotError, TooFewSolved
from selfshot.files import FORMAT_VERSION, require_version
from selfshot.problems import Task

STRIDE = 5  # the paper takes every fifth problem
MIN_INPUT = 2  # a candidate is scored on the other input problems


@dataclass(frozen=True)
class Split:
    input: tuple[str, ...]
    held_out: tuple[str, ...]
    abridged: bool = False  # chosen among problems that were solved without a prompt
    version: int = FORMAT_VERSION

    def inputs(self, tasks: Sequence[Task]) -> list[Task]:
        by_id = {task.task_id: task for task in tasks}
        return [by_id[task_id] for task_id in self.input]

    def tested(self, tasks: Sequence[Task]) -> list[Task]:
        """Abridging's held-out set flatters no prompt, so the problems that it dropped are tested too."""
        seen = {task.statement for task in self.inputs(tasks)}  # contests repeat a problem under other names
        kept = set(self.held_out)
        return [t for t in tasks if t.statement not in seen and (self.abridged or t.task_id in kept)]


@dataclass(frozen=True)
class _Written:
    input: list[str | int]
    held_out: list[str | int]
    abridged: bool = False
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class SplitRule:
    given: Split | None
    size: int | None = None
    seed: int | None = None
    spare: int = 1  # problems that the input set must leave; none where another split is tested

    def split(
        self, task_ids: Sequence[str], unsolved: Collection[str] | None, tested: Sequence[str] = ()
    ) -> Split:
        """With `tested`, those are held out, solved or not, and the input set comes from the others."""
        if self.given:
            self.require_enough(task_ids)
            return self.given
        apart = set(tested)
        offered = [task for task in task_ids if task not in apart]
        self.require_enough(offered)
        pool = [task for task in offered if task not in (unsolved or ())]
        chosen = choose(pool, self.size, self.seed, abridged=unsolved is not None, spare=self.spare)
        return Split(chosen.input, tuple(tested)) if tested else chosen

    def require_enough(self, task_ids: Sequence[str]) -> None:
        """Refuse a split that could not be made even if every problem were solved."""
        if self.given is None:
            choose(task_ids, self.size, None, abridged=False, spare=self.spare)
        elif unknown := sorted({*self.given.input, *self.given.held_out} - set(task_ids)):
            raise SelfshotError(
                f"`split` lists {unknown[0]}, which is not among this run's problems: "
                "set `problems`, `limit` and `skip_broken` as they were for that split."
            )


def choose(
    pool: Sequence[str], size: int | None, seed: int | None, *, abridged: bool, spare: int = 1
) -> Split:
    """Take every fifth problem; or `size` of them, evenly spaced; or with a seed, as many at random."""
    needed = size + spare if size else STRIDE * (MIN_INPUT - 1) + 1
    if len(pool) < needed:
        cause, remedy = (
            ("were solved", "raise `abridge_quota` or `limit`, use a stronger model, set `abridge=false`,")
            if abridged
            else ("were given", "add problems")
        )
        raise (TooFewSolved if abridged else SelfshotError)(
            f"Too few problems to split: {len(pool)} {cause} and {needed} are needed, "
            f"so {remedy} or set a smaller `input_size` (at least {MIN_INPUT})."
        )
    if seed is not None:
        places = random.Random(seed).sample(range(len(pool)), size or math.ceil(len(pool) / STRIDE))
    else:
        places = [i * len(pool) // size for i in range(size)] if size else list(range(0, len(pool), STRIDE))
    chosen = {pool[place] for place in places}
    return Split(
        tuple(task for task in pool if task in chosen),
        tuple(task for task in pool if task not in chosen),
        abridged,
    )


def parse(text: str, source: str) -> Split:
    try:
        written = msgspec.json.decode(text, type=_Written)
    except msgspec.DecodeError as error:
        raise SelfshotError(
            f"{source} is not a split ({error}): give a JSON object with the lists `input` and `held_out`."
        ) from error
    require_version(written.version, source)
    split = Split(tuple(map(str, written.input)), tuple(map(str, written.held_out)), written.abridged)
    if repeated := [task for task, count in Counter(split.input + split.held_out).items() if count > 1]:
        raise SelfshotError(f"{source} lists {repeated[0]} twice: give each problem one place.")
    if len(split.input) < MIN_INPUT or not split.held_out:
        raise SelfshotError(
            f"{source} is too small: list at least {MIN_INPUT} input problems and one held out."
        )
    return split
