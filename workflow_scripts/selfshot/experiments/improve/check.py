"""The check of `improve`."""

from collections.abc import Iterator
from statistics import fmean

from selfshot.experiments.improve.stages import ImprovePlan
from selfshot.experiments.probe import PROBED, Probe, example_lines
from selfshot.workflow.run import Run

RIVALS = 3  # the most that are tested besides the baseline: the winner, the best HPB and the best sampling


def check(run: Run) -> Iterator[str]:
    plan, probe = ImprovePlan(run), Probe(run)
    posed, problems = plan.posed.compute(), plan.problems.load()
    raced = f", and {len(posed.training)} for training from {posed.source}" if posed.training else ""
    yield f"Problems: {len(posed.test)} to test on{raced}."
    yield from example_lines({task.task_id: problems[task.task_id] for task in posed.test}, run.judge)
    yield f"Recipes: {', '.join(recipe.name for recipe in plan.menu)}."
    tried = posed.training or posed.test  # a test problem's reply should not steer the settings
    yield from probe.reply(plan.baseline, tried[0], problems[tried[0].task_id])
    outcomes, speed = probe.measure([plan.baseline.request(task) for task in tried[-PROBED:]])
    yield speed
    greedy, prompt = fmean(o.forward_passes for o in outcomes), fmean(o.prompt_tokens for o in outcomes)
    rivals = min(RIVALS, len(plan.menu) - 1)
    written = len(posed.test) * (greedy + rivals * plan.mean_quota) + (plan.budget if posed.training else 0)
    yield probe.estimate(written, len(posed.test) * prompt * (1 + 3 * rivals))
