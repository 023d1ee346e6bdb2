"""Order programs by how many others give the same results on new inputs, as CodeT and MBR-exec do."""

from collections import Counter

from selfshot.problems import Task
from selfshot.solvers.behaviour import behaviours
from selfshot.solvers.solver import Program, Steps


def by_agreement(
    task: Task, programs: list[Program], greedy: Program | None, time_limit: float | None
) -> Steps[list[Program]]:
    """Ties go to greedy, then to the likeliest for its length, then to the first found."""
    observed = dict(zip(programs, (yield from behaviours(task, programs, time_limit)), strict=True))
    votes = Counter(behaviour for behaviour in observed.values() if any(behaviour))
    return sorted(programs, key=lambda p: (-votes[observed[p]], p is not greedy, -_likelihood(p)))


def _likelihood(program: Program) -> float:
    sample = program.sample
    return sample.logprob / sample.tokens if sample and sample.logprob else 0.0
