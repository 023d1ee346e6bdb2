"""The steps of `selfshot check` that every experiment takes."""

import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from selfshot.analysis.words import printable
from selfshot.evaluation.solving import solve
from selfshot.evaluation.trials import validate
from selfshot.models.requests import Outcome, Request
from selfshot.problems import Problem, Task
from selfshot.search.backends import open_generator
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.workflow.run import JudgeSetup, Run

PROBED = 4  # problems that the speed is measured on
LISTED = 10  # problems whose failing example is shown
BRIEF = 80  # characters of an example


class Probe:
    """A reply to look at, and a few timed requests from which a whole run is estimated."""

    def __init__(self, run: Run) -> None:
        self._run, self._remote = run, run.backend.capabilities.remote
        # Without the store a local model does real work. A server's stored replies were paid for.
        self._backend = (
            run.backend if self._remote else open_generator(replace(run.backend.settings, store=None))
        )
        self._unit = "completion tokens" if self._remote else "forward passes"
        self._rate: float | None = None  # passes a second, all jobs together

    def reply(self, solver: Decode, task: Task, problem: Problem) -> Iterator[str]:
        confined = self._run.judge.settings.sandbox
        yield "Sandbox: on." if confined else "Sandbox: OFF, so programs run with your rights."
        yield f"Model: {self._backend.describe()}{'' if self._remote else '; every problem fits'}."
        with self._run.judge.open() as judge:
            solved = solve([(Recipe("check", solver), task)], self._backend, judge)
            (judged,) = validate(judge, {task.task_id: problem}, solved)
        sections = {
            f"The prompt for {task.task_id}": Template(solver.request(task).context).text,
            f"The reply ({judged.verdicts[0].result})": judged.outcome.samples[0].completion,
        }
        for title, text in sections.items():
            yield f"\n{title}:\n{textwrap.indent(printable(text.rstrip()), '  | ', lambda _: True)}"

    def warnings(self, longest: Request) -> Iterator[str]:
        return (f"\nWarning: {sentence}" for sentence in self._backend.warnings(longest))

    def measure(self, requests: Sequence[Request]) -> tuple[list[Outcome], str]:
        started, calls = time.monotonic(), self._backend.calls
        outcomes = self._backend.generate(requests)
        rate = max(sum(outcome.forward_passes for outcome in outcomes), 1) / (time.monotonic() - started)
        if self._remote and calls == self._backend.calls:
            return outcomes, "\nSpeed: not measured, since the store had the replies. A new run takes"
        jobs = 1 if self._remote else self._run.running.shards
        self._rate = rate * jobs
        speed = f"{rate:,.0f} {self._unit} a second in one job"
        return outcomes, f"\nSpeed: {speed}. With {jobs} at once, a new run takes"

    def estimate(self, passes: float, prompt_tokens: float, case: str = "") -> str:
        parts = [f"{passes:,.0f} {self._unit}"]
        parts += [f"{prompt_tokens:,.0f} prompt tokens"] if self._remote else []
        parts += [f"{passes / self._rate / 60:,.1f} minutes"] if self._rate else []
        return f"  up to about {' and '.join(parts)}{case}"


def example_lines(problems: Mapping[str, Problem], judge: JudgeSetup) -> Iterator[str]:
    """How many problems show examples, and which references fail their own."""
    shown = {name: problem for name, problem in problems.items() if problem.examples}
    count = sum(len(problem.examples) for problem in shown.values())
    yield f"Examples: {len(shown)} of {len(problems)} problems have some, {count:,} in all."
    runs = [
        (name, example, replace(problem, tests=example.tests), problem.program(problem.reference))
        for name, problem in shown.items()
        if problem.reference is not None
        for example in problem.examples
    ]
    failed: dict[str, str] = {}
    with judge.open() as opened:
        verdicts = opened.attempts((posed, program) for _, _, posed, program in runs)
        for (name, example, _, _), verdict in zip(runs, verdicts, strict=True):
            if not verdict.passed:
                got = f"gives {verdict.actual}" if verdict.actual else verdict.detail or verdict.result
                failed.setdefault(name, f"  {name}: {_brief(example.text)} ({_brief(got)})")
    if failed:
        fail = "1 reference fails its" if len(failed) == 1 else f"{len(failed)} references fail their"
        yield f"{fail} own examples, which may be wrong or have several right answers:"
        yield from list(failed.values())[:LISTED]
        if others := list(failed)[LISTED:]:
            yield f"  and {', '.join(others)}"
    elif runs:
        yield "Every reference passes its own examples."


def _brief(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= BRIEF else f"{line[: BRIEF - 3]}..."


def sample_length(outcomes: Sequence[Outcome]) -> float:
    samples = sum(len(outcome.samples) + outcome.unfinished for outcome in outcomes)
    return sum(outcome.forward_passes for outcome in outcomes) / max(samples, 1)
