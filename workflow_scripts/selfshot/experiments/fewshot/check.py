"""The check of the few-shot experiment, or of scoring given prompts."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from selfshot.experiments.fewshot.held_out import PAPER, PRIMARY
from selfshot.experiments.fewshot.scoring import PromptsPlan
from selfshot.experiments.fewshot.settings import GivenPrompts
from selfshot.experiments.fewshot.split import MIN_INPUT, STRIDE
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.experiments.probe import PROBED, Probe, example_lines, sample_length
from selfshot.models.requests import Decoding, Request
from selfshot.problems import Problem, Task
from selfshot.solvers.decode import Decode
from selfshot.workflow.run import Run

PROBE_QUOTA = 300
PROBE_SAMPLES = 2


def check(run: Run) -> Iterator[str]:
    yield "Checking the few-shot run; `selfshot check TARGET` checks another."
    plan = PromptsPlan(run) if run.settings(GivenPrompts).prompts else FewShotPlan(run)
    problems, broken = run.problems.load(), {problem.task_id for problem in plan.broken.compute()}
    tasks = plan.tasks.compute()
    solutions = sum(p.reference is not None for task, p in problems.items() if task not in broken)
    yield f"Problems: {len(problems)} read, {len(tasks)} used; {solutions} reference solutions pass."
    yield from example_lines({task.task_id: problems[task.task_id] for task in tasks}, run.judge)
    if isinstance(plan, FewShotPlan):
        plan.enough.check([task.task_id for task in tasks])
        template, decoding = plan.style.template(), plan.testing
        unknown = plan.strategies and not plan.split_rule.given
        shares = {" if a quarter are solved": 0.25, " if all are solved": 1.0} if unknown else {"": 1.0}
        cases = {
            case: requests(plan, len(tasks), round(share * len(tasks))) for case, share in shares.items()
        }
        longest = _after_demonstrations(plan, tasks, problems)
    else:
        template, decoding = plan.prompts[-1].template, plan.decodings[0]
        cases = {"": Counter({decoding: len(plan.prompts) * len(tasks)})}
        fullest = max((prompt.template for prompt in plan.prompts), key=lambda given: len(given.text))
        longest = fullest.request(max(tasks, key=lambda task: len(task.prompt)), decoding)

    probe, greedy = Probe(run), Decoding("greedy", max_tokens=decoding.max_tokens)
    yield from probe.reply(Decode(template, greedy), tasks[0], problems[tasks[0].task_id])
    yield from probe.warnings(longest)
    small = replace(
        decoding, quota=min(decoding.quota, PROBE_QUOTA), samples=decoding.samples and PROBE_SAMPLES
    )
    outcomes, speed = probe.measure([template.request(task, small) for task in tasks[-PROBED:]])
    yield speed

    def passes(decoding: Decoding) -> float:
        count = 1 if decoding.method == "greedy" else decoding.samples
        return decoding.quota if count is None else count * sample_length(outcomes)

    prompt = 2 * fmean(outcome.prompt_tokens for outcome in outcomes)  # with a demonstration as long
    for case, counts in cases.items():
        yield probe.estimate(
            sum(passes(d) * count for d, count in counts.items()), prompt * counts.total(), case
        )


def _after_demonstrations(
    plan: FewShotPlan, tasks: Sequence[Task], problems: Mapping[str, Problem]
) -> Request:
    """The two-shot prompt at its longest. References stand in for the solutions that are yet to be found."""
    *others, longest = sorted(tasks, key=lambda task: len(task.prompt))[-3:]
    solved = ((task, problems[task.task_id].reference or "") for task in others)
    shown = [plan.style.demonstration("", task, code, task.program(code)) for task, code in solved]
    # A server may refuse only the fields that sampling adds.
    decoding = plan.generating if plan.generating.method == "sampling" else plan.testing
    request = plan.style.template(shown).request(longest, decoding)
    return replace(request, name=f"{longest.task_id} after two long demonstrations")


def requests(plan: FewShotPlan, problems: int, solved: int) -> Counter[Decoding]:
    """The most that the default target computes if abridging keeps `solved` problems, by decoding."""
    if plan.split_rule.given:
        inputs, held_out = len(plan.split_rule.given.input), len(plan.split_rule.given.held_out)
    else:
        inputs = plan.split_rule.size or max(MIN_INPUT, math.ceil(solved / STRIDE))
        held_out = max(solved - inputs, 1)
    # Without a prompt, the store answers whatever an earlier stage has asked.
    count = Counter({plan.generating: inputs})
    count |= Counter(dict.fromkeys([*plan.strategies, plan.testing], problems))
    candidates = 1 if plan.generating.method == "greedy" else plan.rule.count
    matrix = (candidates + 1) * inputs * (inputs - 1)  # with the reference solutions
    count[plan.testing] += matrix + (problems - inputs) + (len(PAPER) - len(PRIMARY)) * held_out
    return count
