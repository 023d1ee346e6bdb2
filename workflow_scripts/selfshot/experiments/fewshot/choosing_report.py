"""Greedy against choosing by examples: in words, as a table and for summary.json."""

from dataclasses import dataclass

from selfshot.analysis import cut_off, words
from selfshot.analysis.metrics import FORWARD_PASSES, PASS_1
from selfshot.analysis.statistics import Comparison, compare_scores
from selfshot.analysis.tables import COMPARISON_COLUMNS, Cell, Table, comparison_cells, mean_cells
from selfshot.evaluation.record import Arm
from selfshot.experiments.fewshot.record import Choosing

NOT_MEASURED = "It is read from the HPB searches of abridging, which this run did not make."


@dataclass(frozen=True)
class Gain:
    greedy: int  # problems solved
    chosen: int
    greedy_passes: float  # for a problem
    chosen_passes: float
    with_examples: int
    shown_share: float | None
    comparison: Comparison

    @classmethod
    def of(cls, choosing: Choosing) -> "Gain":
        greedy, chosen = choosing.greedy, choosing.chosen
        return cls(
            _solved(greedy),
            _solved(chosen),
            FORWARD_PASSES.mean(greedy.scores),
            FORWARD_PASSES.mean(chosen.scores),
            choosing.with_examples,
            choosing.shown_share,
            compare_scores(chosen.scores, greedy.scores),
        )


def sentences(choosing: Choosing) -> str:
    if not choosing.with_examples:
        return "No problem's statement shows an example, so there is nothing to choose a program by."
    gain = Gain.of(choosing)
    c, share = gain.comparison, gain.shown_share
    parts = [
        cut_off.warning(choosing.chosen, choosing.greedy, "abridge_distance"),
        f"With no demonstration, taking the first HPB sample that passes the statement's examples solves "
        f"{gain.chosen} of {words.count(c.problems, 'problem')}, and greedy decoding {gain.greedy}: "
        f"{words.points(c.difference)} points (95% interval {words.points(c.low)} to {words.points(c.high)}, "
        f"{c.verdict}), for {gain.chosen_passes:.0f} forward passes a problem "
        f"against {gain.greedy_passes:.0f}.",
        None if share is None else f"The examples show {share:.0%} of the hidden tests.",
        "So choosing by them is choosing by the answer." if share == 1 else None,
        "`selfshot run improve` finds and tests a recipe of this kind.",
    ]
    return " ".join(filter(None, parts))


def table(choosing: Choosing | None) -> Table:
    rows: list[list[Cell]] = []
    notes = [NOT_MEASURED]
    if choosing:
        for arm, c in ((choosing.greedy, None), (choosing.chosen, Gain.of(choosing).comparison)):
            means = mean_cells((PASS_1, FORWARD_PASSES), arm.scores)
            rows.append(
                [arm.name, len(arm.scores), _solved(arm), *means, *cut_off.counts(arm), *comparison_cells(c)]
            )
        notes = [
            f"One program for each problem, from abridging's search ({choosing.chosen.decoding}): the first "
            "that passes every example, or else the greedy one. Passes are counted until it is found.",
            f"Examples are known for {words.count(choosing.with_examples, 'problem')}. A greedy program that "
            "HPB's first branch did not finish is cut off, and fails. This comparison stands alone.",
        ]
    columns = ("program", "problems", "solved", "pass@1", "forward passes", *cut_off.COLUMNS)
    return Table(
        "choosing", "Greedy against choosing by examples.", (*columns, *COMPARISON_COLUMNS), rows, notes
    )


def _solved(arm: Arm) -> int:
    return sum(score.correct for score in arm.scores)
