"""Whether a new model, prompt or recipe may replace the old one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from selfshot.analysis import cut_off, words
from selfshot.analysis.sides import Pair, Side
from selfshot.analysis.statistics import Comparison, compare_scores
from selfshot.analysis.tables import COMPARISON_COLUMNS, Cell, Table, comparison_cells
from selfshot.files import FORMAT_VERSION

FailOn = Literal["loss", "unproven"]
Status = Literal["loss", "too few", "unproven", "pass"]

EXIT_STATUS: dict[Status, int] = {"loss": 3, "too few": 1, "unproven": 4, "pass": 0}  # the gravest first


@dataclass(frozen=True)
class Test:
    pair: Pair
    comparison: Comparison
    margin: float  # a fraction, as the comparison's figures are
    warning: str | None

    @property
    def is_unproven(self) -> bool:
        return self.comparison.low < -self.margin

    def status(self, fail_on: FailOn | None) -> Status:
        """Finding no loss means nothing on a few problems. Under `unproven` the interval sees to that."""
        c, smaller = self.comparison, min(len(side.arm.scores) for side in (self.pair.old, self.pair.new))
        if c.verdict == "loss":
            return "loss"
        if fail_on == "unproven":
            return "unproven" if self.is_unproven else "pass"
        return "too few" if c.too_few or 2 * c.problems < smaller else "pass"

    def sentences(self) -> list[str]:
        pair, c = self.pair, self.comparison
        said = [
            self.warning,
            words.sentence(f"The new ({pair.new})", f"the old ({pair.old})", c, advise=False),
        ]
        if c.verdict == "not distinguishable":
            said += self._doubt()
        had = [len(side.arm.scores) for side in (pair.old, pair.new)]
        if max(had) > c.problems:
            changed = (
                f", {len(pair.changed)} of them for another prompt or other tests" if pair.changed else ""
            )
            said.append(
                f"That leaves out {had[0] - c.problems} of the old one's {had[0]} problems and "
                f"{had[1] - c.problems} of the new one's {had[1]}{changed}."
            )
        return [sentence for sentence in said if sentence]

    def _doubt(self) -> list[str]:
        c, beyond = self.comparison, f"beyond {100 * self.margin:g} points"
        if not self.is_unproven:
            return [f"A loss {beyond if self.margin else 'of any size'} is ruled out."]
        doubt = f"A loss of up to {words.points(-c.low).lstrip('+')} points cannot be ruled out."
        if c.problems_needed:
            return [
                doubt,
                f"If more problems go as these did, about {c.problems_needed:,} in all would settle it.",
            ]
        return [
            doubt,
            "No likely number of problems would settle it at this margin: give a wider `--margin`.",
        ]

    def record(self, fail_on: FailOn | None) -> dict[str, object]:
        sides = {"old": _described(self.pair.old), "new": _described(self.pair.new)}
        return {"status": self.status(fail_on), **sides, **vars(self.comparison)}


@dataclass(frozen=True)
class Gate:
    tests: Sequence[Test]  # the gravest first
    fail_on: FailOn | None
    margin: float  # in points

    @classmethod
    def of(cls, pairs: Sequence[Pair], fail_on: FailOn | None, margin: float) -> "Gate":
        tests = []
        for pair in pairs:
            old, new = pair.arms()
            comparison = compare_scores(
                new.scores, old.scores, family=len(pairs), weights=pair.weights(), margin=margin / 100
            )
            warning = cut_off.warning(new, old, pair.new.run.length_setting)
            tests.append(Test(pair, comparison, margin / 100, warning))
        tests.sort(key=lambda test: (list(EXIT_STATUS).index(test.status(fail_on)), test.comparison.low))
        return cls(tests, fail_on, margin)

    @property
    def status(self) -> Status:
        return self.tests[0].status(self.fail_on)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.status] if self.fail_on else 0

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for test in self.tests for note in test.pair.notes()))

    def answer(self) -> str:
        openings: dict[Status, str] = {
            "loss": "The gate fails on a significant loss.",
            "too few": "The gate cannot decide on so few shared problems.",
            "unproven": f"The gate fails: a loss beyond {self.margin:g} points is not ruled out.",
            "pass": "The gate passes.",
        }
        opening = [openings[self.status]] if self.fail_on else []
        return " ".join([*opening, *(sentence for test in self.tests for sentence in test.sentences())])

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                *(str(test.pair.old), str(test.pair.new), c.problems, c.baseline, c.value),
                *(*comparison_cells(c), c.better, c.worse),
            ]
            for test in self.tests
            for c in [test.comparison]
        ]
        columns = (
            "old",
            "new",
            "problems",
            "old pass@1",
            "new pass@1",
            *COMPARISON_COLUMNS,
            "better",
            "worse",
        )
        return Table("gate", "New against old, problem by problem.", columns, rows, self.notes)

    def record(self) -> dict[str, object]:
        """The gravest comparison's fields stand at the top, where most programs need no more."""
        comparisons = [test.record(self.fail_on) for test in self.tests]
        return {
            **{"format": "comparison", "version": FORMAT_VERSION, "answer": self.answer()},
            **{"fail_on": self.fail_on, "margin": self.margin, "exit_status": self.exit_status},
            **comparisons[0],
            **{"comparisons": comparisons, "notes": self.notes},
        }


def _described(side: Side) -> dict[str, object]:
    return {
        "run": side.folder,
        "model": side.run.provenance.model,
        "prompt": side.label,
        "decoding": str(side.arm.decoding),
        "problems": len(side.arm.scores),
        "prompt_tokens": sum(score.prompt_tokens for score in side.arm.scores),
        "completion_tokens": sum(score.forward_passes for score in side.arm.scores),
    }
