"""The plainest solver: one prompt, one decoding, and every sample in the order found."""

from dataclasses import dataclass

from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.solvers.prompts import Template
from selfshot.solvers.solver import Program, Steps, generate, programs_of


@dataclass(frozen=True)
class Decode:
    template: Template
    decoding: Decoding

    def solve(self, task: Task) -> Steps[list[Program]]:
        request = self.template.request(task, self.decoding)
        (outcome,) = yield from generate([request])
        return programs_of(task, request, outcome)
