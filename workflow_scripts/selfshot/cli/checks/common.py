"""The steps that both experiments' checks take."""

import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfshot.cli.stages.preflight import fetch
from selfshot.cli.stages.trials import open_judge
from selfshot.fewshot.templates import Template
from selfshot.models.backend import Backend
from selfshot.models.requests import Outcome, Request
from selfshot.problems import Problem
from selfshot.search.backends import open_generator
from selfshot.workflow import trials
from selfshot.workflow.run import Run
from selfshot.workflow.trials import Trial


def try_model(run: Run, requests: Sequence[Request]) -> Backend:
    print(
        f"Sandbox: {'on' if run.config['sandbox'] else 'OFF, so programs run with your rights'}.", flush=True
    )
    fetch(run)
    model = run.model
    generator = open_generator(model if model.base_url else replace(model, store=None))  # to time real work
    generator.check(requests)
    local = f"on {model.device} in {model.dtype}; every problem fits"
    print(f"Model: {model.model} {f'at {model.base_url}' if model.base_url else local}.", flush=True)
    return generator


def show_reply(run: Run, generator: Backend, problem: Problem, request: Request) -> None:
    decoded = trials.decode(generator, [Trial("check", problem.task_id, request)])
    with open_judge(run) as judge:
        (judged,) = trials.validate(judge, {problem.task_id: problem}, decoded)
    sections = {
        f"The prompt for {problem.task_id}": Template(request.context).text,
        f"The reply ({judged.verdicts[0].result})": judged.outcome.samples[0].completion,
    }
    for title, text in sections.items():
        print(f"\n{title}:\n{textwrap.indent(_printable(text.rstrip()), '  | ', lambda _: True)}", flush=True)


def _printable(text: str) -> str:
    """A terminal would obey control characters in a model's text."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Probe:
    """A few timed requests, from which a whole run is estimated."""

    outcomes: Sequence[Outcome]
    served: bool
    rate: float | None  # passes a second, all jobs together; None if the store had the replies

    @classmethod
    def measure(cls, run: Run, generator: Backend, requests: Sequence[Request]) -> "Probe":
        served = bool(run.model.base_url)
        started, calls = time.monotonic(), getattr(generator, "calls", None)
        outcomes = generator.generate(requests)
        rate = max(sum(outcome.forward_passes for outcome in outcomes), 1) / (time.monotonic() - started)
        if served and calls == getattr(generator, "calls", None):
            print("\nSpeed: not measured, since the store had the replies. A new run takes")
            return cls(outcomes, served, None)
        jobs = 1 if served else run.config["shards"]
        probe = cls(outcomes, served, rate * jobs)
        print(f"\nSpeed: {rate:,.0f} {probe.unit} a second in one job. With {jobs} at once, a new run takes")
        return probe

    @property
    def unit(self) -> str:
        return "completion tokens" if self.served else "forward passes"

    def report(self, passes: float, prompt_tokens: float, case: str = "") -> None:
        parts = [f"{passes:,.0f} {self.unit}"]
        parts += [f"{prompt_tokens:,.0f} prompt tokens"] if self.served else []
        parts += [f"{passes / self.rate / 60:,.1f} minutes"] if self.rate else []
        print(f"  up to about {' and '.join(parts)}{case}")


def sample_length(outcomes: Sequence[Outcome]) -> float:
    samples = sum(len(outcome.samples) + outcome.unfinished for outcome in outcomes)
    return sum(outcome.forward_passes for outcome in outcomes) / max(samples, 1)
