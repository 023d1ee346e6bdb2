import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pytest
import yaml

from analysis import synthetic
from analysis.synthetic import GREEDY, provenance
from selfshot import api
from selfshot.analysis import statistics
from selfshot.analysis.outputs import UNFINISHED
from selfshot.cli.main import main
from selfshot.evaluation.record import Arm, Attempt, Evaluation, InputSet
from selfshot.evaluation.trials import Score
from selfshot.experiments.fewshot.findings import findings
from selfshot.experiments.fewshot.record import Experiment
from selfshot.experiments.fewshot.report import publish
from workflow.running import ROOT, listing

STORED = ROOT / "tests/stored/version_1/results"
KEPT = (Attempt("t0", None, "", "passed"),)


def arm(solved, ids=range(100), role="bare", name="no header", **more):
    scores = tuple(Score(f"t{i}", 1, int(i in solved), 1, int(i in solved), 0, 10) for i in ids)
    return Arm(role, name, GREEDY, scores, **more)


def write(folder, *arms, target="greedy", selection=None, caveats=(), **changes):
    known = provenance(**{"problem_hashes": {s.task_id: "h" for s in arms[0].scores}} | changes)
    Evaluation(target, known, arms, selection, caveats=caveats).write(Path(folder, "experiment.jsonl"))


