import json
from dataclasses import replace

import pytest

from improve.sums import improve, lines, row, scripted, settings, write
from selfshot.cli.main import main
from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.experiments.improve.stages import ImprovePlan
from selfshot.optimizers.training import Training
from selfshot.solvers.confidence import Confidence
from selfshot.solvers.recipe_file import read_recipe
from selfshot.workflow.run import Run
from server.mock_server import MockServer, answer
from workflow.running import selfshot, stage_of, table

pytestmark = pytest.mark.slow

TEST, TRAINING = range(16), range(16, 24)
FIXED = [f"T/{n}" for n in TEST if n % 4 in (1, 2)]


@pytest.fixture(scope="module")
def server():
    with MockServer(scripted) as server:
        yield server


@pytest.fixture(scope="module")
def finished(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("improve")
    renamed = row(1) | {"task_id": "Other/1"}
    values = {
        "problems": write(folder / "test.jsonl", map(row, TEST)),
        "train_problems": [write(folder / "more.jsonl", [*map(row, TRAINING), row(2), renamed])],
        **{"base_url": server.url, "model": "scripted", "format": "chat", "shards": 1, "mean_quota": 100},
    }
    (folder / "config.yaml").write_text(json.dumps(values))
    console = selfshot(folder, "run", "improve")
    return folder, json.loads((folder / "results/improve/summary.json").read_text()), console, values


def test_the_answer_gives_before_after_the_interval_and_the_cost(finished):
    folder, summary, console, _ = finished
    assert (summary["baseline"]["solved"], summary["chosen"]["solved"]) == (4, 12)
    assert (summary["primary"]["verdict"], summary["recommended"]) == ("gain", True)
    assert (summary["fixed"], summary["broken"], summary["shown_share"]) == (FIXED, [], 0.5)
    said = " ".join(console.split())
    assert "solves 4 of 16 test problems" in said and "95% interval" in said and "prompt tokens" in said
    assert [each["problem"] for each in table(folder / "results/improve/tables/changes.csv")] == FIXED


def test_no_test_problem_is_raced_under_any_name_and_the_budget_holds(finished):
    race = finished[1]["race"]
    assert race["problems"] == [f"train-1/T/{n}" for n in TRAINING]
    rows = finished[1]["tables"]["race"]
    assert 0 < race["tokens"] <= race["budget"] and rows[0]["recipe"] == "greedy"


def test_the_samples_score_as_reported_and_only_verified_programs_are_exported(finished, server):
    folder = finished[0] / "results/improve"
    for name, solved in (("chosen", 12), ("baseline", 4)):
        out = finished[0] / f"{name}.judged.jsonl"
        problems = finished[3]["problems"]
        main(["judge", str(folder / f"samples/{name}.jsonl"), "--problems", problems, "--out", str(out)])
        assert [len(lines(out)), sum(line["passed"] for line in lines(out))] == [16, solved]
    chats = lines(folder / "verified/training.jsonl")
    assert [chat["task_id"] for chat in chats] == [f"train-1/T/{n}" for n in TRAINING if n % 4 < 3]
    assert all(chat["messages"][:-1] in [body["messages"] for body in server.bodies] for chat in chats)
    assert not lines(folder / "verified/test.jsonl")


def test_the_race_in_one_session_chooses_as_its_stages_did(finished, server, tmp_path):
    plan = ImprovePlan(Run(settings(tmp_path, server, **finished[3])))
    with Session(plan.run.backend, plan.run.judge.open()) as session:
        learned = plan.race.optimize(plan.recipes, Training(session, plan.problems.division.train))
    written = read_recipe(finished[0] / "results/improve/recipe.json")[0]
    assert learned.recipes[0] == replace(written, confidence=None)


def test_the_report_and_the_recipe_say_how_often_a_passing_program_was_right(finished):
    folder, summary, console, _ = finished
    assert (summary["confidence"]["passing"], summary["confidence"]["right"]) == (16, 12)
    assert "on 12 of those (75%) it was right" in " ".join(console.split())
    assert read_recipe(folder / "results/improve/recipe.json")[0].confidence == Confidence(8, 6)


def test_other_hidden_tests_change_no_chosen_program(finished, server, tmp_path):
    other = write(tmp_path / "test.jsonl", (row(n, hidden=n + 10) for n in TEST[:4]))
    folder, summary = improve(settings(tmp_path, server, **finished[3] | {"problems": other}))
    before = finished[0] / "results/improve"
    assert summary["chosen"]["solved"] == 1  # now the one that doubles
    assert lines(folder / "samples/chosen.jsonl") == lines(before / "samples/chosen.jsonl")[:4]
    assert (folder / "recipe.json").read_bytes() == (before / "recipe.json").read_bytes()


def test_a_given_recipe_is_tested_on_all_problems_and_those_that_chose_it_are_named(
    finished, server, tmp_path
):
    recipe = str(finished[0] / "results/improve/recipe.json")
    problems = write(tmp_path / "all.jsonl", map(row, [*TEST[:4], *TRAINING[:2]]))
    folder, summary = improve(settings(tmp_path, server, problems=problems, recipe=recipe))
    assert (summary["race"], summary["chosen"]["problems"], summary["chosen"]["solved"]) == (None, 6, 5)
    assert "chosen on 2 of these problems" in (folder / "report.html").read_text()
    other = improve(settings(tmp_path, server, problems=problems, recipe=recipe, model="other"))
    assert summary["confidence"]["recipe"]["passing"] == 8 and other[1]["confidence"]["recipe"] is None
    assert read_recipe(other[0] / "recipe.json")[0].confidence == Confidence(8, 6)


def test_where_nothing_beats_greedy_it_is_the_recipe(tmp_path):
    with MockServer(lambda body: scripted(body | {"temperature": 0})) as server:
        problems = write(tmp_path / "all.jsonl", map(row, range(10)))
        folder, summary = improve(settings(tmp_path, server, problems=problems, mean_quota=50))
    assert (summary["recipe"], summary["recommended"], summary["chosen"]["problems"]) == ("greedy", False, 7)
    assert summary["answer"].startswith("Keep greedy decoding")
    assert json.loads((folder / "recipe.json").read_text())["solver"] == "decode"


OWN = """
from dataclasses import dataclass
from selfshot.api import Program

@dataclass(frozen=True)
class Adder:
    def solve(self, task):
        return [Program(task.program(f"    return x + {task.entry_point[1:]}\\n"))]
"""


def test_a_users_solver_can_win_and_its_file_is_in_the_hash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nowhere")  # so that the path is put back
    (tmp_path / "own_adder.py").write_text(OWN)
    with MockServer(lambda body: answer(body, ["no"] * body.get("n", 1))) as server:
        problems = write(tmp_path / "all.jsonl", map(row, range(12)))
        values = settings(tmp_path, server, problems=problems, solvers="own_adder:Adder", mean_quota=50)
        folder, summary = improve(values)
        before = stage_of(ImprovePlan(Run(values)), "improve_pilot").key
        (tmp_path / "own_adder.py").write_text(OWN + "# edited\n")
        assert stage_of(ImprovePlan(Run(values)), "improve_pilot").key != before
    assert (summary["recipe"], summary["chosen"]["solved"]) == ("own_adder:Adder", 8)
    assert json.loads((folder / "recipe.json").read_text())["solver"] == "own_adder:Adder"


def test_a_budget_too_small_for_one_problem_is_refused(server, tmp_path):
    problems = write(tmp_path / "all.jsonl", map(row, range(4)))
    with pytest.raises(SelfshotError, match="`race_tokens` is 100: raise it"):
        improve(settings(tmp_path, server, problems=problems, race_tokens=100))


def test_the_race_stays_within_its_budget_when_a_servers_replies_are_long(tmp_path):
    def wordy(body):
        status, reply, headers = answer(body, ["no"] * body.get("n", 1))
        reply["usage"]["completion_tokens"] = 500 * len(reply["choices"])
        return status, reply, headers

    with MockServer(wordy) as server:
        problems = write(tmp_path / "all.jsonl", map(row, range(24)))
        values = settings(tmp_path, server, problems=problems, train_share=0.9, race_tokens=60_000)
        race = improve(values)[1]["race"]
    assert 30_000 < race["tokens"] <= 60_000


def test_a_gain_that_cut_off_replies_could_explain_is_not_recommended(tmp_path):
    def cut_when_greedy(body):
        if body["temperature"]:
            return scripted(body)
        return answer(body, ["Let me think"], finish="length")

    with MockServer(cut_when_greedy) as server:
        problems = write(tmp_path / "all.jsonl", map(row, range(12)))
        _, summary = improve(settings(tmp_path, server, problems=problems, recipe="sampling at 0.7"))
    assert (summary["primary"]["verdict"], summary["recommended"]) == ("gain", False)
    assert "Keep greedy decoding for now." in summary["answer"]
