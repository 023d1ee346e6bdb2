"""The report of `improve`, and the files that a user leaves with."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from selfshot.analysis import cut_off
from selfshot.analysis.exports import write_lines, write_results
from selfshot.analysis.report import Report, Section, failures
from selfshot.evaluation.trials import Judged
from selfshot.experiments.improve import figures, findings, race, tables
from selfshot.experiments.improve.recipes import Origin, write_recipe
from selfshot.experiments.improve.record import Improvement
from selfshot.files import digest
from selfshot.problems import identity
from selfshot.solvers.prompts import Style


def publish(run: Improvement, origin: Origin, style: Style, folder: Path) -> None:
    compared = tables.against_baseline(run)
    scores, primary = tables.recipes(run, compared), compared.get(run.winner.name)
    report = Report(
        f"selfshot improve: {run.provenance.model} on {run.provenance.problems}",
        [*findings.answer(run, primary), *findings.caveats(run, origin), figures.solved(run)],
        [
            Section("Scores", [scores]),
            Section("Fixed and broken", [tables.changes(run)]),
            Section("The race", [*findings.race_words(run), tables.standings(run)]),
            Section("Still failing", failures(run.winner.attempts)),
        ],
        run.provenance.shown(),
        [scores],
    )
    before, after = race.solved(run.baseline.scores), race.solved(run.winner.scores)
    raced = sorted({each.trial.task_id for each in run.raced})
    spent = sum(map(race.tokens, run.standings.values()))
    has_gained = primary is not None and primary.verdict == "gain"
    fields = {
        "recipe": run.chosen.name,
        "recommended": has_gained and not cut_off.warning(run.winner, run.baseline),
        "baseline": tables.counts(run.baseline.scores),
        "chosen": tables.counts(run.winner.scores),
        "primary": primary,
        "fixed": [name for name in run.task_ids if name in after - before],
        "broken": [name for name in run.task_ids if name in before - after],
        "with_examples": run.with_examples,
        "shown_share": run.shown,
        "race": {"budget": run.budget, "tokens": spent, "problems": raced} if raced else None,
    }
    write_results(folder, run.evaluation, report, fields, [(run.winner, run.baseline)] if primary else [])

    own = (replace(run.problems[name], task_id=name.partition("/")[2]) for name in raced)
    training = {identity(problem): digest(problem.statement) for problem in own}
    write_recipe(folder / "recipe.json", run.chosen, replace(origin, training=origin.training | training))
    for name, arm in (("chosen", run.winner), ("baseline", run.baseline)):
        lines = ({"task_id": t.trial.task_id, "solution": "".join(t.programs)} for t in run.trials[arm.name])
        write_lines(folder / f"samples/{name}.jsonl", lines)
    for name, trials in (("training", run.raced), ("test", run.tested)):
        write_lines(folder / f"verified/{name}.jsonl", _conversations(run, trials, style))


def _conversations(run: Improvement, trials: Iterable[Judged], style: Style) -> Iterable[object]:
    """Each distinct program that passed all its tests, as a chat for a fine-tuning tool."""
    chat = replace(style, format="chat")
    passed = {
        (each.trial.task_id, program.strip())
        for each in trials
        for program, verdict in zip(each.programs, each.verdicts, strict=True)
        if verdict.passed
    }
    for name, program in sorted(passed):
        shown = chat.demonstration(name, run.problems[name].task, "", program)
        yield {"messages": [vars(message) for message in chat.template([shown]).context[:-1]]}
