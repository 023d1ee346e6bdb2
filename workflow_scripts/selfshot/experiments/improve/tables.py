"""The tables of `improve`."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from selfshot.analysis.findings import Finding, cells
from selfshot.analysis.tables import COMPARISON_COLUMNS, COUNTS, Cell, Table, counts
from selfshot.experiments.improve.record import Improvement
from selfshot.optimizers.sizing import Priced

COST_NOTE = "Tokens and costs are means for a problem. A local model writes one token in each forward pass."


def recipes(run: Improvement, found: Mapping[str, Finding]) -> Table:
    rows: list[list[Cell]] = [
        [name, *_cells(run, run.priced[name]), *cells(found.get(name))] for name in run.arms
    ]
    notes = [COST_NOTE, run.race.tariff.meaning, "A difference is in the share solved, against greedy."]
    caption = "The test problems, with one program for each."
    return Table("recipes", caption, ("recipe", *_columns(run), *COMPARISON_COLUMNS), rows, notes)


def changes(run: Improvement) -> Table:
    pairs = zip(run.baseline.scores, run.winner.scores, strict=True)
    rows: list[list[Cell]] = [
        [after.task_id, "fixed" if after.correct else "broken", before.forward_passes, after.forward_passes]
        for before, after in sorted(pairs, key=lambda pair: pair[1].correct)
        if before.correct != after.correct
    ]
    columns = ("problem", "change", "written tokens before", "written tokens after")
    return Table(
        "changes", "The test problems that the recipe broke, and those that it fixed.", columns, rows
    )


def standings(run: Improvement) -> Table:
    most = max(map(len, run.standings.values()), default=0)

    def outcome(name: str) -> str:
        is_finalist = len(run.standings[name]) == most
        return "chosen" if name == run.chosen.name else "" if is_finalist else "left after the pilot"

    rows: list[list[Cell]] = [
        [name, *_cells(run, each), outcome(name)] for name, each in run.standings.items()
    ]
    rule = (
        "The first recipe that solves more than greedy and is not clearly behind the leader is chosen, with "
        "no search credited for more than the first one's cost. These scores chose it, so they flatter it."
    )
    notes = (
        [COST_NOTE, run.race.tariff.meaning, rule] if rows else ["There was no race: the recipe was given."]
    )
    return Table(
        "race", "The race, on training problems.", ("recipe", *_columns(run), "outcome"), rows, notes
    )


def _columns(run: Improvement) -> tuple[str, ...]:
    return (*COUNTS, run.race.tariff.heading)


def _cells(run: Improvement, scores: Sequence[Priced]) -> list[Cell]:
    cost, tariff = fmean(score.cost for score in scores), run.race.tariff
    return [*map(round, counts(scores).values()), tariff.figure(cost) if tariff.prices else round(cost)]
