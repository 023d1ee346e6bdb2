"""The protocol of a solver: a generator that yields what it needs, and returns programs, best first."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol, TypeVar, cast

from selfshot.judge import Verdict
from selfshot.models.requests import Outcome, Request, Sample
from selfshot.problems import Example, Task
from selfshot.problems.extraction import extract_program

T = TypeVar("T")
Evidence = dict[str, float]  # that a program which passes its examples is right: see `solvers.evidence`


@dataclass(frozen=True)
class Program:
    text: str  # whole, as it is judged
    sample: Sample | None = None  # that it came from
    evidence: Evidence | None = field(default=None, compare=False)  # added by a recipe with a confidence


@dataclass(frozen=True)
class Check:
    program: str
    example: Example
    time_limit: float | None = None  # CPU seconds, where less than the task's own will do


# Each yield is a list of requests or a list of checks, and is answered with their outcomes or verdicts.
Steps = Generator[Sequence[Request] | Sequence[Check], list[Any], T]


class Solver(Protocol):
    """A frozen dataclass whose fields, which are all its settings and prompts, can be written as JSON."""

    def solve(self, task: Task) -> Steps[list[Program]]: ...


def generate(requests: Sequence[Request]) -> Steps[list[Outcome]]:
    """Asking again with a larger `quota` or more `samples` goes on from there, and costs only the rest."""
    return (yield list(requests))


def check(
    programs: Sequence[Program], examples: Sequence[Example], time_limit: float | None = None
) -> Steps[list[list[Verdict]]]:
    """Run each program on each example, in the sandbox."""
    verdicts = iter((yield [Check(p.text, example, time_limit) for p in programs for example in examples]))
    return [list(islice(verdicts, len(examples))) for _ in programs]


def programs_of(task: Task, request: Request, outcome: Outcome) -> list[Program]:
    """One for each sample: a continuation joined to the task's prompt, or the code in a chat's reply."""
    if isinstance(request.context, str):
        return [Program(task.program(sample.completion), sample) for sample in outcome.samples]
    return [Program(extract_program(sample.completion, task), sample) for sample in outcome.samples]


def relayed(steps: Any, answer: Callable[[Any], Steps[Any]]) -> Steps[list[Program]]:
    """Run what a solver returned, with each of its questions going through `answer`."""
    answers = None
    while isinstance(steps, Generator):
        try:
            asked = steps.send(answers)
        except StopIteration as stop:
            steps = stop.value
        else:
            answers = yield from answer(asked)
    return cast("list[Program]", steps)  # the session refuses anything else
