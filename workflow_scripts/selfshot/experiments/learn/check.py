"""The check of `learn`."""

from collections.abc import Iterator
from statistics import fmean

from selfshot.experiments.learn.record import Tasks
from selfshot.experiments.learn.stages import LearnPlan
from selfshot.experiments.probe import Probe, Work, example_lines, typical
from selfshot.models.backend import Backend
from selfshot.optimizers.tune.lessons import Lesson
from selfshot.solvers.built_in import TOKENS_PER_SAMPLE

READINGS = 3  # of its prompt, by a search of one problem


def check(plan: LearnPlan) -> Iterator[str]:
    run, settings, probe = plan.run, plan.settings, Probe(plan.run)
    tasks: Tasks = plan.tasks.compute()
    problems, tested, training = plan.problems.load(), tasks.divided.test, tasks.training
    yield (
        f"Problems: {len(tested)} to test on, and from {tasks.divided.source}, {len(training)} to train on "
        f"and {len(tasks.validation)} to validate."
    )
    yield from example_lines({task.task_id: problems[task.task_id] for task in training}, run.judge)
    yield from probe.reply(plan.baseline, training[0], problems[training[0].task_id])
    yield from probe.warnings(plan.baseline.request(max(training, key=lambda task: len(task.statement))))
    probed = typical(training)
    outcomes = probe.measure([*map(plan.baseline.request, probed)], [problems[t.task_id] for t in probed])
    greedy = max(fmean(outcome.forward_passes for outcome in outcomes), 1)
    prompt, can = fmean(outcome.prompt_tokens for outcome in outcomes), run.backend.capabilities
    searches = [(len(training), settings.round_quota)]
    if not can.remote:
        scored = (settings.rounds + 1) * len(tasks.validation) + 2 * len(tested)
        searches = [*settings.rounds * searches, (scored, plan.search.decoding.quota)]
    elif not plan.weights:
        searches.append((len(tested), plan.search.decoding.quota))
    passes = sum(n * (q if can.logprobs else (1 + q // TOKENS_PER_SAMPLE) * greedy) for n, q in searches)
    readings = passes / greedy if can.remote else READINGS * sum(n for n, _ in searches)
    case = " for the server's search" if can.remote and plan.weights else " for searching"
    yield from probe.estimate(plan.last, {case: Work(passes, readings * prompt, passes / greedy)})
    del probe  # whose model's cache takes the memory that training needs
    if plan.weights:
        yield _training(plan, plan.weights, len(training), round(prompt), round(greedy))
    else:
        yield "Training: none, as there are no `weights`. The run writes the training set."


def _training(plan: LearnPlan, model: Backend, problems: int, prompt: int, answer: int) -> str:
    """Timed on a lesson of a typical size. How many problems will be solved is not known, so all count."""
    from selfshot.optimizers.tune.training import Job, seconds_per_token

    tuning, settings = plan.tuning, plan.settings
    most = settings.programs_per_problem
    lesson = Lesson.of(([0] * prompt + [number + 1] * (answer + 1), prompt) for number in range(most))
    tokens = problems * tuning.tune_epochs * len(lesson.tokens)
    pace = seconds_per_token(Job(model.settings, tuning, [lesson], 0), plan.threads) / max(plan.gpus, 1)
    memory = tuning.memory_mb(model.settings)
    return (
        f"Training: {1 / pace:,.0f} tokens a second{f', in about {memory:,} MB' if memory else ''}. "
        f"A round takes up to {tokens * pace / 60:,.1f} minutes, if every "
        f"training problem gets {most} programs, and in proportion if fewer do."
    )