def hashes(changed):
    return {f"t{i}": "other" if i in changed else "h" for i in range(100)}


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    """Return the exit status, and the JSON."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(statistics, "RESAMPLES", 2**12)
    write("old", arm(range(60)))

    def run(*arguments):
        status = 0
        try:
            main(["compare", *map(str, arguments), "--json"])
        except SystemExit as exit_:
            status = exit_.code
        return status, json.loads(capsys.readouterr().out or "null")

    return run


@pytest.mark.parametrize(
    ("solved", "flags", "status"),
    [
        (range(9), "", 0),
        (range(9), "--fail-on loss", 3),
        (range(9), "--fail-on unproven --margin 90", 3),
        (range(57), "--fail-on loss", 0),
        (range(57), "--fail-on unproven --margin 2", 4),
        (range(57), "--fail-on unproven --margin 10", 0),
        (range(60), "--fail-on unproven", 4),
        (range(80), "--fail-on unproven", 0),
    ],
)
def test_the_exit_status_follows_the_interval_and_the_margin(gate, solved, flags, status):
    write("new", arm(solved), model="cheaper")
    code, said = gate("old", "new", *flags.split())
    assert code == said["exit_status"] == status
    assert said["difference"] == pytest.approx((len(solved) - 60) / 100)
    assert (said["old"]["model"], said["new"]["model"]) == ("toy/model", "cheaper")


def test_the_number_of_problems_that_an_unsure_gate_asks_for_settles_it(gate):
    write("old", arm(range(60)))
    write("new", arm(range(3, 63)))
    status, said = gate("old", "new", "--fail-on", "unproven", "--margin", "4")
    needed = said["problems_needed"]
    assert status == 4 and f"about {needed} in all" in said["answer"]
    ids = range(needed)
    write("old", arm({i for i in ids if i % 100 < 60}, ids))
    write("new", arm({i for i in ids if 3 <= i % 100 < 63}, ids))
    assert gate("old", "new", "--fail-on", "unproven", "--margin", "4")[0] == 0


def test_the_problems_needed_give_a_verdict_four_times_in_five(benchmark_script, monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 2**9)
    power = benchmark_script("problems_needed").power
    for better, worse, margin in ((8, 3, 0), (3, 3, 0.08)):
        seen = np.repeat([1.0, -1.0, 0.0], [better, worse, 60 - better - worse])
        needed = statistics.compare(seen, 0 * seen, margin=margin).problems_needed
        assert 0.7 <= power(seen, needed, margin, 60) <= 0.95


@pytest.mark.parametrize(
    ("new", "changes", "cause"),
    [
        (arm(range(999), range(100, 200)), {}, "share no problem"),
        (arm(range(60)), {"problem_hashes": hashes(range(100))}, "differ in their prompts or tests"),
        (arm((), range(80, 180)), {}, "not scored on 80 of the old one's 100"),
        (arm(range(20), range(20)), {}, "not scored on 80"),
        (arm(range(99), range(99)), {}, "not scored on 1 of"),
        (arm(range(60)), {"problem_hashes": hashes(range(40, 100))}, "only 40 shared"),
        (arm(range(20, 60)), {"problem_hashes": hashes(range(20))}, "lie in the 20 problems that changed"),
    ],
)
def test_the_gate_does_not_pass_on_a_part_of_the_old_problems(gate, new, changes, cause):
    write("new", new, **changes)
    assert cause in gate("old", "new", "--fail-on", "loss")[0]
    assert gate("old", "new", "--fail-on", "unproven", "--margin", "1")[0] != 0


def test_problems_that_changed_are_left_out_and_counted(gate):
    write("new", arm(range(58)), problem_hashes=hashes(range(58, 78)), judge="another repository")
    status, said = gate("old", "new", "--fail-on", "loss")
    assert (status, said["problems"], said["difference"]) == (0, 80, 0)
    assert "20 of them for another prompt or other tests" in said["answer"]
    assert "imported code differed" in said["notes"][0]


def test_an_imported_problem_is_the_same_if_its_files_of_tests_or_its_own_tests_are(gate):
    own = {f"t{i}": "own" for i in range(100)}
    write("same", arm(range(60)), own_hashes=own)
    write("later", arm(range(60)), problem_hashes=dict.fromkeys(own, "x"), own_hashes=own | {"t0": "y"})
    assert gate("old", "same")[1]["problems"] == 100
    assert gate("same", "later")[1]["problems"] == 99


def test_five_problems_show_no_absence_of_a_loss(gate):
    for folder in ("old", "new"):
        write(folder, arm(range(5), range(5)))
    assert "only 5 shared problems" in gate("old", "new", "--fail-on", "loss")[0]


def test_a_new_run_need_not_score_the_problems_that_chose_its_prompt(gate):
    sets = InputSet(("t0", "t1"), (), abridged=False)
    write("new", *(arm(range(60), range(2, 100), role) for role in ("none", "best")), selection=sets)
    assert gate("old", "new", "--fail-on", "loss")[0] == 0


@pytest.mark.parametrize(
    ("decoding", "changes", "cause"),
    [
        (replace(GREEDY, max_tokens=64), {}, "`max_tokens` (512, 64)"),
        (synthetic.HPB, {}, "different `decoding`"),
        (GREEDY, {"configuration": {"time_limit": 30}}, "different `time_limit` (3, 30)"),
        (GREEDY, {"problem_hashes": hashes(range(100))}, "differ in their prompts or tests"),
        (GREEDY, {"all_shown": tuple(hashes(()))}, "show all their tests"),
    ],
)
def test_the_gate_the_tables_and_the_api_refuse_the_same_runs(gate, capsys, decoding, changes, cause):
    write("old", arm(range(60)), configuration={"time_limit": 3})
    write("new", replace(arm(range(90)), decoding=decoding), **changes)
    assert cause in gate("old", "new", "--fail-on", "loss")[0]
    main(["compare", "old", "new"])
    assert cause in (tables := capsys.readouterr().out) and "Paired differences" not in tables
    pandas.concat(map(api.load_results, ("old", "new"))).to_csv("both.csv")
    old, new = (rows for _, rows in pandas.read_csv("both.csv").groupby("run", sort=False))
    with pytest.raises(api.SelfshotError, match=re.escape(cause)):
        api.compare(old, new)
    assert api.compare(*(rows[["task_id", "pass@1"]] for rows in (old, new))).verdict == "gain"


def test_the_gate_and_the_api_leave_out_the_same_problems(gate):
    shown = tuple(f"t{i}" for i in range(60, 80))
    write("new", arm(range(80)), all_shown=shown, problem_hashes=hashes([99]))
    status, said = gate("old", "new", "--fail-on", "unproven")
    assert (status, said["problems"], said["difference"]) == (4, 79, 0)
    assert "20 of them for showing all their tests" in said["answer"]
    assert vars(api.compare(api.load_results("old"), api.load_results("new"))).items() <= said.items()


@pytest.mark.parametrize(("shown", "recommended"), [(range(60, 100), False), (range(60, 65), True)])
def test_a_report_claims_no_gain_that_rests_on_problems_which_show_all_their_tests(shown, recommended):
    arms = (arm(range(60), role="none"), arm(range(80), role="given"))
    (found,) = findings(Experiment("prompts", provenance(all_shown=tuple(f"t{i}" for i in shown)), arms))
    c = found.comparison
    assert c.problems == 100 and found.is_gain == (c.low > 0) == (c.p <= 0.05) == recommended
    assert any("count toward no gain" in said for said in found.reservations()) != recommended


def write_released(folder, shown):
    """An `improve` of release 0.1, which only counted the problems that show all their tests."""
    caveat = f"In {shown} test problems the examples are all of the tests, so choosing by them is choosing by"
    arms = (arm(range(10), role="none", name="greedy"), arm(range(40), role="recipe", name="search"))
    write(folder, *arms, target="improve", caveats=(caveat,))


def test_a_released_recipe_that_chose_by_all_the_tests_passes_no_gate(gate):
    write_released("new", 100)
    assert "share only problems that show all their tests" in gate("new", "--fail-on", "unproven")[0]


@pytest.mark.parametrize(("shown", "status", "verdict"), [(1, 0, "gain"), (30, 4, "not distinguishable")])
def test_a_released_gain_must_hold_whichever_problems_showed_all_their_tests(gate, shown, status, verdict):
    write_released("new", shown)
    exited, said = gate("new", "--fail-on", "unproven")
    assert (exited, said["verdict"], said["problems"], said["better"]) == (status, verdict, 100, 30)
    assert any("does not record which" in note for note in said["notes"])
    table = api.load_results("new")
    assert not table.all_shown.any()
    assert vars(api.compare(*(rows for _, rows in table.groupby("arm")))).items() <= said.items()


@pytest.mark.parametrize(
    ("shown", "changed", "status"), [(("t99",), (), "pass"), (("t99",), [99], "too few"), ((), (), "too few")]
)
def test_the_gate_does_not_miss_a_problem_that_was_left_out_for_showing_all_its_tests(
    gate, shown, changed, status
):
    write_released("old", 1)
    write("new", arm(range(40), range(99)), all_shown=shown, problem_hashes=hashes(changed))
    said = gate("old", "new", "--fail-on", "loss")[1]
    assert (said["status"], said["problems"]) == (status, 99)


def test_results_that_a_failed_run_left_behind_are_refused(gate):
    write("new/results/greedy", arm(range(60)))
    write(member := "study/runs/m/p/seed-0", arm(range(60)))
    Path("study/study.jsonl").touch()
    assert [gate("old", new, "--fail-on", "loss")[0] for new in ("new", member)] == [0, 0]
    for folder in ("new/results/greedy", "study"):
        Path(folder, UNFINISHED).touch()
    for folder in ("new", "new/results/greedy", "study", member):
        assert "failed or has not ended" in gate("old", folder, "--fail-on", "loss")[0]
        with pytest.raises(api.SelfshotError, match="failed or has not ended"):
            api.load_results(folder)


def test_problems_that_an_empty_stub_passes_make_no_gain(gate):
    vacuous = tuple(f"t{i}" for i in range(60, 90))
    Evaluation("greedy", provenance(), (arm(range(90)),), vacuous=vacuous).write(Path("new/experiment.jsonl"))
    assert gate("old", "new")[1]["difference"] == 0


def test_an_arm_with_a_model_of_its_own_is_named_by_it(gate):
    arms = (
        arm(range(30), role="none", name="search"),
        arm(range(60), role="recipe", name="search", model="tuned"),
    )
    Evaluation("other", provenance(), arms, delivers=1).write(Path("new/experiment.jsonl"))
    said = gate("new")[1]
    assert (said["old"]["model"], said["new"]["model"]) == ("toy/model", "tuned")
    assert "The new (search (tuned, " in said["answer"]
    assert api.load_results("new").groupby("arm").model.first().tolist() == ["toy/model", "tuned"]


def test_prompts_are_picked_by_name_within_a_run_and_paired_by_name_between_runs(gate):
    def given(*counts):
        named = zip(("p/a:1.txt", "b.txt"), counts, strict=True)
        return [arm(range(n), role="given", name=name) for name, n in named]

    none = arm(range(10), role="none", name="no prompt")
    write("r", *given(60, 30), none, target="prompts")
    assert gate("r:p/a:1.txt", "r:B.TXT", "--fail-on", "loss")[0] == 3
    assert gate("r:b.txt", "r:baseline", "--fail-on", "loss")[0] == 0
    assert gate("r", "--fail-on", "loss")[1]["new"]["prompt"] == "b.txt"
    write("s", *given(30, 60), none, target="prompts")
    status, said = gate("r", "s", "--fail-on", "loss")
    assert [(c["new"]["prompt"], c["verdict"]) for c in said["comparisons"]] == [
        ("p/a:1.txt", "loss"),
        ("b.txt", "gain"),
    ]
    assert status == 3
    assert "r:NAME" in gate("r", "old")[0] and '"no prompt"' in gate("r:typo", "old")[0]
    assert "Both sides" in gate("r:baseline", "r:p/a:1.txt")[0]


@pytest.mark.parametrize(("kept", "prompt", "status"), [(0, "greedy", 3), (1, "search", 0)])
def test_an_improve_run_stands_for_the_recipe_that_it_chose(gate, kept, prompt, status):
    arms = [arm(range(30), role="none", name="greedy"), arm(range(60), role="recipe", name="search")]
    arms[kept] = replace(arms[kept], attempts=KEPT)
    write("new", *arms, target="improve")
    code, said = gate("old", "new", "--fail-on", "loss")
    assert (code, said["new"]["prompt"]) == (status, prompt)


def test_one_few_shot_run_is_gated_by_its_own_primary_comparison(gate):
    (run := synthetic.fewshot(0.4)).write(Path("few/experiment.jsonl"))
    status, said = gate("few", "--fail-on", "loss")
    primary = findings(replace(run, arms=run.arms[:2], strategies=()))[0].comparison
    assert status == 3 and primary.weighted and vars(primary).items() <= said.items()


def test_released_results_are_gated(gate):
    status, said = gate(f"{STORED}:baseline", f"{STORED}:best", "--fail-on", "unproven", "--margin", "5")
    assert (status, said["problems"], said["old"]["prompt"]) == (4, 3, "no prompt")


@pytest.mark.parametrize("margin", ["-1", "100", "nan"])
def test_a_margin_out_of_range_is_refused(gate, margin):
    assert "`--margin` cannot be" in gate("old", "old:x", f"--margin={margin}")[0]


def test_the_manuals_ci_job_fails_on_a_loss(gate):
    (job,) = yaml.safe_load(listing("deploying.md", "yaml", "## In CI"))["jobs"].values()
    script = "\n".join(step.get("run", "") for step in job["steps"])
    old, new = re.findall(r"selfshot run .*results=(\S+)", script)
    write(f"{old}/prompts", arm(range(60)))
    write(f"{new}/prompts", arm(range(30)))
    assert gate(*shlex.split(re.search(r"selfshot compare (.*)", script)[1]))[0] == 3


def test_the_json_answer_of_given_prompts_states_a_loss_wherever_it_is_listed(tmp_path):
    given = (arm(range(n), role="given", name=name) for name, n in (("same", 60), ("good", 90), ("bad", 9)))
    arms = (arm(range(60), role="none", name="no prompt"), *given)
    publish(Experiment("prompts", provenance(), arms), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["answer"].startswith("Prompt bad is worse than no prompt")
    assert "good is a gain" in summary["answer"] and summary["losses"] == ["bad"]
