"""BRAINSTORM's stages: the plan says what each is handed, and its function what it does."""

import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from selfshot.analysis.outputs import result_files
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import Provenance
from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged
from selfshot.experiments import preflight
from selfshot.experiments.brainstorm import methods
from selfshot.experiments.brainstorm.settings import Counts
from selfshot.experiments.brainstorm.study import Splits, Study
from selfshot.experiments.preflight import Screening
from selfshot.files import atomic
from selfshot.models.backend import Backend
from selfshot.models.local import devices, identity
from selfshot.models.local.loads import timed_load
from selfshot.models.settings import ModelSettings
from selfshot.optimizers.ranker import optimizer
from selfshot.optimizers.ranker.thoughts import Brainstorm, Question
from selfshot.problems import Task, extraction
from selfshot.problems.settings import Sources
from selfshot.problems.splitting import SEEDED, SPLITS, Splitter, ThreeWay
from selfshot.solvers.thoughts import prompts
from selfshot.solvers.thoughts.card import Card, RankerSettings
from selfshot.solvers.thoughts.prompts import Prompting
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import JudgeSetup, Run
from selfshot.workflow.sharing import Shard
from selfshot.workflow.stage import Plan, Stage, TrialStage

SHORT_RUN = 40  # problems of HumanEval under `limit: auto`
RANKER = "ranker.safetensors"
TABLES = (
    *("methods", "comparisons", "improvement", "difficulty", "tags", "ratings"),
    *("instructions", "ranker", "learning_curve", "sources", "tokens", "claims"),
)
FIGURES = ("headline", "tags", "ratings", "learning_curve", "loss")
SAMPLES = [method.replace(" ", "_") for method in methods.METHODS]
FILES = ["thoughts.jsonl", "programs.jsonl", RANKER, *result_files(TABLES, FIGURES, SAMPLES)]

Ranks = dict[str, list[float]]  # by task id, a score for each thought


@dataclass(frozen=True)
class SplitTasks:
    splits: Splits
    tasks: dict[str, Task]


class BrainstormPlan(Plan):
    def __init__(self, run: Run) -> None:
        sources, training, model = run.settings(Sources), run.settings(RankerSettings), run.backend
        rule = ThreeWay(sources.split_seed or 0, sources.source_filter, run.short_run(SHORT_RUN))
        super().__init__(
            run, problems := run.splitter(rule, sources.train_problems, sources.validation_problems)
        )
        self.counts, self.prompting = counts, prompting = run.settings(Counts), run.settings(Prompting)
        writing = replace(prompting, instructions=Prompting.instructions, thoughts=1)  # for programs
        content = run.fact(f"encoder {training.ranker}", lambda: _content(training.ranker))
        card = Card(
            training,
            prompting,
            model.settings.model,
            model.settings.revision,
            served=model.capabilities.remote,
        )
        device, screening = "cuda" if model.settings.device == "cuda" else "cpu", run.settings(Screening)
        provenance = run.provenance(screening, prompting, counts, training, sources)

        fetched = Stage(self, fetch_ranker, (training.ranker, training.ranker_revision, content))
        self.split_tasks = tasks = Stage(
            self, split, problems, run.judge, model, screening, writing, name="brainstorm_split"
        )
        thoughts = Stage(
            self, think, tasks, model, prompting, name="brainstorm_think", causes=[extraction.METHOD_VERSION]
        )
        labels = TrialStage(
            self, label, tasks, thoughts, writing, counts.programs_per_thought, name="brainstorm_label"
        )
        data = Stage(self, dataset, tasks, thoughts, labels, name="brainstorm_dataset")
        trained = Stage(self, train, data, fetched, card, device, name="brainstorm_train", files=[RANKER])
        ranks = Stage(self, rank, data, trained, device, name="brainstorm_rank")
        plain = TrialStage(
            self, baselines, tasks, writing, counts.programs_per_method, name="brainstorm_baselines"
        )
        chosen = TrialStage(self, final, tasks, data, ranks, writing, counts, name="brainstorm_final")
        shown = (tasks, data, trained, ranks, plain, chosen, problems, counts)
        self.last = ReportStage(self, render, *shown, provenance=provenance, target="brainstorm", files=FILES)


def _content(encoder: str) -> str:
    """A folder counts by its files. A hub name is not looked up, or no target could be planned offline."""
    if Path(encoder, "config.json").is_file():
        return str(identity.resolve(ModelSettings(encoder, device="cpu", dtype="float32")).revision)
    return ""


def fetch_ranker(encoder: tuple[str, str | None, str]) -> str:
    from selfshot.solvers.thoughts.ranker import Ranker

    Ranker.pretrained(*encoder[:2], RankerSettings.ranker_max_tokens)
    return encoder[0]


