"""Training problems, the session that tries recipes on them, and a budget of tokens for trying prompts."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate
from typing import Self

from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged, validate
from selfshot.models.backend import Backend, fits
from selfshot.models.requests import Cost, Outcome, Request
from selfshot.problems import Problem, Task
from selfshot.solvers.decode import Decode
from selfshot.solvers.recipe import Recipe

PROBED = 4  # problems that tell what a call costs
ROOM = 128  # tokens of the context that a prompt must leave for the longest problem's program


class Training:
    """`run` and `ask` make a call only if the most that it can cost is left of `limit`.

    Stored replies count as if they were paid for, so a run that is resumed makes the same choices.
    """

    def __init__(
        self, session: Session, problems: Mapping[str, Problem], others: Sequence[Task] = ()
    ) -> None:
        """A prompt must leave room for the `others` too. Nothing is learned from them."""
        self.session, self.problems, self.limit = session, problems, sys.maxsize
        self.tasks = [problem.task for problem in problems.values()]
        self.trials: dict[tuple[Decode, str], Judged] = {}
        self.asked: list[Cost] = []  # what each was paid for
        self._asked_tokens = 0
        self._longest = sorted([*others, *self.tasks], key=lambda task: -len(task.statement))[:3]

    @classmethod
    def on(cls, session: Session, problems: Mapping[str, Problem], tasks: Sequence[Task]) -> Self:
        """Of these tasks alone, with the examples that screening has left them."""
        return cls(session, {t.task_id: replace(problems[t.task_id], examples=t.examples) for t in tasks})

    @property
    def cost(self) -> Cost:
        """What the trials were paid for. The budget goes by `spent`, which no cache or timing changes."""
        bills = {key: cost for each in self.trials.values() for key, cost in each.searches.items()}
        return Cost.total(bills.values())

    @property
    def spent(self) -> int:
        return sum(_tokens(each.outcome) for each in self.trials.values()) + self._asked_tokens

    @property
    def left(self) -> int:
        return self.limit - self.spent

    def judged(self, assignments: Sequence[Assignment]) -> list[Judged]:
        """On all of each problem's tests, and outside the budget."""
        return list(validate(self.session.judge, self.problems, self.session.solve(assignments)))

    def fits(self, solver: Decode) -> bool:
        return fits(self.session.backend, map(solver.request, self._longest), ROOM)

    def price(self, solver: Decode) -> int:
        """About what one problem costs with this prompt."""
        tried = self.run(solver, self.tasks[:PROBED]).values()
        return 1 + sum(_tokens(each.outcome) for each in tried) // max(len(tried), 1)

    def run(self, solver: Decode, tasks: Sequence[Task]) -> dict[str, Judged]:
        """One program for each task, by its id, for as many as the budget pays for."""
        new = [task for task in dict.fromkeys(tasks) if (solver, task.task_id) not in self.trials]
        while new:
            left = self.left
            paid = sum(total <= left for total in accumulate(_most(solver.request(task)) for task in new))
            if not paid:
                break
            recipe = Recipe("trial", solver, is_learned=True)
            for each in self.judged([(recipe, task) for task in new[:paid]]):
                self.trials[solver, each.trial.task_id] = replace(
                    each, trial=replace(each.trial, request=None)
                )
            new = new[paid:]
        return {
            t.task_id: self.trials[solver, t.task_id] for t in tasks if (solver, t.task_id) in self.trials
        }

    def ask(self, backend: Backend, request: Request) -> Outcome | None:
        """Any model's answer, on the same budget. None if that cannot pay for it."""
        if _most(request) > self.left:
            return None
        is_own = backend is self.session.backend
        with nullcontext(self.session) if is_own else Session(backend) as session:
            (outcome,) = session.generate([request], optional={request})
        self.asked.append(outcome.cost)
        self._asked_tokens += _tokens(outcome)
        return outcome


def has_passed(trial: Judged) -> bool:
    return any(verdict.passed for verdict in trial.verdicts)


def _tokens(outcome: Outcome) -> int:
    return outcome.prompt_tokens + outcome.forward_passes


def _most(request: Request) -> int:
    """Code takes about a token for 3 bytes. A message's `repr` stands for the chat template's own text."""
    return len(str(request.context).encode()) // 2 + request.decoding.max_tokens
