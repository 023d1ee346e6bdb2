"""Show each task the solved problems that are most like it."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

from selfshot.errors import SelfshotError
from selfshot.problems import Task
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Demonstration, Template
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Program, Steps

SAME = 0.9  # the likeness from which two statements are taken for one problem's


@dataclass(frozen=True)
class Pool:
    solved: tuple[Demonstration, ...]
    shots: int  # shown to a task

    def __post_init__(self) -> None:
        if self.shots < 1:
            raise SelfshotError("A pool needs `shots` of 1 or more: correct the recipe.")

    def nearest(self, task: Task) -> list[Demonstration]:
        """The nearest last, by the cosine of their words, rare ones weighing more. Never the task's own."""
        holders = Counter(word for shot in self.solved for word in _words(shot.statement))

        def weight(words: frozenset[str]) -> float:
            return math.fsum(math.log((2 + len(self.solved)) / (1 + holders[word])) ** 2 for word in words)

        asked, likeness = _words(task.statement), {}
        for shot in self.solved:
            words = _words(shot.statement)
            alike = weight(asked & words) / (math.sqrt(weight(asked) * weight(words)) or 1)
            if alike < SAME and _number(shot.task_id) != _number(task.task_id):
                likeness[shot] = alike
        return sorted(likeness, key=lambda shot: -likeness[shot])[: self.shots][::-1]

    def shown_in(self, template: Template, task: Task) -> Template:
        return template.showing(self.nearest(task))


@dataclass(frozen=True)
class Nearest(Decode):
    pool: Pool

    def solve(self, task: Task) -> Steps[list[Program]]:
        return Decode(self.pool.shown_in(self.template, task), self.decoding).solve(task)


@dataclass(frozen=True)
class NearestSearch(Searcher):
    pool: Pool = field(kw_only=True)

    def solve(self, task: Task) -> Steps[list[Program]]:
        return Searcher.solve(replace(self, template=self.pool.shown_in(self.template, task)), task)


@lru_cache(maxsize=4096)
def _words(statement: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", statement.casefold()))


def _number(task_id: str) -> str:
    """`Mbpp/11` and `train-1/11` may be one problem in other words."""
    return task_id.rpartition("/")[2]
