"""Whether a new model, prompt or recipe may replace the old one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from selfshot.analysis import words
from selfshot.analysis.findings import WEIGHTED_NOTE, Finding, Side, corrected
from selfshot.analysis.statistics import Comparison
from selfshot.analysis.tables import COMPARISON_COLUMNS, Cell, Table, comparison_cells
from selfshot.errors import SelfshotError
from selfshot.files import FORMAT_VERSION

FailOn = Literal["loss", "unproven"]
Status = Literal["loss", "too few", "unproven", "pass"]

EXIT_STATUS: dict[Status, int] = {"loss": 3, "too few": 1, "unproven": 4, "pass": 0}  # the gravest first


@dataclass(frozen=True)
class Test:
    finding: Finding
    fail_on: FailOn | None

    @cached_property
    def status(self) -> Status:
        status = self._of(self.finding.comparison)
        return "too few" if status != "loss" and self.shortfall else status

    def _of(self, c: Comparison) -> Status:
        if c.verdict == "loss":
            return "loss"
        return "unproven" if self.fail_on == "unproven" and c.low < -self.finding.margin else "pass"

    @cached_property
    def shortfall(self) -> str | None:
        """Why finding no loss on the shared problems would not speak for all of the old one's."""
        found, pair, selection = self.finding, self.finding.pair, self.finding.new.run.selection
        had = {task for task, row in pair.old.rows.items() if not row.all_shown}
        known = found.new.run.provenance
        shown = (
            t for t in had.intersection(known.all_shown) if not pair.old.rows[t].differs_from(known.hashes(t))
        )
        # No run can test a prompt on the problems that chose it, or a search on those that hide no test.
        if missing := had.difference(pair.new.rows, selection.input if selection else (), shown):
            return f"{found.new} was not scored on {len(missing)} of the old one's {len(had)} problems"
        c = found.comparison
        if 2 * c.problems < len(had - pair.all_shown) or (c.too_few and self.fail_on != "unproven"):
            return f"Finding no loss on only {words.count(c.problems, 'shared problem')} shows nothing"
        worst = pair.at_worst().compare(found.family, found.margin) if pair.changed else c
        if self._of(c) == "pass" != self._of(worst):
            return f"A loss could lie in the {words.count(len(pair.changed), 'problem')} that changed"
        return None

    def sentences(self) -> Iterator[str]:
        found, pair, c = self.finding, self.finding.pair, self.finding.comparison
        yield from filter(None, [found.warning])
        yield str(found.headline(f"The new ({found.new})", f"the old ({found.old})"))
        if c.verdict == "not distinguishable":
            yield from self._doubt()
        old, new = len(pair.old.rows), len(pair.new.rows)
        causes = {"another prompt or other tests": pair.changed, "showing all their tests": pair.all_shown}
        if max(old, new) > c.problems:
            why = "".join(f", {len(tasks)} of them for {cause}" for cause, tasks in causes.items() if tasks)
            yield (
                f"That leaves out {old - c.problems} of the old one's {old} problems and "
                f"{new - c.problems} of the new one's {new}{why}."
            )

    def _doubt(self) -> Iterator[str]:
        c, margin = self.finding.comparison, self.finding.margin
        if c.low >= -margin:
            yield f"A loss {f'beyond {100 * margin:g} points' if margin else 'of any size'} is ruled out."
            return
        yield f"A loss of up to {words.points(-c.low).lstrip('+')} points cannot be ruled out."
        if c.problems_needed:
            yield f"If more problems go as these did, about {c.problems_needed:,} in all would settle it."
        else:
            yield "No likely number of problems would settle it at this margin: give a wider `--margin`."

    def notes(self) -> Iterator[str]:
        found = self.finding
        yield from found.pair.doubts()
        yield from filter(None, [found.new.run.vacuous_note or found.old.run.vacuous_note])
        if found.pair.weights:
            yield WEIGHTED_NOTE
        if (old := str(found.against.decoding)) != (new := str(found.arm.decoding)):
            yield f"Decoding differs too: the old has {old}; the new has {new}."

    def record(self) -> dict[str, object]:
        sides = {"old": _described(self.finding.old), "new": _described(self.finding.new)}
        return {"status": self.status, **sides, **vars(self.finding.comparison)}


@dataclass(frozen=True)
class Gate:
    tests: Sequence[Test]  # the gravest first
    fail_on: FailOn | None
    margin: float  # in points

    @classmethod
    def of(cls, asked: Sequence[Finding], fail_on: FailOn | None, margin: float) -> "Gate":
        found = [replace(finding, margin=margin / 100, strict=True) for finding in asked]
        for finding in found:
            if finding.arm is finding.against:
                raise SelfshotError(f"Both sides are {finding.old}: name two different prompts or recipes.")
            if obstacle := finding.pair.obstacle:
                raise SelfshotError(obstacle)
        tests = [Test(finding, fail_on) for finding in corrected(found)]
        tests.sort(key=lambda test: (list(EXIT_STATUS).index(test.status), test.finding.comparison.low))
        return cls(tests, fail_on, margin)

    @property
    def status(self) -> Status:
        return self.tests[0].status

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.status] if self.fail_on else 0

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for test in self.tests for note in test.notes()))

    def answer(self) -> str:
        openings: dict[Status, str] = {
            "loss": "The gate fails on a significant loss.",
            "too few": f"The gate cannot decide. {self.tests[0].shortfall}.",
            "unproven": f"The gate fails: a loss beyond {self.margin:g} points is not ruled out.",
            "pass": "The gate passes.",
        }
        opening = [openings[self.status]] if self.fail_on else []
        return " ".join([*opening, *(sentence for test in self.tests for sentence in test.sentences())])

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [str(f.old), str(f.new), c.problems, c.baseline, c.value, *comparison_cells(c), c.better, c.worse]
            for f, c in ((test.finding, test.finding.comparison) for test in self.tests)
        ]
        columns = ("old", "new", "problems", "old pass@1", "new pass@1", *COMPARISON_COLUMNS)
        caption = "New against old, problem by problem."
        return Table("gate", caption, (*columns, "better", "worse"), rows, self.notes)

    def record(self) -> dict[str, object]:
        """The gravest comparison's fields stand at the top, where most programs need no more."""
        comparisons = [test.record() for test in self.tests]
        return {
            **{"format": "comparison", "version": FORMAT_VERSION, "answer": self.answer()},
            **{"fail_on": self.fail_on, "margin": self.margin, "exit_status": self.exit_status},
            **comparisons[0],
            **{"comparisons": comparisons, "notes": self.notes},
        }


def _described(side: Side) -> dict[str, object]:
    return {
        "run": side.folder,
        "model": side.model,
        "prompt": side.label,
        "decoding": str(side.arm.decoding),
        "problems": len(side.arm.scores),
        "prompt_tokens": sum(score.prompt_tokens for score in side.arm.scores),
        "completion_tokens": sum(score.forward_passes for score in side.arm.scores),
    }
