"""Which problems choose a recipe, and which test it. None does both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from selfshot.errors import SelfshotError
from selfshot.experiments.improve.settings import Dividing
from selfshot.experiments.overlap import Seen
from selfshot.files import digest
from selfshot.problems import Problem, Task, identity, load_problems
from selfshot.problems.loading import NoSuchSplit
from selfshot.workflow.run import ProblemSet

TRAINING_SPLITS = ("train", "validation")
FEWEST_MAKING = 2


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
        return self._division

    @cached_property
    def _given(self) -> dict[str, Problem]:
        return self.main.load()

    @cached_property
    def _division(self) -> Division:
        test = dict(self._given)
        if self.settings is None:
            return Division(test, {}, "")
        seed = self.settings.split_seed or 0
        if self.extra:
            sets = [[p for p in each.load().values() if p.split != "test"] for each in self.extra]
            source = ", ".join(each.settings.problems for each in self.extra)
        elif (own_test := self._own_test()) and any(sets := self._own_training(own_test)):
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

    def _own_test(self) -> dict[str, Problem]:
        settings = self.main.settings
        if settings.problem_split or all(problem.split == "test" for problem in self._given.values()):
            return self._given
        return {problem.task_id: problem for problem in self._split("test", settings.limit)}

    def _own_training(self, test: dict[str, Problem]) -> list[list[Problem]]:
        """`limit` and `problem_split` choose among the test problems only."""
        tested = {problem.split for problem in test.values()}
        return [own for name in TRAINING_SPLITS if name not in tested and (own := self._split(name, None))]

    def _split(self, name: str, limit: int | Literal["auto"] | None) -> list[Problem]:
        """The problems are read again only if some were left unread."""
        settings = self.main.settings
        is_cut = isinstance(settings.limit, int) and settings.limit <= len(self._given)
        if not (settings.problem_split or is_cut):
            return [problem for problem in self._given.values() if problem.split == name]
        try:
            return load_problems(replace(settings, problem_split=name, limit=limit))
        except NoSuchSplit:
            return []


def set_aside(training: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Half to race on, and half to make prompts from, of which none is like one in the race."""
    middle = (len(training) + 1) // 2
    racing, seen = list(training[:middle]), Seen()
    seen.add((task.task_id.partition("/")[2], task.statement) for task in racing)
    making = [t for t in training[middle:] if not seen.has(t.task_id.partition("/")[2], t.statement)]
    if len(making) < FEWEST_MAKING:
        raise SelfshotError(
            f"Making prompts needs {2 * FEWEST_MAKING} distinct training problems, half of them for the "
            f"race, and there are {len(racing) + len(making)}: raise `train_share`, or give `train_problems`."
        )
    return racing, making
