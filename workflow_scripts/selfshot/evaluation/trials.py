"""A trial is one recipe on one problem: first solved, then judged on the hidden tests."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from selfshot.judge import Judge, Verdict
from selfshot.models.requests import Cost, Outcome, Request, search_key
from selfshot.problems import Problem
from selfshot.problems.replies.reasoning import without_reasoning
from selfshot.progress import Progress
from selfshot.solvers.solver import Evidence

_NO_CODE = re.compile(r"\s*(?:```\w*\s*){0,2}")


def searches_of(outcomes: Mapping[Request, Outcome]) -> dict[str, Cost]:
    """The value for `Solved.searches`."""
    return {search_key(r): o.cost for r, o in outcomes.items()}


@dataclass(frozen=True)
class Score:
    """What one recipe found on one problem, and what that cost: a row of the tidy table."""

    task_id: str
    samples: int
    correct: int
    distinct: int
    distinct_correct: int
    unfinished: int
    forward_passes: int
    # Per sample, in the order found: the forward passes spent by then, and whether it passed.
    trace: tuple[tuple[int, bool], ...] = ()
    prompt_tokens: int = 0
    cut_off: int = 0  # samples that reached the limit on their length
    empty: int = 0  # other samples, that hold nothing besides reasoning and bare fences
    exact: bool = True  # see `Outcome`

    @classmethod
    def of(cls, task_id: str, outcome: Outcome, passed: Sequence[bool]) -> "Score":
        judged = list(zip(outcome.samples, passed, strict=True))
        return cls(
            task_id=task_id,
            samples=len(judged),
            correct=sum(passed),
            distinct=len({sample.completion for sample in outcome.samples}),
            distinct_correct=len({sample.completion for sample, ok in judged if ok}),
            unfinished=outcome.unfinished,
            forward_passes=outcome.forward_passes,
            trace=tuple((sample.forward_passes, ok) for sample, ok in judged),
            prompt_tokens=outcome.prompt_tokens,
            cut_off=sum(sample.truncated for sample in outcome.samples),
            empty=sum(
                not sample.truncated and bool(_NO_CODE.fullmatch(without_reasoning(sample.completion)))
                for sample in outcome.samples
            ),
            exact=outcome.exact,
        )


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
    # The same by `search_key`, with forward passes as the tokens written
    searches: dict[str, Cost] = field(default_factory=dict, kw_only=True, compare=False)
    # By program, for those that passed their examples under a recipe with a confidence
    evidence: dict[str, Evidence] = field(default_factory=dict, kw_only=True, compare=False)


@dataclass(frozen=True)
class Judged(Solved):
    verdicts: tuple[Verdict, ...]  # one for each program

    @property
    def score(self) -> Score:
        return Score.of(self.trial.task_id, self.outcome, [verdict.passed for verdict in self.verdicts])


def validate(judge: Judge, problems: Mapping[str, Problem], solved: Sequence[Solved]) -> Iterator[Judged]:
    verdicts = judge.verdicts((problems[s.trial.task_id], program) for s in solved for program in s.programs)
    progress = Progress(len(solved), "sets of samples")
    for each in solved:
        yield Judged(**vars(each), verdicts=tuple(islice(verdicts, len(each.programs))))
        progress.advance()


def pass_at_k(n: int, c: int, k: int) -> float:
    """The chance that k of n draws, c of them correct, include a correct one; pass@any where n < k."""
    if c == 0:
        return 0.0
    if n - c < k:
        return 1.0
    return 1 - math.comb(n - c, k) / math.comb(n, k)
