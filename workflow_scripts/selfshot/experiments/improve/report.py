"""The report of `improve`."""

from dataclasses import replace
from pathlib import Path

from selfshot.analysis.confidence import Reliability
from selfshot.analysis.exports import write_results
from selfshot.analysis.report import Block, Listing, Report, failures
from selfshot.analysis.tables import counts
from selfshot.experiments.improve import figures, findings, tables
from selfshot.experiments.improve.record import Improvement
from selfshot.optimizers import race
from selfshot.optimizers.prompts import FoundPrompts
from selfshot.solvers.recipe_file import Origin


def publish(run: Improvement, origin: Origin, folder: Path) -> set[str]:
    """Return the names of the recipes that are a sound gain over the baseline."""
    scored = replace(run.evaluation, caveats=tuple(findings.caveats(run, origin)))
    by_name = findings.against_baseline(run, scored)
    scores, primary = tables.recipes(run, by_name), by_name.get(run.winner.name)
    prompted, sent = run.exported
    listing = Listing(f"prompt.json: {prompted.name}", sent.template.text, open=True)
    reliability = Reliability.of(run.calibrated, run.trials[run.winner.name])
    answer: list[Block] = [
        *findings.cost_words(run, scored),
        *reliability.words(),
        *findings.prompt_words(run, by_name),
        figures.solved(run),
    ]
    sections: dict[str, list[Block]] = {
        "Scores": [scores],
        "Fixed and broken": [tables.changes(run)],
        **reliability.section(),
        "The race": [*findings.race_words(run), tables.standings(run)],
        "The prompt": [*findings.prompt_search_words(run), listing] if run.found.budget else [],
        **failures(run.winner),
    }
    report = Report("selfshot improve", [findings.headline(run, primary)], answer, sections, [scores])
    before, after = race.solved(run.baseline.scores), race.solved(run.winner.scores)
    raced = sorted({each.trial.task_id for each in run.raced})
    spent = sum(map(race.tokens, run.standings.values()))
    gains = {name for name, finding in by_name.items() if finding.is_gain}
    compared = {name: finding.comparison for name, finding in by_name.items()}
    prompt = {"name": prompted.name, "recommended": prompted.name in gains, "added_tokens": run.added_tokens}
    fields = {
        "recipe": run.chosen.name,
        "recommended": run.chosen.name in gains,
        "baseline": counts(run.baseline.scores),
        "chosen": counts(run.winner.scores),
        "cost": {
            "unit": run.race.tariff.unit,
            "baseline": run.cost(run.baseline),
            "chosen": run.cost(run.winner),
        },
        "primary": primary and primary.comparison,
        "fixed": [name for name in run.task_ids if name in after - before],
        "broken": [name for name in run.task_ids if name in before - after],
        "confidence": reliability.summary(),
        "with_examples": run.with_examples,
        "shown_share": run.shown,
        "all_shown": run.all_shown,
        "race": {"budget": run.race.budget, "tokens": spent, "problems": raced} if raced else None,
        "making": _prompt_search(run.found) if run.found.budget else None,
        "prompt": prompt | {"comparison": compared.get(prompted.name)},
    }
    write_results(folder, scored, report, fields, [primary] if primary else [])
    return gains


def _prompt_search(found: FoundPrompts) -> dict[str, object]:
    result = {"prompts": [prompt.name for prompt in found.prompts], "verified": found.verified}
    spent = {"budget": found.budget, "tokens": found.tokens, "problems": found.problems}
    return {**spent, **result, "rewrites": found.rewrites, "rewriting_tokens": found.rewriting_cost}
