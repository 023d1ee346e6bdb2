"""A trial is one recipe on one problem: first solved, then judged on the hidden tests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from selfshot.judge import Judge, Verdict
from selfshot.models.requests import Outcome, Request
from selfshot.problems import Problem
from selfshot.progress import Progress


@dataclass(frozen=True)
class Cost:
    """In tokens. A prompt is counted for every call that it is sent in, shared prefix or not."""

    prompt: float = 0
    written: float = 0

    @classmethod
    def of(cls, outcome: Outcome) -> "Cost":
        return cls(outcome.prompt_tokens, sum(sample.tokens for sample in outcome.samples))

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        costs = list(costs)
        return cls(sum(cost.prompt for cost in costs), sum(cost.written for cost in costs))


@dataclass(frozen=True)
class Trial:
    label: str  # the recipe's name
    task_id: str
    request: Request | None  # the first that its solver made


@dataclass(frozen=True)
class Solved:
    trial: Trial
    outcome: Outcome  # the programs' samples, and all that the solver spent
    programs: tuple[str, ...]
    costs: tuple[Cost, ...] = field(default=(), kw_only=True)  # one for each search that it made


@dataclass(frozen=True)
class Judged(Solved):
    verdicts: tuple[Verdict, ...]  # one for each program


def validate(judge: Judge, problems: Mapping[str, Problem], solved: Sequence[Solved]) -> Iterator[Judged]:
    verdicts = judge.verdicts((problems[s.trial.task_id], program) for s in solved for program in s.programs)
    progress = Progress(len(solved), "sets of samples")
    for each in solved:
        yield Judged(**vars(each), verdicts=tuple(islice(verdicts, len(each.programs))))
        progress.advance()
