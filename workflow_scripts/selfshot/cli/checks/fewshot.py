"""The check of the few-shot experiment, or of scoring given prompts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean

from selfshot.cli.checks.common import Probe, sample_length, show_reply, try_model
from selfshot.cli.stages.preflight import find_broken
from selfshot.fewshot import cost
from selfshot.fewshot.plan import Plan
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding
from selfshot.problems import Problem
from selfshot.workflow.run import Run

PROBED = 4  # problems that the speed is measured on
PROBE_QUOTA = 300
PROBE_SAMPLES = 2


def check(run: Run) -> None:
    print("Checking the few-shot run; `selfshot check brainstorm` checks the other.")
    plan = Plan(run)
    plan.require_servable("prompts" if plan.given else "default")
    problems = _check_problems(plan)
    templates = [plan.style.template(), *(one.template for one in plan.given)]
    generator = try_model(run, [t.request(p, plan.decodings.test) for t in templates for p in problems])
    show_reply(run, generator, problems[0], templates[-1].request(problems[0], plan.decodings.greedy))
    _estimate(plan, generator, problems)


def _check_problems(plan: Plan) -> list[Problem]:
    run = plan.run
    problems = run.problems()
    broken = {one.task_id for one in find_broken(run, problems)}
    solutions = sum(problem.reference is not None for task, problem in problems.items() if task not in broken)
    skipped = broken if run.config["skip_broken"] else ()
    used = list(islice((problem for task, problem in problems.items() if task not in skipped), plan.limit))
    print(f"Problems: {len(problems)} read, {len(used)} used; {solutions} reference solutions pass.")
    return used


def _estimate(plan: Plan, generator: Backend, problems: Sequence[Problem]) -> None:
    how = plan.decodings.test
    small = replace(how, quota=min(how.quota, PROBE_QUOTA), samples=how.samples and PROBE_SAMPLES)
    probed = problems[-PROBED:]  # not the first, whose reply a store may now hold
    probe = Probe.measure(plan.run, generator, [plan.style.template().request(p, small) for p in probed])

    def passes(decoding: Decoding) -> float:
        count = 1 if decoding.method == "greedy" else decoding.samples
        return decoding.quota if count is None else count * sample_length(probe.outcomes)

    prompt = 2 * fmean(outcome.prompt_tokens for outcome in probe.outcomes)  # with a demonstration as long
    unknown = plan.decodings.abridge and not plan.given and not plan.given_split
    cases = {0.25: " if a quarter are solved", 1.0: " if all are solved"} if unknown else {1.0: ""}
    for share, case in cases.items():
        counts = cost.requests(plan, len(problems), round(share * len(problems)))
        total = sum(passes(decoding) * count for decoding, count in counts.items())
        probe.report(total, prompt * counts.total(), case)
