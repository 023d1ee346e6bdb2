"""The jobs of the `brainstorm` target. Each finds its inputs in the plan's folders."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

from selfshot.brainstorm import methods, prompts
from selfshot.brainstorm.card import Card
from selfshot.brainstorm.plan import RANKER, Plan
from selfshot.brainstorm.splits import Sets, Splits, assign
from selfshot.brainstorm.thoughts import Brainstorm, collect, training_set, untrainable
from selfshot.cli.stages.preflight import find_broken
from selfshot.cli.stages.trials import decode, open_judge, read_outcomes, read_verdicts
from selfshot.files import read_records, write_records
from selfshot.models.local import devices
from selfshot.problems import load_problems
from selfshot.search.backends import open_generator
from selfshot.workflow import trials
from selfshot.workflow.run import Folder, Run
from selfshot.workflow.trials import Judged, Trial

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranked:
    task_id: str
    scores: tuple[float, ...]  # one for each thought


class Stages(Plan):
    """Reads what earlier jobs wrote."""

    def sets(self) -> Sets:
        main = list(islice(self.run.problems().values(), self.limit))
        validation = [problem for settings in self.validation_sets for problem in load_problems(settings)]
        return Sets(main, validation, [load_problems(settings) for settings in self.train_sets])

    def assign(self, sets: Sets) -> Splits:
        run, problems = self.run, sets.problems

        def skipped(task_ids: list[str]) -> set[str]:
            used = {task_id: replace(problems[task_id], task_id=task_id) for task_id in task_ids}
            return {one.task_id for one in find_broken(run, used) if run.config["skip_broken"]}

        return assign(sets, seed=self.split_seed, source_filter=run.config["source_filter"], broken=skipped)

    def read_splits(self) -> Splits:
        (splits,) = read_records(Path(self.splits / "splits.jsonl"), "splits", Splits)
        return splits

    def read_thoughts(self, shard: int) -> Iterator[Brainstorm]:
        return read_records(Path(self.thoughts / f"thoughts-{shard}.jsonl"), "thoughts", Brainstorm)

    def read_dataset(self) -> list[Brainstorm]:
        return list(read_records(Path(self.labels / "dataset.jsonl"), "thoughts", Brainstorm))

    def read_ranks(self) -> dict[str, tuple[float, ...]]:
        ranks = read_records(Path(self.ranker / "ranks.jsonl"), "ranks", Ranked)
        return {one.task_id: one.scores for one in ranks}

    def judged(self, folder: Folder) -> Iterator[Judged]:
        return read_verdicts(map(Path, self.judged_files(folder)))

    def share(self, every: Sequence[Trial], shard: int) -> list[Trial]:
        """A problem's trials stay together, since they begin alike."""
        return trials.deal(every, shard, self.run.config["shards"], lambda trial: trial.task_id)

    @property
    def device(self) -> str:
        return devices.claim("cuda" if self.ranker_job["gpu"] else "cpu")


def split(run: Run, out: Path) -> None:
    stages = Stages(run)
    write_records(out, "splits", [stages.assign(stages.sets())])


def fetch_encoder(run: Run, out: Path) -> None:
    """Load the encoder now, so that a wrong name does not show only after hours of sampling."""
    from selfshot.brainstorm.ranker import Ranker

    settings = Plan(run).training
    Ranker.pretrained(settings.ranker, settings.ranker_revision, settings.ranker_max_tokens)
    write_records(out, "encoder", [])


def think(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    tasks = {task.task_id: task for task in stages.read_splits().tasks}
    asked = [
        Trial("thoughts", task.task_id, request)
        for task in tasks.values()
        for request in prompts.for_thoughts(stages.prompting, task.task_id, task.statement)
    ]
    decoded = trials.decode(open_generator(run.model), stages.share(asked, shard))
    answers = groupby(decoded, lambda one: one.trial.task_id)
    write_records(
        out,
        "thoughts",
        (Brainstorm(tasks[name], collect([one.outcome for one in own])) for name, own in answers),
    )


def write_labelling(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    count = stages.counts.programs_per_thought
    asked = [
        t for b in stages.read_thoughts(shard) for t in methods.labelling_trials(stages.prompting, b, count)
    ]
    decode(run, asked, out)


def write_baselines(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    asked = [
        trial
        for task in stages.read_splits().tasks
        if task.split != "train"
        for trial in methods.baseline_trials(stages.prompting, task, stages.counts.programs_per_method)
    ]
    decode(run, stages.share(asked, shard), out)


def write_final(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    ranks, asked = stages.read_ranks(), []
    for b in stages.read_dataset():
        if b.task.split != "train":
            choices = methods.choose(
                b, ranks.get(b.task.task_id), stages.counts.thoughts_kept, run.config["seed"]
            )
            asked += methods.final_trials(stages.prompting, stages.counts, b, choices)
    decode(run, stages.share(asked, shard), out)


def validate(run: Run, programs: Path, out: Path) -> None:
    """Unlike the rule `validate`, this knows the extra problem sets."""
    problems, decoded = Stages(run).sets().problems, list(read_outcomes([programs]))
    with open_judge(run) as judge:
        write_records(out, "verdicts", trials.validate(judge, problems, decoded))


def dataset(run: Run, out: Path) -> None:
    stages = Stages(run)
    thoughts = {
        b.task.task_id: b for shard in range(run.config["shards"]) for b in stages.read_thoughts(shard)
    }
    ordered = (thoughts[task.task_id] for task in stages.read_splits().tasks)
    write_records(out, "thoughts", methods.labelled(ordered, stages.judged(stages.labels)))


def train(run: Run, out: Path) -> None:
    stages = Stages(run)
    brainstorms = stages.read_dataset()
    training = training_set(brainstorms)
    model = run.model
    card = Card(stages.training, stages.prompting, model.model, model.revision, served=bool(model.base_url))
    if reason := untrainable(training):
        log.warning("No ranker is trained: %s.", reason)
        return replace(card, untrained=reason).write(out, {})
    from selfshot.brainstorm.training import train

    validation = [b for b in brainstorms if b.task.split == "validation"]
    checkpoint = out.with_name("checkpoint.safetensors")  # not an output, so it outlives a killed job
    ranker, curve = train(stages.training, training, validation, checkpoint, stages.device)
    ranker.save(out, replace(card, curve=curve))
    checkpoint.unlink(missing_ok=True)


def rank(run: Run, out: Path) -> None:
    stages = Stages(run)
    path = Path(stages.ranker / RANKER)
    if Card.read(path).untrained:
        return write_records(out, "ranks", [])
    from selfshot.brainstorm.ranker import Ranker

    ranker = Ranker.load(path).to(stages.device)
    scored = (b for b in stages.read_dataset() if b.task.split != "train")
    write_records(out, "ranks", (Ranked(b.task.task_id, tuple(ranker.score(b.pairs))) for b in scored))
