"""Every comparison that a run makes, in one place: one is primary, and the rest are one family."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from selfshot.analysis import cut_off, words
from selfshot.analysis.metrics import BY_NAME, CORRECT, DISTINCT_CORRECT, PASS_1, STRICT_PASS_1, Metric
from selfshot.analysis.statistics import Comparison, compare_scores
from selfshot.analysis.tables import COMPARISON_COLUMNS, Cell, Table, comparison_cells
from selfshot.evaluation.record import Arm
from selfshot.experiments.fewshot.record import Experiment, Role

Kind = Literal["primary", "prompt", "transfer", "selection", "search"]

COUNTS = (CORRECT, DISTINCT_CORRECT)
BIAS_NOTE = (
    "The held-out problems were chosen by the baseline's success, which flatters it: "
    "comparisons with it on them alone are descriptive."
)
WEIGHTED_NOTE = (
    "The input set took away problems that the baseline solves, so in a difference from the baseline the "
    "held-out problems are weighted to stand in for them."
)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    arm: Arm
    against: Arm
    metric: Metric
    comparison: Comparison
    biased: bool  # its problems were chosen by the success of one side

    @property
    def sides(self) -> tuple[str, str]:
        name = words.strategy if self.kind == "search" else words.prompt
        return name(self.arm), name(self.against)

    @cached_property
    def warning(self) -> str | None:
        """That replies which were cut off or empty could explain it."""
        return cut_off.warning(self.arm, self.against)

    @property
    def cells(self) -> list[Cell]:
        *figures, verdict = comparison_cells(self.comparison)
        return [*figures, "descriptive" if self.biased else verdict]


def findings(experiment: Experiment) -> list[Finding]:
    pairs = [pair for pair in _pairs(experiment) if _shared(pair[1], pair[2])]
    family = sum(kind != "primary" for kind, *_ in pairs)
    weights = experiment.weights()
    found = []
    for kind, arm, against, metric in pairs:
        affected = kind != "search" and against.role == "none"
        biased = affected and _shared(arm, against) <= weights.keys()
        comparison = compare_scores(
            arm.scores,
            against.scores,
            metric,
            family=1 if kind == "primary" else family,
            bound=max(arm.decoding.quota, *map(metric, arm.scores + against.scores))
            if metric in COUNTS
            else 1,
            weights=weights if affected and not biased else None,
        )
        found.append(Finding(kind, arm, against, metric, comparison, biased))
    return found


def _shared(arm: Arm, against: Arm) -> set[str]:
    return {score.task_id for score in arm.scores} & {score.task_id for score in against.scores}


def _pairs(experiment: Experiment) -> list[tuple[Kind, Arm, Arm, Metric]]:
    baseline, *others = experiment.arms
    best = experiment.arm("best") if experiment.selection else None
    pairs: list[tuple[Kind, Arm, Arm, Metric]] = []
    for arm in others:
        if arm.decoding == baseline.decoding:
            pairs.append(("primary" if arm is best else "prompt", arm, baseline, PASS_1))
        elif (against := experiment.arm(baseline.role, arm.decoding)) and against is not arm:
            pairs.append(("transfer", arm, against, PASS_1))
    if best and experiment.selection and experiment.selection.metric != PASS_1.name:
        pairs.append(("selection", best, baseline, BY_NAME[experiment.selection.metric]))
    rivals: tuple[Role, ...] = ("reference", "first", "random")
    pairs += [("selection", best, rival, PASS_1) for rival in map(experiment.arm, rivals) if best and rival]
    match experiment.strategies:
        case (hpb, sampling, *_) if (hpb.decoding.method, sampling.decoding.method) == ("hpb", "sampling"):
            pairs += [("search", hpb, sampling, metric) for metric in (PASS_1, STRICT_PASS_1, *COUNTS)]
    return pairs


def notes(found: list[Finding]) -> list[str]:
    family = max((finding.comparison.family for finding in found), default=1)
    corrected = f"Intervals and p-values are corrected (Bonferroni) for this run's {family} comparisons."
    if any(finding.kind == "primary" for finding in found):
        corrected += " The primary comparison stands alone."
    remarks = {
        "Paired over problems, with a sign-flip permutation test.": bool(found),
        corrected: family > 1,
        WEIGHTED_NOTE: any(finding.comparison.weighted for finding in found),
        BIAS_NOTE: any(finding.biased for finding in found),
    }
    return [remark for remark, applies in remarks.items() if applies]


def comparisons_table(found: list[Finding]) -> Table:
    columns = ("kind", "of", "against", "decoding", "metric", "problems", "value", "baseline")
    rows: list[list[Cell]] = []
    for finding in found:
        c, decoding = finding.comparison, finding.arm.decoding
        described = decoding.budget if finding.kind == "search" else decoding.strategy
        rows.append(
            [
                finding.kind,
                *finding.sides,
                described,
                finding.metric.name,
                c.problems,
                c.value,
                c.baseline,
                *finding.cells,
            ]
        )
    caption = "Every comparison, with its interval."
    return Table("comparisons", caption, (*columns, *COMPARISON_COLUMNS), rows, notes(found))
