"""How the benchmark beside DSPy counts."""

import importlib
from pathlib import Path


def test_a_smaller_n_has_only_the_programs_and_costs_of_its_own_calls(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    tables = importlib.import_module("beside_dspy.tables")

    def tried(*marks):
        cost = {"sent": 10, "written": 1}
        return [{"program": str(i), "passed": mark, "cost": cost} for i, mark in enumerate(marks)]

    calls = {"easy": tried(True), "late": tried(False, False, True), "never": tried(False, False, False)}
    arms = [tables.best_of(calls, samples) for samples in range(3)]
    assert [("".join(arm.programs.values()), arm.cost.written) for arm in arms] == [
        ("000", 3),
        ("000", 5),
        ("020", 7),
    ]
    own = tables.Arm("own", {}, tables.Cost(sent=20, written=6, unshared=100))
    units = "written", "sent and written", "without `n`"
    assert [tables.matching(own, arms, unit) for unit in units] == [arms[2], arms[0], None]
