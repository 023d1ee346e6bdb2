"""The one way to set two sets of scores against each other: whether they are comparable, and on what.

Reports, studies, `selfshot compare`, its gate and `api.compare` all come here.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from heapq import nsmallest
from statistics import fmean

from selfshot.analysis import statistics
from selfshot.analysis.metrics import PASS_1, Metric
from selfshot.analysis.statistics import Comparison
from selfshot.evaluation.record import Arm, Evaluation
from selfshot.judge import JudgeSettings


@dataclass(frozen=True)
class Conditions:
    """What a run's scores were measured under. Decoding is its baseline's, as a recipe owns its own."""

    settings: tuple[tuple[str, str], ...]  # that must be equal, each as JSON
    judge_version: int
    judge: str  # a hash
    data: str  # a hash
    unnamed_shown: int = 0  # see `Evaluation`

    @classmethod
    def of(cls, run: Evaluation) -> "Conditions":
        known, decoding = run.provenance, run.arms[0].decoding
        judged = [f.name for f in fields(JudgeSettings) if f.name in known.configuration]
        settings = {"decoding": str(decoding), "max_tokens": decoding.max_tokens}
        settings |= {key: known.configuration[key] for key in judged}
        spelt = tuple((key, json.dumps(value)) for key, value in settings.items())
        return cls(spelt, known.judge_version, known.judge, known.data_hash, run.unnamed_shown)

    def differences(self, other: "Conditions") -> list[str]:
        theirs = dict(other.settings)
        return [
            f"`{key}` ({ours}, {theirs[key]})" for key, ours in self.settings if theirs.get(key, ours) != ours
        ]


@dataclass(frozen=True)
class Row:
    """One problem's value. What is not known of it is taken to agree with the other side."""

    value: float
    weight: float = 1.0  # of a baseline's score: see `Evaluation.weights`
    problem_hash: str = ""  # one or several, apart by spaces: it is the same problem if any agrees
    all_shown: bool = False  # its examples are all of its tests, or an empty stub passes those
    conditions: Conditions | None = None

    def differs_from(self, problem_hash: str) -> bool:
        ours, theirs = self.problem_hash.split(), problem_hash.split()
        return bool(ours and theirs) and set(ours).isdisjoint(theirs)


@dataclass(frozen=True)
class Scores:
    name: str
    rows: Mapping[str, Row]  # by task id
    run: str | None = None  # tells runs apart, where that is known

    @classmethod
    def of(
        cls, run: Evaluation, arm: Arm, metric: Metric = PASS_1, name: str = "", folder: str = ""
    ) -> "Scores":
        is_baseline = arm.role == "none" and any(arm is each for each in run.arms)
        weights, conditions = run.weights() if is_baseline else {}, Conditions.of(run)
        hashes, shown = run.provenance.hashes, {*run.provenance.all_shown, *run.vacuous}
        rows = {
            task: Row(metric(score), weights.get(task, 1.0), hashes(task), task in shown, conditions)
            for score in arm.scores
            for task in [score.task_id]
        }
        return cls(name or arm.called, rows, folder)

    @classmethod
    def pooled(cls, repeats: Sequence["Scores"]) -> "Scores":
        """Each problem's mean over the repeats that have it. It weighs 0 in one that took it for input."""
        own: dict[str, list[Row]] = defaultdict(list)
        for repeat in repeats:
            for task, row in repeat.rows.items():
                own[task].append(row)
        is_weighted = any(row.weight != 1 for rows in own.values() for row in rows)

        def mean(rows: list[Row]) -> Row:
            weight = sum(row.weight for row in rows) / len(repeats) if is_weighted else 1.0
            return replace(rows[0], value=fmean(row.value for row in rows), weight=weight)

        return replace(repeats[0], rows={task: mean(rows) for task, rows in own.items()})


