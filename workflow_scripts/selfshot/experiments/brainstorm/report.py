"""From a finished study to the files under results/brainstorm/."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from selfshot.analysis import words
from selfshot.analysis.exports import write_results, write_samples
from selfshot.analysis.metrics import PASS_1
from selfshot.analysis.report import Block, Listing, Report, Section, failures
from selfshot.evaluation.record import Evaluation, Provenance
from selfshot.evaluation.trials import Cost
from selfshot.experiments.brainstorm import figures, tables, training_tables
from selfshot.experiments.brainstorm.claims import claims_table
from selfshot.experiments.brainstorm.methods import METHODS, MethodName
from selfshot.experiments.brainstorm.study import LENGTH_SETTING, Study
from selfshot.experiments.brainstorm.tables import Contrast
from selfshot.files import write_records

SHOWN_PROBLEMS = 30
SHOWN_THOUGHTS = 8


def publish(study: Study, provenance: Provenance, folder: Path) -> None:
    contrasts, title = tables.contrasts(study), f"BRAINSTORM: {provenance.model} on {provenance.problems}"
    answer: list[Block] = [*_answer(study, contrasts), figures.headline(contrasts)]
    shown = {name.replace("_", " "): value for name, value in provenance.shown().items()}
    report = Report(
        title, answer, _sections(study, contrasts), shown, [replace(tables.methods(study), notes=())]
    )
    # programs.jsonl holds the programs, so the record need not.
    arms = {method: replace(study.arm(method), attempts=()) for method in study.methods}
    spent = Cost.total(study.spent.values())
    evaluation = Evaluation(
        "brainstorm", provenance, tuple(arms.values()), length_setting=LENGTH_SETTING, spent=spent
    )
    untrained = study.card.untrained
    fields = {"untrained": untrained, "primary": None if untrained else contrasts[0].comparison}
    write_results(folder, evaluation, report, fields, [(arms[a], arms[b]) for a, b, _ in _spoken_of(study)])
    write_records(folder / "thoughts.jsonl", "thoughts", study.brainstorms)
    write_records(folder / "programs.jsonl", "programs", (p for r in study.results for p in r.programs))
    for method in METHODS:
        write_samples(study.arm(method).attempts, folder / "samples", method.replace(" ", "_"))


def _spoken_of(study: Study) -> list[tuple[MethodName, MethodName, str]]:
    """The answer's comparisons: a method, its rival, and the subject of the sentence."""
    ceiling: tuple[MethodName, MethodName, str] = (
        "best in hindsight",
        "direct",
        "The best thought in hindsight",
    )
    if study.card.untrained:
        return [("random thought", "direct", "A random thought"), ceiling]
    return [
        ("ranked thought", "direct", "The ranked thought"),
        ("ranked thought", "random thought", "It"),
        ceiling,
    ]


def _answer(study: Study, contrasts: Sequence[Contrast]) -> list[str]:
    in_pass_1 = {(c.method, c.against): c.comparison for c in contrasts if c.metric is PASS_1}
    rivals = {"direct": "writing code directly", "random thought": "a random thought"}
    sentences = [words.sentence(subject, rivals[b], in_pass_1[a, b]) for a, b, subject in _spoken_of(study)]
    if study.card.untrained:
        return [
            f"No ranker was trained: {study.card.untrained}. Use more problems or another model.",
            *sentences,
        ]
    return sentences


def _sections(study: Study, contrasts: Sequence[Contrast]) -> list[Section]:
    tags, ratings = tables.by_tag(study), tables.by_rating(study)
    kinds: list[Block] = [
        tables.difficulty(study),
        figures.tags(study, tags),
        tables.breakdown(study, "tag", tags),
        figures.ratings(study, ratings),
        tables.breakdown(study, "rating", ratings),
    ]
    ranker: list[Block] = [
        training_tables.ranker(study),
        figures.learning_curve(study),
        figures.loss(study.card),
        training_tables.learning_curve(study),
    ]
    instructions = "\n".join(f"{i}. {text}" for i, text in enumerate(study.card.prompting.instructions, 1))
    shown: MethodName = "direct" if study.card.untrained else "ranked thought"
    return [
        Section("Methods", [tables.methods(study), tables.comparisons(contrasts), tables.improvement(study)]),
        Section("By kind of problem", kinds),
        Section("The paper's claims", [claims_table(study, contrasts)]),
        Section("The ranker", ranker),
        Section("Data and cost", [training_tables.sources(study), training_tables.tokens(study)]),
        Section(
            "Thoughts",
            [training_tables.instructions(study), Listing("Instructions", instructions), *_thoughts(study)],
        ),
        Section(f"Failing programs ({shown})", failures(study.arm(shown).attempts)),
    ]


def _thoughts(study: Study) -> list[Listing]:
    """The first test problems, each with its thoughts in the ranker's order."""
    shown = []
    for b in [b for b in study.brainstorms if b.task.split == "test"][:SHOWN_PROBLEMS]:
        scores = study.ranks.get(b.task.task_id)
        order = sorted(enumerate(scores or [0] * len(b.thoughts)), key=lambda pair: -pair[1])
        facts = [
            (
                f"{f'{score:.2f}, ' if scores else ''}{b.labels[i].correct} of {b.labels[i].programs} passed",
                b.thoughts[i].text,
            )
            for i, score in order[:SHOWN_THOUGHTS]
        ]
        shown.append(Listing(b.task.task_id, b.task.statement, facts))
    return shown
