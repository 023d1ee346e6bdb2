"""The target `learn`, with a served model that solves sums as the searcher and tiny weights to train."""

import json
import re
import shutil
import weakref
from types import SimpleNamespace

import pytest
import yaml

from improve import sums
from repository.shop import write
from selfshot.analysis.rule_graph import layered
from selfshot.errors import SelfshotError
from selfshot.experiments.finished import read_run
from selfshot.experiments.learn import stages
from selfshot.experiments.learn.check import check
from selfshot.experiments.learn.record import History
from selfshot.experiments.learn.stages import LearnPlan
from selfshot.models.local.engine import Engine
from selfshot.optimizers.tune import training
from selfshot.solvers.recipe_file import read_recipe
from selfshot.workflow.run import Run
from server.mock_server import MockServer, answer
from workflow.running import jobs, run_here, selfshot, table

pytestmark = pytest.mark.slow

SMALL = {"quota": 4, "max_tokens": 4, "distance": 4, "round_quota": 2, "dtype": "float32", "device": "cpu"}


@pytest.fixture(scope="module")
def server():
    with MockServer(sums.scripted) as running:
        yield running


def settings(folder, server, **own):
    problems = sums.write(folder / "sums.jsonl", map(sums.row, range(16)))
    return sums.settings(folder, server, problems=problems) | SMALL | own


def learn(values):
    report = run_here(Run(values), "render_learn")
    return report, json.loads((report.folder / "summary.json").read_text())


def history(*scores):
    def trials(label, solved):
        verdicts = ([SimpleNamespace(passed=n < solved)] for n in range(9))
        return [SimpleNamespace(trial=SimpleNamespace(label=label), verdicts=each) for each in verdicts]

    return History([trials("search", each[0]) + trials("greedy", each[1]) if each else [] for each in scores])


@pytest.mark.parametrize(
    ("scores", "best", "is_gain", "stops_at_patience"),
    [
        ([(3, 1), (4, 1)], 1, True, []),
        ([(3, 1), (3, 2)], 1, False, [1]),
        ([(3, 1), (5, 1), (4, 3)], 1, True, [1]),
        ([(3, 1), (5, 2), (5, 1), (5, 1)], 1, True, [1, 2]),
        ([(3, 1), (2, 1), (4, 1)], 2, True, []),
        ([(3, 1), (5, 1), None], 1, True, [1, 2]),
    ],
)
def test_validation_chooses_the_round_and_stops(scores, best, is_gain, stops_at_patience):
    rounds = history(*scores)
    assert (rounds.best, rounds.is_gain) == (best, is_gain)
    assert [patience for patience in (1, 2) if rounds.has_stopped(patience)] == stops_at_patience


def test_without_weights_the_run_writes_the_set_in_the_users_prompt(tmp_path, server):
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Do: {problem}"}]
    report, summary = learn(settings(tmp_path, server, prompt=prompt))
    rows = sums.lines(report.folder / "training.jsonl")
    tested = {row["task_id"] for row in sums.lines(report.folder / "samples/baseline.jsonl")}
    assert len(rows) == summary["programs"] >= 4 and len(tested) == 4
    for row in rows:
        system, user, reply = (message["content"] for message in row["messages"])
        name = row["task_id"].partition("/")[2]
        assert (system, user[:4]) == ("Be brief.", "Do: ") and name not in tested
        assert reply.endswith(f"    return x + {name[2:]}\n```")
    rate = read_recipe(report.folder / "recipe.json")[0].confidence
    assert rate.right == len({row["task_id"] for row in rows}) < rate.passing
    assert summary["confidence"]["passing"] == 4
    assert not summary["recommended"] and "Set `weights`" in (report.folder / "summary.txt").read_text()


def test_too_few_programs_and_wrong_settings_get_a_sentence(tmp_path, server, tiny_model):
    with (
        MockServer(lambda body: answer(body, ["No."])) as weak,
        pytest.raises(SelfshotError, match="gave 0 verified"),
    ):
        learn(settings(tmp_path, weak))
    with pytest.raises(SelfshotError, match="`weights` is for a served model"):
        LearnPlan(Run({"model": str(tiny_model), "weights": str(tiny_model)}))
    shutil.copytree(tiny_model, earlier := tmp_path / "results/learn/model")
    with pytest.raises(SelfshotError, match="would replace"):
        LearnPlan(Run(settings(tmp_path, server, weights=str(earlier))))


def test_a_round_that_gains_is_delivered_and_later_ones_search_the_unsolved(
    tmp_path, server, tiny_model, monkeypatch
):
    monkeypatch.setattr(
        History, "scores", property(lambda self: [(n, 0) for n, v in enumerate(self.validations) if v])
    )
    second = sums.write(tmp_path / "second.jsonl", map(sums.row, range(20)))
    report, summary = learn(settings(tmp_path, server, weights=str(tiny_model), second_problems=second))
    _, first, later = table(report.folder / "tables/rounds.csv")
    assert int(later["searched"]) == int(first["searched"]) - int(first["solved so far"]) > 0
    assert (summary["recommended"], summary["round"]) == (True, 1)
    assert summary["second"]["problems"] == 8  # the test problems, and those that are new
    (stale := report.destination / "model/stale.safetensors").parent.mkdir(parents=True)
    stale.touch()
    report.publish()
    assert not stale.exists()
    moved = report.destination.rename(tmp_path / "moved")
    assert read_recipe(moved / "recipe.json")[1].model == str(moved / "model")
    assert [arm.name for arm in read_run(moved).delivered] == ["trained search"]
    assert "LoRA of rank 16" in (moved / "model/README.md").read_text()
    assert (moved / "adapter/adapter_model.safetensors").exists()