def split(
    problems: Splitter,
    judge: JudgeSetup,
    backend: Backend,
    screening: Screening,
    writing: Prompting,
) -> SplitTasks:
    division, known, longest = problems.division, problems.load(), prompts.from_thought(writing, "", "", 1)
    faults = preflight.find_broken(known, judge, screening.skip_broken)
    broken = {each.task_id for each in faults if screening.skip_broken or each.verdict == preflight.VACUOUS}
    sound = [p.task for name, p in known.items() if name not in broken]
    hiding = [prompts.restated(task) for task in preflight.hiding_tests(sound, known)]
    kept = preflight.fitting(
        backend, hiding, screening, lambda t: [longest.request(t)], writing.thought_tokens
    )
    tasks = {task.task_id: task for task in kept}
    left_out = Counter(division.left_out) + Counter(
        {
            "no tests, or a reference solution that fails them": len(known) - len(sound),
            "all their tests are shown": len(sound) - len(hiding),
            "too long": len(hiding) - len(kept),
        }
    )
    questions = tuple(
        Question(name, split, tasks[name].statement, p.source, p.difficulty, p.tags, p.rating)
        for split, part in zip(SPLITS, (division.test, division.validation, division.train), strict=True)
        for name, p in part.items()
        if name in tasks
    )
    for split in SPLITS[:2]:
        if not any(question.split == split for question in questions):
            raise SelfshotError(
                f"No problem is left for BRAINSTORM's {split} split: give at least five different problems "
                "that have tests, through `problems` and `limit`."
            )
    return SplitTasks(Splits(questions, division.source == SEEDED, dict(left_out)), tasks)


def think(shard: Shard, split_tasks: SplitTasks, backend: Backend, prompting: Prompting) -> list[Brainstorm]:
    questions = shard.share(split_tasks.splits.tasks, lambda question: question.task_id)
    with Session(backend) as session:
        return optimizer.think(session, prompting, questions, split_tasks.tasks)


def label(
    split_tasks: SplitTasks, thoughts: list[Brainstorm], writing: Prompting, per_thought: int
) -> list[Assignment]:
    return optimizer.labelling(writing, thoughts, split_tasks.tasks, per_thought)


def dataset(split_tasks: SplitTasks, thoughts: list[Brainstorm], labels: list[Judged]) -> list[Brainstorm]:
    by_id = {b.task.task_id: b for b in thoughts}
    return optimizer.labelled((by_id[name] for name in split_tasks.tasks), labels)


def train(folder: Path, data: list[Brainstorm], fetched: str, card: Card, device: str) -> None:
    optimizer.fit(data, card, folder / RANKER, device)


def rank(data: list[Brainstorm], trained: Path, device: str) -> Ranks:
    if Card.read(trained / RANKER).untrained:
        return {}
    from selfshot.solvers.thoughts.ranker import Ranker

    with timed_load():
        ranker = Ranker.load(trained / RANKER).to(devices.claim(device))
    return {b.task.task_id: ranker.score(b.pairs) for b in data if b.task.split != "train"}


def baselines(split_tasks: SplitTasks, writing: Prompting, per_method: int) -> list[Assignment]:
    scored = [split_tasks.tasks[q.task_id] for q in split_tasks.splits.tasks if q.split != "train"]
    return [(recipe, task) for task in scored for recipe in methods.baselines(writing, per_method)]


def final(
    split_tasks: SplitTasks, data: list[Brainstorm], ranks: Ranks, writing: Prompting, counts: Counts
) -> list[Assignment]:
    return [
        (recipe, split_tasks.tasks[b.task.task_id])
        for b in data
        if b.task.split != "train"
        for recipe in methods.final(writing, counts, b, ranks.get(b.task.task_id))
    ]


def render(
    folder: Path,
    split_tasks: SplitTasks,
    data: list[Brainstorm],
    trained: Path,
    ranks: Ranks,
    plain: list[Judged],
    chosen: list[Judged],
    problems: Splitter,
    counts: Counts,
    provenance: Provenance,
) -> None:
    """Make the tables, figures and report."""
    from selfshot.experiments.brainstorm.report import publish  # its libraries are slow to import

    ranker = trained / RANKER
    judged = plain + chosen
    study = Study(counts, split_tasks.splits, Card.read(ranker), data, ranks, judged)
    recorded = [*split_tasks.tasks, *preflight.showing_all_tests(problems.division.test)]
    publish(study, provenance.completed(problems.load(), recorded), folder)
    with atomic(folder / RANKER) as copy:
        shutil.copyfile(ranker, copy)
