"""The check of `improve`."""

from collections.abc import Iterator
from statistics import fmean

from selfshot.experiments.improve.settings import Improving
from selfshot.experiments.improve.stages import ImprovePlan
from selfshot.experiments.probe import Probe, Work, example_lines, typical
from selfshot.models.requests import Cost, Decoding, Message, Request
from selfshot.optimizers.rewrite import Rewrite
from selfshot.optimizers.sizing import DEEPEST

RIVALS = 3  # the most that are tested besides the baseline: the winner, the best HPB and the best sampling
READINGS = 3  # of its prompt, by a rival on one problem
FOUND = 3  # prompts that may be made to join the race


def check(plan: ImprovePlan) -> Iterator[str]:
    run, probe = plan.run, Probe(plan.run)
    tasks, problems = plan.tasks.compute(), plan.problems.load()
    raced = f", and {len(tasks.training)} for training from {tasks.source}" if tasks.training else ""
    yield f"Problems: {len(tasks.test)} to test on{raced}."
    yield from example_lines({task.task_id: problems[task.task_id] for task in tasks.test}, run.judge)
    yield f"Recipes: {', '.join(recipe.name for recipe in plan.recipes)}."
    tried = tasks.training or tasks.test  # a test problem's reply should not steer the settings
    yield from probe.reply(plan.baseline, tried[0], problems[tried[0].task_id])
    yield from probe.warnings(plan.baseline.request(max(tried, key=lambda task: len(task.statement))))
    for optimizer in plan.prompt_search.optimizers if plan.prompt_search else ():
        if isinstance(optimizer, Rewrite):
            yield from _rewriter_lines(optimizer)
    probed = typical(tried)
    outcomes = probe.measure(
        [*map(plan.baseline.request, probed)], [problems[task.task_id] for task in probed]
    )
    greedy = max(fmean(outcome.forward_passes for outcome in outcomes), 1)
    prompt = fmean(outcome.prompt_tokens for outcome in outcomes)
    # A rival spends its quota or, on a server, draws a number of samples.
    can, race = run.backend.capabilities, plan.race
    drawn = race.most_written / plan.baseline.decoding.max_tokens * greedy if can.remote else 0
    written = max(drawn, race.mean_quota if can.logprobs else 0)
    branches = written / greedy if can.logprobs and can.remote else 0  # each sends the prompt
    read = max(READINGS, branches) * prompt
    deeper = min(max((race.mean_cost or 0) / (race.tariff.cost(Cost(read, written)) or 1), 1), DEEPEST)
    entrants = len(plan.recipes) + (FOUND if plan.prompt_search else 0)
    racing = min(len(tasks.training) * entrants, plan.race.budget / (written + read))
    trials = deeper * len(tasks.test) * min(RIVALS + bool(plan.prompt_search), entrants - 1) + racing
    trials += plan.prompt_search.budget / (written + read) if plan.prompt_search else 0
    if tasks.training:
        trials += min(
            deeper * len(tasks.training), run.settings(Improving).confidence_tokens / (written + read)
        )
    passes = len(tasks.test) * greedy + trials * written
    work = Work(passes, len(tasks.test) * prompt + trials * read, passes / greedy)
    yield from probe.estimate(plan.last, {"": work})


def _rewriter_lines(rewriter: Rewrite) -> Iterator[str]:
    """A refused key or name would otherwise be met after the first trials were paid for."""
    if rewriter.backend.capabilities.remote:
        greeting = (Message("user", "Hello."),)
        rewriter.backend.generate([Request("check", greeting, "none", Decoding("greedy", max_tokens=16))])
        yield f"\nRewriting: {rewriter.backend.describe()} answers."