def test_check_tells_the_time_and_memory_of_training(tmp_path, server, tiny_model):
    *_, last = check(LearnPlan(Run(settings(tmp_path, server, weights=str(tiny_model)))))
    assert last.startswith("Training: ") and " MB" in last and " minutes" in last


def test_check_frees_the_searching_model_before_it_trains(tmp_path, server, tiny_model, monkeypatch):
    engines, held = [], []
    load, trainer = Engine.__init__, training._Trainer
    monkeypatch.setattr(
        Engine, "__init__", lambda *given: engines.append(weakref.ref(given[0])) or load(*given)
    )
    monkeypatch.setattr(training, "_Trainer", lambda job: held.extend(e() for e in engines) or trainer(job))
    list(check(LearnPlan(Run(settings(tmp_path, server, model=str(tiny_model), base_url=None)))))
    assert held == [None]


def test_raising_the_rounds_keeps_the_earlier_ones(tmp_path, server, tiny_model):
    def keys(**own):
        plan = LearnPlan(Run(settings(tmp_path, server, weights=str(tiny_model), **own)))
        return {(stage.name, stage.key) for stage in plan.last.lineage()}

    assert {name for name, _ in keys(rounds=2) - keys(rounds=3)} == {
        "learn_confidence",
        "learn_export",
        "learn_test",
        "render_learn",
    }
    assert "learn_search" not in {name for name, _ in keys(rounds=1) - keys(rounds=1, tune_rate=0.1)}


def test_a_setting_that_leaves_the_set_as_it_is_trains_nothing_again(
    tmp_path, server, tiny_model, monkeypatch
):
    def weights(**own):
        values = settings(tmp_path, server, weights=str(tiny_model), rounds=1, **own)
        return run_here(Run(values), "learn_train").folder / "weights/adapter_model.safetensors"

    first = weights()
    monkeypatch.setattr(training, "train", lambda job, folder: pytest.fail("trained again"))
    second = weights(quota=5)
    assert first != second and first.read_bytes() == second.read_bytes()
    with pytest.raises(pytest.fail.Exception):
        weights(tune_rate=0.1)


def test_the_report_draws_rules_that_feed_each_other():
    edges = [
        ("check", "search"),
        ("search", "train"),
        ("split", "search"),
        ("train", "check"),
        ("train", "test"),
    ]
    places = {box.name: box.x for box in layered(edges).boxes}
    assert places["split"] < places["search"] < places["train"] < places["check"] == places["test"]


def test_a_whole_run_stops_when_validation_does_not_gain(tmp_path, server, tiny_model):
    values = settings(tmp_path, server, weights=str(tiny_model), rounds=2)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(values))
    assert "Keep the untrained model" in selfshot(tmp_path, "run", "learn")
    results = tmp_path / "results/learn"
    assert all((results / name).exists() for name in (*stages.FILES, "model/model.safetensors"))
    assert [row["round"] for row in table(results / "tables/rounds.csv")] == ["0", "1"]
    assert len(list(tmp_path.glob("work/learn_train-*/weights"))) == 1
    assert read_recipe(results / "recipe.json")[1].model == str(tiny_model)
    assert jobs(selfshot(tmp_path, "run", "learn", "--dry-run")) == set()


def test_an_imported_repository_is_learned_in_completion_format(tmp_path, tiny_model):
    documented = {n: sums.row(n)["prompt"].replace("\n", "\n    ").rstrip(" ") for n in range(9)}
    code = "".join(
        f"class C{n}:\n    @staticmethod\n    {text.replace('>>> ', f'>>> C{n}.')}        return x + {n}\n\n"
        for n, text in documented.items()
    )
    tests = "".join(f"def test_{n}():\n    assert C{n}.f{n}(5) == {n + 5}\n" for n in documented)
    write(tmp_path / "project", {"adding.py": code, "test_adding.py": f"from adding import *\n{tests}"})
    selfshot(tmp_path, "import", "project", "--out", "problems")

    def respond(body):
        n = re.findall(r"def f(\d+)", body["prompt"])[-1]
        return answer(body, [f"\n        # add\n        return {n} + x\n"] * body.get("n", 1))

    with MockServer(respond) as served:
        own = {"problems": str(tmp_path / "problems"), "format": "completion", "weights": str(tiny_model)}
        report, summary = learn(settings(tmp_path, served, rounds=1, **own))
    rows = sums.lines(report.folder / "training.jsonl")
    assert len(rows) == 5 and summary["round"] == 1
    assert all(re.fullmatch(r"\n        return \d \+ x\n", row["completion"]) for row in rows)
    assert not any("return" in row["prompt"] for row in rows)  # a neighbour's body is a reference solution
