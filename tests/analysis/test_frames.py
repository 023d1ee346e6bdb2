import shutil

import pandas
import pytest

from analysis import synthetic
from selfshot.analysis.frames import compare
from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.findings import findings
from selfshot.experiments.fewshot.record import Experiment
from selfshot.experiments.finished import load_results
from workflow.running import ROOT, listing

STORED = ROOT / "tests/stored/version_1/results"


@pytest.fixture
def frame(tmp_path):
    synthetic.fewshot().write(tmp_path / "results/experiment.jsonl")
    return load_results(tmp_path)


def test_the_paired_comparison_of_two_arms_is_the_reports_in_any_order_of_rows(frame):
    old, new = frame[frame.arm == 0], frame[frame.arm == 1]
    primary = findings(synthetic.fewshot())[0].comparison
    assert primary.weighted and compare(old, new.iloc[::-1]) == primary
    assert not compare(old, new.assign(run="another")).weighted
    assert compare(old, new, "forward_passes").difference == 0


def test_rows_that_cannot_be_paired_are_refused(frame):
    old = frame[frame.arm == 0]
    with pytest.raises(SelfshotError, match="several rows for Toy/"):
        compare(old, pandas.concat([old, old]))
    with pytest.raises(SelfshotError, match="share no"):
        compare(old[:5], old[5:])
    with pytest.raises(SelfshotError, match=r"one of .*pass@10"):
        compare(old, old, "pass@7")


def test_the_manuals_example_runs_on_released_results(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    exec(listing("results.md", "python"), names := {})
    assert names["found"] == findings(Experiment.read(STORED / "experiment.jsonl"))[0].comparison
    assert {"cut_off", "empty", "prompt_tokens", "pass@1"} <= set(names["scores"])
