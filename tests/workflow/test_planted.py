"""The few-shot experiment on a scripted server, where one demonstration is known to be the best."""

import json
import re

import pytest

from selfshot.cli.main import main
from server.mock_server import MockServer, answer
from workflow.running import selfshot, table

pytestmark = pytest.mark.slow

SECRET = "# the planted hint"
INPUT = (0, 6, 12)  # of 18, evenly spaced


def scripted(body):
    """Without the hint only the input problems' first and second are solved; the second's solution has it."""
    *shown, asked = (message["content"] for message in body["messages"])
    number = int(re.search(r"def f(\d+)", asked)[1])
    right = SECRET in "".join(shown) or (not shown and number in INPUT[:2])
    hint = SECRET if number == INPUT[1] else ""
    return answer(body, [f"```python\ndef f{number}():\n    return {number if right else -1}  {hint}\n```"])


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    rows = (
        {"task_id": f"T/{n}", "prompt": f'def f{n}():\n    """A number."""\n', "entry_point": f"f{n}"}
        | {"test": f"def check(f):\n    assert f() == {n}\n"}
        for n in range(18)
    )
    (folder / "problems.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with MockServer(scripted) as server:
        settings = {
            "problems": "problems.jsonl",
            "base_url": server.url,
            "model": "scripted",
            "format": "chat",
        }
        settings |= {"decoding": "greedy", "abridge": False, "input_size": 3, "shards": 1, "thoughts": 0}
        (folder / "config.yaml").write_text(json.dumps(settings))
        yield folder, selfshot(folder, "run")


def test_the_planted_prompt_wins_and_is_called_a_gain(planted):
    folder, console = planted
    summary = json.loads((folder / "results/summary.json").read_text())
    assert (summary["best"], summary["primary"]["verdict"], summary["primary"]["better"]) == (
        "6-1",
        "gain",
        15,
    )
    assert SECRET in (folder / "results/prompt.txt").read_text()
    assert "Prompt 6-1 is a gain" in console
    assert json.loads((folder / "results/prompt.json").read_text())["recommended"] is True


def test_the_tidy_table_has_a_row_with_its_cost_for_each_recipe_and_problem(planted):
    rows = [row for row in table(planted[0] / "results/scores.csv") if row["role"] == "best"]
    assert [row["task_id"] for row in rows] == [f"T/{n}" for n in range(18) if n not in INPUT]
    assert {(row["correct"], row["forward_passes"], row["prompt_tokens"]) for row in rows} == {
        ("1", "5", "10")
    }


def test_an_input_problems_samples_are_a_file_target(planted):
    folder = planted[0]
    (stage,) = folder.glob(".selfshot/generate-*")
    selfshot(folder, "run", (stage / "problems/T/6.jsonl").relative_to(folder))
    _, record, _ = (stage / "problems/T/6.jsonl").read_text().splitlines()
    assert SECRET in json.loads(record)["programs"][0]


def test_brainstorms_mistake_stops_brainstorm_alone(planted):
    assert "`thoughts` cannot be 0" in selfshot(planted[0], "run", "brainstorm", succeeds=False)


def test_compare_finds_a_run_that_only_scored_prompts(planted, capsys):
    folder = planted[0]
    selfshot(folder, "run", "--config", "prompts=results/prompt.json", "results=scored/results")
    main(["compare", str(folder / "results"), str(folder / "scored")])
    assert re.search(r"scored +\| results/prompt.json .* gain", capsys.readouterr().out)
