"""Where prompts are tried while they are made: on problems set aside for it, within a budget of tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from selfshot.evaluation.solving import generate_what_fits, solve
from selfshot.evaluation.trials import Cost, Judged, validate
from selfshot.experiments.preflight import fits
from selfshot.judge import Judge
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding, Outcome, Request
from selfshot.problems import Problem, Task
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe

PROBED = 4  # problems that tell what a call costs
ROOM = 128  # tokens of the context that a prompt must leave for the longest problem's program


class Bench:
    """A call is made only if the most that it can cost is left.

    Stored replies count as if they were paid for, so a run that is resumed makes the same choices.
    """

    def __init__(
        self,
        backend: Backend,
        judge: Judge,
        problems: Mapping[str, Problem],
        greedy: Decoding,
        longest: Sequence[Task],
    ) -> None:
        self.tasks = [problem.task for problem in problems.values()]
        self.greedy, self.limit = greedy, 0
        self.trials: dict[tuple[Decode, str], Judged] = {}
        self.asked: list[Cost] = []
        self.backend, self._judge, self._problems, self._longest = backend, judge, problems, longest

    @property
    def cost(self) -> Cost:
        """Of the trials."""
        return Cost.total(_cost(each.outcome) for each in self.trials.values())

    @property
    def left(self) -> int:
        return self.limit - _tokens(Cost.total([self.cost, *self.asked]))

    def fits(self, template: Template) -> bool:
        return fits(self.backend, (template.request(task, self.greedy) for task in self._longest), ROOM)

    def price(self, template: Template) -> int:
        """About what one problem costs with this prompt."""
        tried = self.run(template, self.tasks[:PROBED]).values()
        return 1 + sum(_tokens(_cost(each.outcome)) for each in tried) // max(len(tried), 1)

    def run(
        self, template: Template, tasks: Sequence[Task], decoding: Decoding | None = None
    ) -> dict[str, Judged]:
        """One program for each task, by its id, for as many as the budget pays for."""
        solver = Decode(template, decoding or self.greedy)
        new = [task for task in dict.fromkeys(tasks) if (solver, task.task_id) not in self.trials]
        while new:
            left = self.left
            paid = sum(total <= left for total in accumulate(_most(solver.request(task)) for task in new))
            if not paid:
                break
            recipe = Recipe("making", solver, is_made=True)
            solved = solve([(recipe, task) for task in new[:paid]], self.backend, self._judge)
            for each in validate(self._judge, self._problems, solved):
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
        outcome = generate_what_fits(backend, [request], {request})[request]
        self.asked.append(_cost(outcome))
        return outcome


def has_passed(trial: Judged) -> bool:
    return any(verdict.passed for verdict in trial.verdicts)


def _cost(outcome: Outcome) -> Cost:
    return Cost(outcome.prompt_tokens, outcome.forward_passes)


def _tokens(cost: Cost) -> int:
    return int(cost.prompt + cost.written)


def _most(request: Request) -> int:
    """Code takes about a token for 3 bytes. A message's `repr` stands for the chat template's own text."""
    return len(str(request.context).encode()) // 2 + request.decoding.max_tokens
