"""The table that sets a paper's claims beside a run's results."""

from collections.abc import Sequence

from selfshot.analysis.statistics import Comparison, Conclusion
from selfshot.analysis.tables import COMPARISON_COLUMNS, Cell, Table, comparison_cells

_COLUMNS = ("claim", "paper", "paper baseline", "paper ratio", "problems", "ours", "baseline", "ratio")


def claim_row(
    text: str,
    paper: tuple[float, float] | None,
    predicts: Conclusion,
    found: Comparison | None,
    *,
    biased: bool = False,
) -> list[Cell]:
    """`paper` is its value and its baseline."""
    row: list[Cell] = [text, *(with_ratio(*paper) if paper else [None] * 3)]
    if found is None:
        return [*row, *[None] * 7, "not tested"]
    *figures, verdict = comparison_cells(found)
    if verdict in ("gain", "loss"):
        verdict = "holds" if verdict == predicts else "reversed"
    ours = with_ratio(found.value, found.baseline)
    return [*row, found.problems, *ours, *figures, "descriptive" if biased else verdict]


def table_of(model: str, rows: Sequence[Sequence[Cell]], notes: Sequence[str]) -> Table:
    caption = f"The paper's claims ({model}) beside this run."
    return Table("claims", caption, (*_COLUMNS, *COMPARISON_COLUMNS), rows, notes)


def with_ratio(value: float, baseline: float) -> list[Cell]:
    return [value, baseline, value / baseline if baseline else None]
