"""How the benchmark beside DSPy counts."""

import importlib
import json
from pathlib import Path

import pytest

from selfshot.errors import SelfshotError


def test_an_arm_has_the_programs_and_whole_cost_of_its_finished_parts_only(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    tables, steps = importlib.import_module("beside_dspy.tables"), ["dspy-prompt", "dspy-choosing"]

    def ran(name, task_id, written, done=True):
        (tmp_path / f"{name}.json").write_text(json.dumps({task_id: name}))
        (tmp_path / f"{name}.cost.json").write_text(json.dumps({"done": done, "cost": {"written": written}}))

    ran("dspy-prompt-1", "a", 1)
    ran("dspy-prompt-2", "b", 10)
    ran("dspy-choosing-1", "a", 100)
    ran("dspy-choosing-2", "b", 1000, done=False)
    programs, runs = tables.gathered(tmp_path, steps)
    assert (programs, tables.totals(tmp_path, runs).written) == ({"a": "dspy-choosing-1"}, 101)
    ran("dspy-choosing", "a", 100)
    with pytest.raises(SelfshotError, match="repeats another part's problems"):
        tables.gathered(tmp_path, steps)
