"""A trial is one request about one problem. A stage that uses the model decodes trials, then judges them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from selfshot.analysis.metrics import Score
from selfshot.judge import Judge, Verdict
from selfshot.models.backend import Backend
from selfshot.models.requests import Outcome, Request
from selfshot.problems import Problem
from selfshot.problems.extraction import extract_program
from selfshot.progress import Progress


@dataclass(frozen=True)
class Trial:
    label: str  # what is on trial: a prompt, a strategy, a thought
    task_id: str
    request: Request


@dataclass(frozen=True)
class Decoded:
    trial: Trial
    outcome: Outcome


@dataclass(frozen=True)
class Judged:
    trial: Trial
    outcome: Outcome
    programs: tuple[str, ...]  # one for each sample, as are the verdicts
    verdicts: tuple[Verdict, ...]

    @property
    def score(self) -> Score:
        return Score.of(self.trial.task_id, self.outcome, [verdict.passed for verdict in self.verdicts])


def deal(
    trials: Iterable[Trial],
    shard: int,
    shards: int,
    together: Callable[[Trial], Hashable] = lambda trial: trial.request.context,
) -> list[Trial]:
    """One shard's trials, in order. Those with equal `together` share a shard, as equal contexts must."""
    groups: dict[Hashable, int] = {}
    return [trial for trial in trials if groups.setdefault(together(trial), len(groups)) % shards == shard]


def decode(generator: Backend, trials: Sequence[Trial]) -> list[Decoded]:
    """Requests with one context go in successive calls, so that the later find the earlier's nodes stored."""
    requests = dict.fromkeys(trial.request for trial in trials)
    seen: Counter[Hashable] = Counter()
    waves = defaultdict(list)
    for request in requests:
        waves[seen[request.context]].append(request)
        seen[request.context] += 1
    progress = Progress(len(requests), "requests")
    outcomes: dict[Request, Outcome] = {}
    for wave in waves.values():
        outcomes.update(zip(wave, generator.generate(wave, progress.advance), strict=True))
    return [Decoded(trial, outcomes[trial.request]) for trial in trials]


def validate(judge: Judge, problems: Mapping[str, Problem], decoded: Sequence[Decoded]) -> Iterator[Judged]:
    programs = [_programs(one, problems[one.trial.task_id]) for one in decoded]
    verdicts = judge.verdicts(
        (problems[one.trial.task_id], program)
        for one, own in zip(decoded, programs, strict=True)
        for program in own
    )
    progress = Progress(len(decoded), "sets of samples")
    for one, own in zip(decoded, programs, strict=True):
        yield Judged(one.trial, one.outcome, own, tuple(islice(verdicts, len(own))))
        progress.advance()


def program_of(request: Request, problem: Problem, completion: str) -> str:
    return (
        problem.program(completion)
        if isinstance(request.context, str)
        else extract_program(completion, problem)
    )


def _programs(decoded: Decoded, problem: Problem) -> tuple[str, ...]:
    return tuple(
        program_of(decoded.trial.request, problem, one.completion) for one in decoded.outcome.samples
    )
