"""The check of the BRAINSTORM experiment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from selfshot.brainstorm import prompts
from selfshot.brainstorm.methods import METHODS
from selfshot.brainstorm.splits import SPLITS, Task
from selfshot.cli.checks.common import Probe, sample_length, show_reply, try_model
from selfshot.cli.stages.brainstorm import Stages
from selfshot.models.backend import Backend
from selfshot.workflow.run import Run

PROBED = 4  # problems that the speed is measured on, each with a thought and a program


def check(run: Run) -> None:
    stages = Stages(run)
    sets, settings = stages.sets(), stages.prompting
    tasks = stages.assign(sets).tasks
    sizes = Counter(task.split for task in tasks)
    print(f"Problems: {', '.join(f'{sizes[split]} {split}' for split in SPLITS)}.")
    generator = try_model(run, [prompts.chain_of_thought(settings, t.task_id, t.statement, 1) for t in tasks])
    first = tasks[0]
    show_reply(
        run,
        generator,
        sets.problems[first.task_id],
        prompts.direct(settings, first.task_id, first.statement, 1),
    )
    _estimate(stages, generator, tasks)


def _estimate(stages: Stages, generator: Backend, tasks: Sequence[Task]) -> None:
    counts, settings, probed = stages.counts, replace(stages.prompting, thoughts=1), tasks[-PROBED:]
    thinking = [request for t in probed for request in prompts.for_thoughts(settings, t.task_id, t.statement)]
    writing = [prompts.direct(settings, t.task_id, t.statement, 1) for t in probed]
    probe = Probe.measure(stages.run, generator, thinking + writing)
    thought, program = (
        sample_length(probe.outcomes[: len(probed)]),
        sample_length(probe.outcomes[len(probed) :]),
    )

    scored = sum(task.split != "train" for task in tasks)
    thoughts = len(tasks) * counts.thoughts
    programs = thoughts * counts.programs_per_thought + scored * len(METHODS) * counts.programs_per_method
    reasonings = scored * counts.programs_per_method  # for chain of thought
    prompt = fmean(outcome.prompt_tokens for outcome in probe.outcomes) + thought
    probe.report(
        (thoughts + reasonings) * thought + programs * program,
        (thoughts + programs) * prompt,  # where a server takes one sample a call
        f" for {thoughts:,} thoughts and {programs:,} programs, and then the ranker's training",
    )
