"""BRAINSTORM with a trained ranker, as a solver for new problems."""

import logging
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from selfshot.analysis.words import printable
from selfshot.experiments.brainstorm import prompts
from selfshot.experiments.brainstorm.settings import Prompting
from selfshot.experiments.brainstorm.thoughts import Thought, best, collect
from selfshot.problems import Task
from selfshot.solvers.decode import Pooled
from selfshot.solvers.solver import Program, Steps, generate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RankedThoughts:
    """Share `programs` among the `kept` best thoughts. Those of the best come first."""

    ranker: str  # its file
    prompting: Prompting
    kept: int
    programs: int

    def solve(self, task: Task) -> Steps[list[Program]]:
        task = prompts.posed(task)
        thoughts, scores = yield from scored_thoughts(self.ranker, self.prompting, task)
        order = best(scores, len(scores), self.prompting.seed)
        kept = order[: min(self.kept, self.programs)]
        for place, i in enumerate(order, 1):
            title = f"{place}. score {scores[i]:.3f}, instruction {thoughts[i].instruction + 1}"
            text = textwrap.indent(printable(thoughts[i].text) or "(empty)", "    ")
            log.info("%s\n%s\n", f"{title}, kept" if i in kept else title, text)
        parts = (
            prompts.from_thought(
                self.prompting, f"solve {n}", thoughts[i].text, len(range(n, self.programs, len(kept)))
            )
            for n, i in enumerate(kept)
        )
        return (yield from Pooled(tuple(parts)).solve(task))


def scored_thoughts(
    ranker: str, prompting: Prompting, task: Task
) -> Steps[tuple[Sequence[Thought], list[float]]]:
    thoughts = collect((yield from generate(prompts.for_thoughts(prompting, task))))
    return thoughts, _scorer(ranker)([(task.statement, thought.text) for thought in thoughts])


@cache
def _scorer(path: str) -> Callable[[Sequence[tuple[str, str]]], list[float]]:
    from selfshot.experiments.brainstorm.ranker import Ranker  # imports torch

    return Ranker.load(Path(path)).score
