"""A benchmark's own splits: one finds and ranks the prompts, and another tests them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from selfshot.errors import SelfshotError
from selfshot.experiments.brainstorm.settings import Sources
from selfshot.experiments.fewshot.settings import FewShot
from selfshot.experiments.overlap import Seen
from selfshot.files import digest
from selfshot.problems import Problem, identity
from selfshot.problems.formats import split_name
from selfshot.problems.loading import NoSuchSplit
from selfshot.workflow.run import ProblemSet, Run


@dataclass(frozen=True)
class OfficialSplits:
    name: str  # of the split that the input set comes from
    sources: Sequence[ProblemSet]
    source_limit: int | None
    test: ProblemSet
    unsplit: ProblemSet  # tested whole if it has no test split
    test_limit: int | None

    @classmethod
    def of(cls, run: Run, short_run: int | None = None) -> "OfficialSplits | None":
        settings, given = run.settings(FewShot), run.problems.settings
        if not settings.input_split:
            return None
        name, tested = split_name(settings.input_split), given.problem_split or "test"
        if name == split_name(tested):
            raise SelfshotError(
                f"`input_split` is {name}, the split that is tested: name another, such as train."
            )
        own = replace(given, problem_split=name, limit=None, start_date=None, end_date=None)
        sources = run.settings(Sources).sets(run)[1] or [run.problem_set(own)]
        test = run.problem_set(replace(given, problem_split=tested))
        limit = run.short_run(short_run) if short_run else None
        return cls(name, sources, settings.input_limit, test, run.problems, limit)

    @property
    def key(self) -> str:
        return digest(
            self.name, [s.key for s in (*self.sources, self.test)], self.source_limit, self.test_limit
        )

    def load(self) -> dict[str, Problem]:
        return self._tested | self.training

    def origins(self) -> set[str]:
        return {origin for each in (self.unsplit, *self.sources) for origin in each.origins()}

    @cached_property
    def training(self) -> dict[str, Problem]:
        """None is like a test problem. An id that is taken, as in APPS, gets the split's name before it."""
        seen, kept = Seen(), dict[str, Problem]()
        seen.add((identity(problem), problem.statement) for problem in self._tested.values())
        for problem in self._offered():
            if problem.split in (None, self.name) and not seen.has(identity(problem), problem.statement):
                task_id = problem.task_id
                while task_id in self._tested or task_id in kept:
                    task_id = f"{self.name}/{task_id}"
                kept[task_id] = replace(problem, task_id=task_id)
        if not kept:
            raise SelfshotError(
                f"No problem of the {self.name} split differs from the test problems: "
                "change `input_split` or `train_problems`."
            )
        return dict(list(kept.items())[: self.source_limit])

    def _offered(self) -> list[Problem]:
        try:
            return [problem for source in self.sources for problem in source.load().values()]
        except NoSuchSplit as error:
            raise SelfshotError(
                f'{self.test.settings.problems} has no split "{self.name}": change `input_split`, '
                "or give the training problems as `train_problems`."
            ) from error

    @cached_property
    def _tested(self) -> dict[str, Problem]:
        problems = None
        with suppress(NoSuchSplit):
            problems = self.test.load()
        if problems is None:
            problems = {name: p for name, p in self.unsplit.load().items() if p.split != self.name}
        if not problems:
            raise SelfshotError(
                f"{self.test.settings.problems} has only its {self.name} split: give it as `train_problems`, "
                "and the test problems as `problems`."
            )
        return dict(list(problems.items())[: self.test_limit])
