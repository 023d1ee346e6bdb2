"""How the benchmark beside DSPy counts."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


def test_a_reply_and_a_stream_that_was_left_are_counted_and_an_error_is_not():
    meter = importlib.import_module("beside_dspy.meter")
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}}
    event = {"stop": False, "tokens_predicted": 2, "tokens_evaluated": 7, "timings": {"cache_n": 6}}
    cost = meter.Cost()
    for reply in {"usage": usage, "choices": [{}] * 3, "timings": {}}, event, {"error": {}}:
        meter._count(reply, cost)
    assert cost == meter.Cost(sent=107, computed=61, unshared=307, written=2)


def test_a_smaller_n_has_only_the_programs_and_costs_of_its_own_calls():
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
