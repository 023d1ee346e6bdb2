"""Results as DataFrames, for notebooks."""

from typing import TYPE_CHECKING, cast

from selfshot.analysis.metrics import METRICS, PASS_1, STRICT_PASS_1
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import Evaluation
from selfshot.evaluation.trials import Score

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from selfshot.analysis.statistics import Comparison


def tidy(evaluation: Evaluation, run: str) -> "DataFrame":
    """The columns of scores.csv, then each metric, and what tells runs apart once they are concatenated."""
    table, weights, provenance = evaluation.table(), evaluation.weights(), evaluation.provenance
    scores = cast(list[Score], list(table.itertuples()))
    return table.assign(
        **{metric.name: list(map(metric, scores)) for metric in (*METRICS, STRICT_PASS_1)},
        weight=table.task_id.map(lambda task: weights.get(task, 1.0)).where(table.role == "none", 1.0),
        run=run,
        model=provenance.model,
        benchmark=provenance.problems,
    )


def compare(
    old: "DataFrame", new: "DataFrame", metric: str = PASS_1.name, *, family: int = 1
) -> "Comparison":
    """Test `new` against `old` on the problems that both have. Each holds one recipe's rows.

    `family` is how many comparisons share the 5% error rate.
    """
    from selfshot.analysis import statistics  # scipy is slow to import

    before, after = _column(old, "old", metric).align(_column(new, "new", metric), join="inner")
    if before.empty:
        raise SelfshotError("`old` and `new` share no `task_id`: give rows of the same problems.")
    if family < 1:
        raise SelfshotError(f"`family` cannot be {family}: give the number of comparisons, 1 or more.")
    weights = None
    # Only within a run are the problems that are missing those of its own input set.
    if {"run", "weight"} <= {*old} & {*new} and len({*old.run, *new.run}) == 1:
        on_old, on_new = (side.set_index("task_id").weight[before.index] for side in (old, new))
        combined = on_old.combine(on_new, max)
        weights = combined.tolist() if combined.nunique() > 1 else None
    bound = max(1.0, max(before.max(), after.max()) - min(0, before.min(), after.min()))
    return statistics.compare(after.tolist(), before.tolist(), family=family, bound=bound, weights=weights)


def _column(rows: "DataFrame", side: str, metric: str) -> "Series[float]":
    numeric = list(rows.select_dtypes(["number", "bool"]))
    if "task_id" not in rows or metric not in numeric or rows[metric].isna().any():
        raise SelfshotError(
            f"`{side}` needs a `task_id` and a number under `{metric}` in every row: give rows of "
            f"`load_results`, and as `metric` one of {', '.join(map(str, numeric))}."
        )
    if rows.task_id.duplicated().any():
        raise SelfshotError(
            f"`{side}` has several rows for {rows.task_id[rows.task_id.duplicated()].iloc[0]}: "
            "select one recipe of one run, by `arm` if its name repeats."
        )
    return rows.set_index("task_id")[metric].astype(float)
