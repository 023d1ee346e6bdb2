"""The plainest solvers: a prompt, a decoding, and every sample in the order found."""

from dataclasses import dataclass

from selfshot.models.requests import Decoding, Request
from selfshot.problems import Task
from selfshot.solvers.prompts import Template
from selfshot.solvers.solver import Program, Steps, generate, programs_of


@dataclass(frozen=True)
class Decode:
    template: Template
    decoding: Decoding

    def request(self, task: Task) -> Request:
        return self.template.request(task, self.decoding)

    def solve(self, task: Task) -> Steps[list[Program]]:
        return Pooled((self,)).solve(task)


@dataclass(frozen=True)
class Pooled:
    """The samples of several prompts, those of the first prompt first."""

    parts: tuple[Decode, ...]

    def solve(self, task: Task) -> Steps[list[Program]]:
        requests = [part.request(task) for part in self.parts]
        outcomes = yield from generate(requests)
        return [
            program for pair in zip(requests, outcomes, strict=True) for program in programs_of(task, *pair)
        ]