@dataclass(frozen=True)
class Pair:
    old: Scores
    new: Scores
    # Within one run a benchmark is scored whole, and problems that show all their tests only make no gain.
    # Between runs, or with `strict`, they are left out.
    strict: bool = field(default=False, kw_only=True)

    @cached_property
    def _both(self) -> dict[str, tuple[Row, Row]]:
        return {
            task: (row, self.new.rows[task]) for task, row in self.old.rows.items() if task in self.new.rows
        }

    @property
    def is_within_run(self) -> bool:
        return self.old.run is not None and self.old.run == self.new.run

    @cached_property
    def changed(self) -> set[str]:
        """Problems that have one id, but another prompt or other tests."""
        return {task for task, (a, b) in self._both.items() if a.differs_from(b.problem_hash)}

    @cached_property
    def all_shown(self) -> set[str]:
        return {task for task, (a, b) in self._both.items() if a.all_shown or b.all_shown} - self.changed

    @cached_property
    def shared(self) -> list[str]:
        """The problems that are compared."""
        left_out = self.changed if self.is_within_run and not self.strict else self.changed | self.all_shown
        return [task for task in self._both if task not in left_out]

    @cached_property
    def _maybe_shown(self) -> list[str]:
        """If the new one only counts the problems that show all their tests, those that it gains most on."""
        count = max((b.unnamed_shown for _, b in self._conditions()), default=0)
        losses = {task: self.old.rows[task].value - self.new.rows[task].value for task in self.shared}
        return [task for task in nsmallest(count, losses, key=losses.__getitem__) if losses[task] < 0]

    @property
    def obstacle(self) -> str | None:
        """Why the two are not comparable."""
        start = f"Not comparable: {self.old.name} and {self.new.name}"
        if keys := dict.fromkeys(key for a, b in self._conditions() for key in a.differences(b)):
            return f"{start} have different {', '.join(keys)}: run one again with the other's."
        if self._both.keys() - self.changed - self.all_shown:
            return None
        if self.all_shown:
            return (
                f"{start} share only problems that show all their tests, which a program passes by copying "
                "them: hide some tests (for MBPP, put `{first_test}` in `mbpp_template`) and run again."
            )
        why = (
            "those with the same id differ in their prompts or tests" if self.changed else "no id is in both"
        )
        return f"{start} share no problem ({why}): score both on the same problems."

    def doubts(self) -> Iterator[str]:
        """What may differ, for all that the two records say."""
        is_hashed = all(a.problem_hash and b.problem_hash for a, b in self._both.values())
        for a, b in self._conditions():
            if not is_hashed and a.data != b.data:
                yield (
                    "Problems are paired by id alone: one run has no hash for each problem, so whether their "
                    "prompts and tests are the same could not be checked."
                )
            if a.judge_version != b.judge_version:
                is_recorded = all("time_limit" in dict(each.settings) for each in (a, b))
                unrecorded = "" if is_recorded else ", and one does not record its settings"
                yield f"Different versions of the judge scored them{unrecorded}, which can change verdicts."
            elif a.judge != b.judge:
                yield "The judge's Python, packages or imported code differed, which can change verdicts."
        if self._maybe_shown:
            yield (
                f"{self.new.name} does not record which of its problems show all their tests, so the "
                f"interval allows for their being {len(self._maybe_shown)} of its fixes: run it again."
            )
        if not self.weights and any(row.weight != 1 for task in self.shared for row in self._both[task]):
            yield "Abridging chose these problems by the baseline's success, which biases this comparison."

    @cached_property
    def weights(self) -> list[float] | None:
        """Only within a run are the problems that are missing those that its own input set took."""
        weights = [
            b.weight if a.weight == 1 else a.weight for a, b in map(self._both.__getitem__, self.shared)
        ]
        return weights if self.is_within_run and len(set(weights)) > 1 else None

    @property
    def is_biased(self) -> bool:
        """Every problem was chosen by the success of one side."""
        weights = ((a.weight, b.weight) for a, b in map(self._both.__getitem__, self.shared))
        return self.is_within_run and not self.weights and all(max(each) > 1 for each in weights)

    def compare(self, family: int = 1, margin: float = 0.0, bound: float = 1.0) -> Comparison:
        """Test the new against the old. Values may span `bound`, or more if they are seen to."""
        old, new = ([side.rows[task].value for task in self.shared] for side in (self.old, self.new))
        bound = max(bound, max(old + new) - min(0, *old, *new))

        def test(values: Sequence[float]) -> Comparison:
            return statistics.compare(
                values, old, family=family, bound=bound, weights=self.weights, margin=margin
            )

        found, shown = test(new), self.all_shown.intersection(self.shared).union(self._maybe_shown)
        if not (self._maybe_shown or (shown and found.verdict == "gain")):
            return found
        fair = test([a if t in shown else b for t, a, b in zip(self.shared, old, new, strict=True)])
        if found.verdict == "gain" != fair.verdict:
            doubt = max(fair.p, found.p) if fair.verdict != "loss" else 1.0
            return replace(found, low=fair.low, p=doubt, verdict="not distinguishable")
        return replace(found, low=min(found.low, fair.low)) if self._maybe_shown else found

    def at_worst(self) -> "Pair":
        """The pair, had the new one failed each problem that changed."""
        failed = {task: replace(self.old.rows[task], value=0.0, weight=1.0) for task in self.changed}
        return replace(self, new=replace(self.new, rows={**self.new.rows, **failed}))

    def _conditions(self) -> Iterable[tuple[Conditions, Conditions]]:
        rows = self._both.values()
        return dict.fromkeys((a.conditions, b.conditions) for a, b in rows if a.conditions and b.conditions)
