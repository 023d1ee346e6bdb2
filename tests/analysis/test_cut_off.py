import json
from dataclasses import replace

import pytest

from analysis.synthetic import GREEDY, fewshot, provenance
from selfshot.analysis import cut_off
from selfshot.analysis.runs import compare_runs
from selfshot.evaluation.record import Arm, Evaluation
from selfshot.evaluation.trials import Score
from selfshot.experiments.fewshot.record import Experiment
from selfshot.experiments.fewshot.report import publish
from selfshot.models.requests import Outcome, Sample


def arm(name, replies, role="none"):
    """One reply to each problem: + passed, - failed, c cut off, p cut off but passed, e empty."""
    scores = (
        Score(f"t{i}", 1, int(r in "+p"), 1, 0, 0, 9, cut_off=int(r in "cp"), empty=int(r == "e"))
        for i, r in enumerate(replies)
    )
    return Arm(role, name, GREEDY, tuple(scores))


def test_a_reply_is_counted_as_cut_off_or_as_empty_or_as_neither():
    ended = ["", " \n", "<think>so</think>\n", "```python\n```", "```python\nx = 1\n```", "    return 1"]
    samples = [Sample(text, None, 1, 1) for text in ended]
    samples += [Sample(text, None, 1, 1, truncated=True) for text in ("<think>so", "def f(")]
    score = Score.of("t", Outcome(tuple(samples), 8, 0, 0), [False] * 8)
    assert (score.cut_off, score.empty) == (2, 4)


@pytest.mark.parametrize(
    ("ours", "theirs", "warned"),
    [
        ("+" * 30, "c" * 10 + "+" * 20, True),
        ("e" * 10 + "+" * 20, "+" * 30, True),
        ("c" * 10 + "+" * 20, "+" * 10 + "-" * 10 + "+" * 10, True),  # they hide a gain
        ("ccc", "ccc", True),
        ("+" * 30, "-" * 10 + "+" * 20, False),
        ("+" * 30, "cc" + "-" * 18 + "+" * 10, False),
        ("+" * 20 + "-" * 10, "-" * 10 + "+" * 10 + "c" * 10, False),  # neither solves those problems
        ("+" * 30, "p" * 30, False),
    ],
)
def test_a_warning_comes_only_when_lost_replies_could_decide(ours, theirs, warned):
    warning = cut_off.warning(arm("new", ours), arm("old", theirs), "program_tokens")
    assert ("`program_tokens`" in warning) if warned else warning is None


def test_cut_off_replies_that_decide_nothing_are_mentioned_after_the_answer(tmp_path):
    publish(Experiment("greedy", provenance(), (arm("no header", "++-c"),)), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["answer"].startswith("pass@1 is 50.00%") and summary["cut_off"] == {"no header": 1}
    assert "1 of 4 were cut off" in (tmp_path / "summary.txt").read_text()


def test_compare_counts_them_and_names_the_runs_own_setting():
    old = Evaluation(
        "x", provenance(), (arm("direct", "c" * 10 + "+" * 20),), length_setting="program_tokens"
    )
    scores, differences = compare_runs({"a": old, "b": replace(old, arms=(arm("direct", "+" * 30),))})
    assert [row["cut off"] for row in scores.records()] == [10, 0]
    assert "direct in a, 10 of 30" in differences.notes[0] and "`program_tokens`" in differences.notes[0]


def test_a_gain_that_cut_off_replies_could_explain_is_not_recommended(tmp_path):
    sound = fewshot()
    baseline, *others = sound.arms
    scores = tuple(replace(score, cut_off=score.samples - score.correct) for score in baseline.scores)
    assert not publish(replace(sound, arms=(replace(baseline, scores=scores), *others)), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["primary"]["verdict"], summary["recommended"]) == ("gain", False)
    assert 0 < summary["answer"].index("could explain") < summary["answer"].index("Keep your current prompt")
