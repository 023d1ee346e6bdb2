"""BRAINSTORM on one new problem."""

from collections.abc import Callable, Sequence

from selfshot.brainstorm import prompts
from selfshot.brainstorm.settings import Prompting
from selfshot.brainstorm.thoughts import Thought, best, collect
from selfshot.models.backend import Backend
from selfshot.problems import Problem
from selfshot.problems.extraction import extract_program

Scorer = Callable[[Sequence[tuple[str, str]]], list[float]]


def ranked_thoughts(
    generator: Backend, score: Scorer, settings: Prompting, problem: Problem
) -> list[tuple[Thought, float]]:
    """Return the thoughts with their scores, best first."""
    statement = prompts.describe(problem)
    thoughts = collect(generator.generate(prompts.for_thoughts(settings, problem.task_id, statement)))
    scores = score([(statement, thought.text) for thought in thoughts])
    return [(thoughts[i], scores[i]) for i in best(scores, len(scores), settings.seed)]


def programs(
    generator: Backend, settings: Prompting, problem: Problem, kept: Sequence[Thought], count: int
) -> list[str]:
    """Share `count` programs among the thoughts. Those of the first thought come first."""
    statement = prompts.describe(problem)
    requests = [
        prompts.for_programs(settings, problem.task_id, f"solve {i}", statement, thought.text, share)
        for i, thought in enumerate(kept)
        if (share := len(range(i, count, len(kept))))
    ]
    outcomes = generator.generate(requests)
    return [extract_program(sample.completion, problem) for outcome in outcomes for sample in outcome.samples]
