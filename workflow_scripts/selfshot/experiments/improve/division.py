"""Which problems choose a recipe, and which test it. None does both."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from selfshot.errors import SelfshotError
from selfshot.experiments.improve.settings import Dividing
from selfshot.experiments.overlap import Seen
from selfshot.files import digest
from selfshot.problems import Problem, identity, load_problems
from selfshot.problems.loading import NoSuchSplit
from selfshot.workflow.run import ProblemSet

TRAINING_SPLITS = ("train", "validation")


@dataclass(frozen=True)
class Division:
    test: dict[str, Problem]
    training: dict[str, Problem]  # in the order that they are raced in, under ids of their own
    source: str  # of the training problems, in words
    overlapping: int = 0  # training problems that were left out for being test problems too


@dataclass(frozen=True)
class DividedProblems:
    main: ProblemSet
    extra: Sequence[ProblemSet]
    settings: Dividing | None  # None where there is no race

    @property
    def key(self) -> str:
        return digest(self.main.key, [each.key for each in self.extra], self.settings)

    def load(self) -> dict[str, Problem]:
        division = self.divide()
        return division.test | division.training

    def origins(self) -> set[str]:
        return {origin for each in (self.main, *self.extra) for origin in each.origins()}

    def divide(self) -> Division:
        test = self.main.load()
        if self.settings is None:
            return Division(test, {}, "")
        seed = self.settings.split_seed or 0
        if self.extra:
            sets = [[p for p in each.load().values() if p.split != "test"] for each in self.extra]
            source = ", ".join(each.settings.problems for each in self.extra)
        elif (own_test := self._own_test(test)) and any(sets := self._own_training(own_test)):
            test, source = own_test, "the benchmark's own training and validation splits"
        else:
            shuffled = sorted(test, key=lambda name: digest(seed, "share", name))
            drawn = shuffled[: max(1, round(self.settings.train_share * len(test)))]
            sets, source = [[test.pop(name) for name in drawn]], "a seeded share of the problems"
        seen = Seen()
        seen.add((identity(problem), problem.statement) for problem in test.values())
        named = {f"train-{n}/{p.task_id}": p for n, each in enumerate(sets, 1) for p in each}
        kept = [name for name, problem in named.items() if not seen.has(identity(problem), problem.statement)]
        if not (test and kept):
            raise SelfshotError(
                f"No {'training' if test else 'test'} problem is left, with {source} for training: give "
                "`train_problems` that differ from the test problems, or test a `recipe` without a race."
            )
        kept.sort(key=lambda name: digest(seed, name))
        training = {name: replace(named[name], task_id=name) for name in kept}
        return Division(test, training, source, len(named) - len(kept))

    def _own_test(self, given: dict[str, Problem]) -> dict[str, Problem]:
        if self.main.settings.problem_split:
            return given
        try:
            return {p.task_id: p for p in load_problems(replace(self.main.settings, problem_split="test"))}
        except NoSuchSplit:
            return {}

    def _own_training(self, test: dict[str, Problem]) -> list[list[Problem]]:
        """`limit` and `problem_split` choose among the test problems only."""
        sets = []
        for split in TRAINING_SPLITS:
            with suppress(NoSuchSplit):
                if all(problem.split != split for problem in test.values()):
                    sets.append(load_problems(replace(self.main.settings, problem_split=split, limit=None)))
        return sets
