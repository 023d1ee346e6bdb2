"""A prompt file or a trained ranker as a recipe, which writes a set number of programs."""

from dataclasses import dataclass, replace
from pathlib import Path

from selfshot.models.backend import Backend, Capabilities
from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.solvers.decode import Decode, Pooled
from selfshot.solvers.given import Given
from selfshot.solvers.prompts import Template
from selfshot.solvers.solver import Program, Solver, Steps, generate, programs_of
from selfshot.solvers.thoughts.card import Card
from selfshot.solvers.thoughts.solver import RankedThoughts

TRIES = 5  # programs to sample where tests can choose among them
TEMPERATURE = 0.7  # of the programs that follow a greedy one


@dataclass(frozen=True)
class Prompted:
    """Takes the place of a `Method`. Its programs are judged on the tests alone, in the order written."""

    path: Path
    found: Given | Card
    programs: int | None = None
    thoughts: int | None = None
    seed: int | None = None

    def confidence_for(self, task: Task, model: Backend) -> None:
        return None

    def solver_for(self, task: Task, capabilities: Capabilities) -> tuple[Solver, None]:
        samples = self.programs or (TRIES if task.examples else 1)
        if isinstance(self.found, Card):
            return self._ranked(self.found, samples), None
        return self._decoded(self.found, capabilities, samples), None

    def _ranked(self, card: Card, programs: int) -> Solver:
        seed = card.prompting.seed if self.seed is None else self.seed
        prompting = replace(card.prompting, thoughts=self.thoughts or card.prompting.thoughts, seed=seed)
        return RankedThoughts(str(self.path), prompting, card.settings.thoughts_kept, programs)

    def _decoded(self, prompt: Given, capabilities: Capabilities, samples: int) -> Solver:
        """Without `programs`, an exported greedy prompt gives one, and HPB all that its quota finds."""
        template, exported = prompt.template, prompt.exported
        decoding, count = (exported.decoding, self.programs) if exported else (Decoding("greedy"), samples)
        decoding = decoding if self.seed is None else replace(decoding, seed=self.seed)
        if decoding.method == "sampling":
            return Decode(template, replace(decoding, samples=samples))
        if decoding.method == "hpb" and capabilities.logprobs:
            return FirstFound(template, decoding, count) if count else Decode(template, decoding)
        greedy = Decode(template, replace(decoding, method="greedy"))  # as the prompt's own request body does
        if not count or count == 1:
            return greedy
        rest = replace(decoding, method="sampling", samples=count - 1, temperature=TEMPERATURE)
        return Pooled((greedy, Decode(template, rest)))


@dataclass(frozen=True)
class FirstFound:
    """HPB's first `count` samples, however many passes they take, up to the cost of sampling them."""

    template: Template
    decoding: Decoding
    count: int

    def solve(self, task: Task) -> Steps[list[Program]]:
        quota, most = 1, max(self.decoding.quota, self.count * self.decoding.max_tokens)
        while True:
            request = self.template.request(task, replace(self.decoding, quota=quota))
            (outcome,) = yield from generate([request])
            spent = outcome.forward_passes  # less than the quota once the tree is exhausted
            if len(outcome.samples) >= self.count or not quota <= spent < most:
                return programs_of(task, request, outcome)[: self.count]
            quota = min(most, spent + spent // 2 + 1)
