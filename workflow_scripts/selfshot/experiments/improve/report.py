"""The report of `improve`, and the files that a user leaves with."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from selfshot.analysis import cut_off
from selfshot.analysis.exports import write_lines, write_results
from selfshot.analysis.report import Listing, Report, Section, failures
from selfshot.evaluation.trials import Judged
from selfshot.experiments.fewshot.deployed import Deployed
from selfshot.experiments.improve import figures, findings, race, tables
from selfshot.experiments.improve.made import Made
from selfshot.experiments.improve.recipes import Origin, write_recipe
from selfshot.experiments.improve.record import Improvement
from selfshot.files import digest, write_json
from selfshot.models.backend import Backend
from selfshot.problems import identity
from selfshot.solvers.prompts import Style


def publish(run: Improvement, origin: Origin, style: Style, backend: Backend, folder: Path) -> None:
    compared = tables.against_baseline(run)
    scores, primary = tables.recipes(run, compared), compared.get(run.winner.name)
    prompted, sent = run.exported
    listing = Listing(f"prompt.json: {prompted.name}", sent.template.text, open=True)
    caveats = tuple(findings.caveats(run, origin))
    report = Report(
        f"selfshot improve: {run.provenance.model} on {run.provenance.problems}",
        [
            *findings.answer(run, primary),
            *findings.prompt_words(run, compared),
            *caveats,
            figures.solved(run),
        ],
        [
            Section("Scores", [scores]),
            Section("Fixed and broken", [tables.changes(run)]),
            Section("The race", [*findings.race_words(run), tables.standings(run)]),
            *([Section("The prompt", [*findings.making_words(run), listing])] if run.made.budget else []),
            Section("Still failing", failures(run.winner.attempts)),
        ],
        run.provenance.shown(),
        [scores],
    )
    before, after = race.solved(run.baseline.scores), race.solved(run.winner.scores)
    raced = sorted({each.trial.task_id for each in run.raced})
    spent = sum(map(race.tokens, run.standings.values()))
    gains = {
        name for name, each in compared.items() if cut_off.is_sound_gain(each, run.arms[name], run.baseline)
    }
    prompt = {"name": prompted.name, "recommended": prompted.name in gains, "added_tokens": run.added_tokens}
    fields = {
        "recipe": run.chosen.name,
        "recommended": run.chosen.name in gains,
        "baseline": tables.counts(run.baseline.scores),
        "chosen": tables.counts(run.winner.scores),
        "primary": primary,
        "fixed": [name for name in run.task_ids if name in after - before],
        "broken": [name for name in run.task_ids if name in before - after],
        "with_examples": run.with_examples,
        "shown_share": run.shown,
        "race": {"budget": run.budget, "tokens": spent, "problems": raced} if raced else None,
        "making": _making(run.made) if run.made.budget else None,
        "prompt": prompt | {"comparison": compared.get(prompted.name)},
    }
    evaluation = replace(run.evaluation, caveats=caveats)
    write_results(folder, evaluation, report, fields, [(run.winner, run.baseline)] if primary else [])

    own = [replace(run.problems[n], task_id=n.partition("/")[2]) for n in (*raced, *run.made.problems)]
    training = {identity(problem): digest(problem.statement) for problem in own}
    write_recipe(folder / "recipe.json", run.chosen, replace(origin, training=origin.training | training))
    deployed = Deployed.of(
        prompted.name, sent.template, backend, sent.decoding, own, run.problems[run.task_ids[0]]
    )
    earlier = set(run.prompt.selected_on if run.prompt else ()) - set(training.values())
    deployed = replace(
        deployed,
        input_set={key: key for key in sorted(earlier)} | origin.training | training,
        recommended=prompted.name in gains,
        added_tokens=run.added_tokens,
    )
    write_json(folder / "prompt.json", deployed)
    for name, arm in (("chosen", run.winner), ("baseline", run.baseline)):
        lines = ({"task_id": t.trial.task_id, "solution": "".join(t.programs)} for t in run.trials[arm.name])
        write_lines(folder / f"samples/{name}.jsonl", lines)
    for name, trials in (("training", run.raced), ("test", run.tested)):
        write_lines(folder / f"verified/{name}.jsonl", _conversations(run, trials, style))


def _making(made: Made) -> dict[str, object]:
    found = {"prompts": [prompt.name for prompt in made.prompts], "verified": made.verified}
    spent = {"budget": made.budget, "tokens": made.tokens, "problems": made.problems}
    return {**spent, **found, "rewrites": made.rewrites, "rewriting_tokens": made.rewriting_cost}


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
