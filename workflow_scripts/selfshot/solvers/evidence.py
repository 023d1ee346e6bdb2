"""What tells a right program from a wrong one, where both pass the examples."""

import ast
import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from selfshot.problems import Task
from selfshot.problems.replies.definitions import definition
from selfshot.problems.statements import FUNCTIONS, split
from selfshot.solvers.agreement import Behaviour, behaviours
from selfshot.solvers.attempts import unused_parameters
from selfshot.solvers.solver import Evidence, Program, Steps

FEATURES = ("first", "logprob", "loops", "unused", "results", "sameness", "agreement")
TIME_LIMIT = 0.5  # CPU seconds for all of a program's new inputs
USUAL_AGREEMENT = 0.8  # counts as one more program's, so that a lone program has a value


def evidence(task: Task, passing: Sequence[Program], first: str) -> Steps[list[Evidence]]:
    """`first` is the program that was tried first. A feature that cannot be had is left out."""
    observed = yield from behaviours(task, passing, TIME_LIMIT)
    return [
        {"first": float(program.text == first)}
        | dict(_written(task, program))
        | dict(_run(observed[place], [*observed[:place], *observed[place + 1 :]]))
        for place, program in enumerate(passing)
    ]


def _written(task: Task, program: Program) -> Iterator[tuple[str, float]]:
    if program.sample and program.sample.logprob is not None:
        yield "logprob", -math.log1p(abs(program.sample.logprob))
    statements, name = split(program.text), (task.entry_point or "").rpartition(".")[2]
    asked = next(filter(None, (definition(each, name) for each in reversed(statements))), None)
    if isinstance(asked, FUNCTIONS):
        yield "unused", float(bool(unused_parameters(asked)))
    roots = [asked] if asked else [each.node for each in statements]
    nodes = (node for root in roots if root for node in ast.walk(root))
    yield "loops", float(any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in nodes))


def _run(own: Behaviour, others: Sequence[Behaviour]) -> Iterator[tuple[str, float]]:
    """A program that answers most inputs alike passes an example by luck."""
    if len(own) < 2 or not any(own):
        return
    new = [result for result in own[1:] if result]
    yield "results", math.log(len({*own} - {None}))
    yield "sameness", (new.count(own[0] or "") + 0.5) / (len(new) + 1)
    shares = [fmean(a == b for a, b in zip(own, other, strict=False)) for other in others if any(other)]
    yield "agreement", fmean([USUAL_AGREEMENT, *shares])
