"""Prompts that are made for the race, on servers in which a better one is planted, or none is."""

import json
import re
import shutil
from importlib import metadata

import pytest
from openai import OpenAI

from improve.sums import improve, row, settings, write
from selfshot.cli.main import main
from selfshot.errors import SelfshotError
from selfshot.experiments.finished import read_run
from selfshot.experiments.improve.optimizers import prompt_search_for
from selfshot.experiments.improve.stages import ImprovePlan
from selfshot.models.requests import Message, Request
from selfshot.workflow.run import Run
from server.asking import chat
from server.mock_server import MockServer, answer, failure
from workflow.running import run_here, stage_of

pytestmark = pytest.mark.slow

PLANTED = "Add the constant to x."
PRODUCTION = [
    {"role": "system", "content": "You write Python."},
    {"role": "user", "content": "Write:\n{problem}"},
]
TEST, TRAINING = range(12), range(12, 28)


def reply(body, text):
    status, content, headers = answer(body, [text] * body.get("n", 1))
    content["usage"] = {"prompt_tokens": len(said(body)) // 4, "completion_tokens": len(text) // 4}
    return status, content, headers


def said(body):
    return "".join(message["content"] for message in body["messages"])


def asked(body):
    return int(re.search(r"def f(\d+)", body["messages"][-1]["content"])[1])


def is_rewriting(body):
    return "## Feedback" in said(body)


def model(is_right):
    """Right on every fourth problem, and wherever `is_right` says. One rewriting in three is planted."""

    def respond(body):
        if is_rewriting(body):
            has_insight = "wrong answer" in said(body) and body["seed"] % 3 == 0
            text = PLANTED if has_insight else f"Take care, {body['seed']}."
            return reply(body, f"```\n{text}\n```")
        n = asked(body)
        value = f"x + {n}" if n % 4 == 0 or is_right(body) else "x - 1"
        return reply(body, f"```python\ndef f{n}(x):\n    return {value}\n```")

    return respond


def values(folder, server, **own):
    sets = {
        "problems": write(folder / "test.jsonl", map(row, TEST)),
        "train_problems": [write(folder / "more.jsonl", map(row, TRAINING))],
    }
    return settings(folder, server, **sets | {"prompt": PRODUCTION, "mean_quota": 50} | own)


def saved(folder, name):
    return json.loads((folder / name).read_text())


def numbers(names):
    return {int(name.rpartition("/")[2]) for name in names}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    with MockServer(model(lambda body: PLANTED in said(body))) as server:
        given = values(tmp_path_factory.mktemp("planted"), server, race="instruction")
        yield *improve(given), server, given, list(server.bodies)


def test_a_planted_instruction_is_found_from_training_problems_that_are_not_raced_on(planted):
    folder, summary, _, _, bodies = planted
    assert (summary["recipe"], summary["recommended"]) == ("instruction", True)
    assert (summary["baseline"]["solved"], summary["chosen"]["solved"]) == (3, 12)
    assert [each["recipe"] for each in summary["tables"]["race"]] == ["greedy", "instruction"]
    making, raced = numbers(summary["making"]["problems"]), numbers(summary["race"]["problems"])
    shown = {int(n) for b in bodies if is_rewriting(b) for n in re.findall(r"def f(\d+)", said(b))}
    assert shown and shown <= making and not making & raced and making | raced <= set(TRAINING)
    assert numbers(saved(folder, "recipe.json")["origin"]["training"]) == making | raced


def test_usage_is_what_the_server_was_paid(planted):
    _, summary, server, _, bodies = planted
    assert summary["usage"]["total_tokens"] == sum(
        sum(server.respond(b)[1]["usage"].values()) for b in bodies
    )


def test_the_openai_package_sends_the_exported_prompt_as_it_was_tested(planted):
    folder, summary, server, _, bodies = planted
    prompt = saved(folder, "prompt.json")
    assert prompt["body"]["messages"] == [{"role": "system", "content": PLANTED}, PRODUCTION[1]]
    assert prompt["added_tokens"] == summary["prompt"]["added_tokens"] == pytest.approx(5 / 4, abs=0.75)
    question = prompt["body"]["messages"][-1]
    question["content"] = question["content"].replace(prompt["placeholder"], row(1)["prompt"])
    sent = OpenAI(base_url=server.url, api_key="none").chat.completions.create(**prompt["body"])
    assert "x + 1" in sent.choices[0].message.content and server.bodies[-1] in bodies


def test_the_exported_prompt_is_the_baseline_of_the_next_run(planted, tmp_path):
    folder, _, _, given, _ = planted
    again = given | {"prompt": str(folder / "prompt.json")}
    again["problems"] = write(tmp_path / "wider.jsonl", map(row, [0, 1, 2, TRAINING[0]]))
    _, summary = improve(again)
    assert (summary["recipe"], summary["baseline"]["solved"], summary["baseline"]["problems"]) == (
        "greedy",
        3,
        3,
    )


def test_a_second_making_pays_for_nothing_and_makes_the_same(planted):
    _, _, server, given, _ = planted
    first, calls = stage_of(ImprovePlan(Run(given)), "improve_prompts").read(), len(server.bodies)
    assert (
        stage_of(ImprovePlan(Run(given)), "improve_prompts").compute() == first
        and len(server.bodies) == calls
    )


def test_where_no_instruction_is_better_the_baseline_stays_and_the_budget_holds(tmp_path):
    with MockServer(model(lambda body: False)) as server:
        folder, summary = improve(values(tmp_path, server, race="instruction", making_tokens=9000))
    assert (summary["recipe"], summary["recommended"], summary["making"]["prompts"]) == ("greedy", False, [])
    assert summary["answer"].startswith("Keep your prompt") and summary["making"]["rewrites"]["written"] > 3
    assert saved(folder, "prompt.json")["body"]["messages"] == PRODUCTION
    making = numbers(summary["making"]["problems"])
    usages = [server.respond(b)[1]["usage"] for b in server.bodies if is_rewriting(b) or asked(b) in making]
    assert 6000 < sum(sum(each.values()) for each in usages) == summary["making"]["tokens"] <= 9000


def test_a_prompt_that_only_helps_where_it_was_made_does_not_win(tmp_path):
    def remembers(body):
        return PLANTED in said(body) and asked(body) in making

    with MockServer(model(remembers)) as server:
        given = values(tmp_path, server, race="instruction")
        making = numbers(task.task_id for task in ImprovePlan(Run(given)).tasks.compute().for_prompts)
        chosen = run_here(Run(given), "improve_choose")
    assert [prompt.name for prompt in stage_of(chosen.plan, "improve_prompts").read().prompts] == [
        "instruction"
    ]
    assert chosen.read()[0].name == "greedy"


def test_the_demonstration_that_helps_is_chosen_and_wins_with_sampling_in_solve_too(tmp_path, capsys):
    def helped(body):
        shown = "".join(m["content"] for m in body["messages"] if m["role"] == "assistant")
        return f"def f{helpful}(" in shown and (asked(body) % 4 == 1 or body["temperature"] > 0)

    with MockServer(model(helped)) as server:
        given = values(tmp_path, server, shots=1)
        making = numbers(task.task_id for task in ImprovePlan(Run(given)).tasks.compute().for_prompts)
        helpful = max(n for n in making if n % 4 == 0)
        folder, summary = improve(given)
        for body in server.bodies:
            shown = {int(n) for m in body["messages"][:-1] for n in re.findall(r"def f(\d+)", m["content"])}
            assert shown <= making - {asked(body)}
        (tmp_path / "new.py").write_text(row(99)["prompt"])
        main(
            ["solve", str(tmp_path / "new.py"), f"--recipe={folder}/recipe.json", f"--base-url={server.url}"]
        )
    assert (summary["recipe"], summary["chosen"]["solved"]) == ("shots + search", 12)
    assert "x + 99" in capsys.readouterr().out
    solved = {each["recipe"]: each["solved"] for each in summary["tables"]["recipes"]}
    assert (solved["shots"], solved["sampling at 0.7"], summary["prompt"]["name"]) == (6, 3, "shots")
    roles = [message["role"] for message in saved(folder, "prompt.json")["body"]["messages"]]
    assert roles == ["system", "user", "assistant", "user"]


def test_another_server_rewrites_with_its_own_key_and_its_refusal_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own")
    monkeypatch.setenv("REWRITE_API_KEY", "other")
    respond = model(lambda body: PLANTED in said(body))
    with MockServer(respond) as server, MockServer(lambda body: failure(401, "bad key")) as other:
        rewriter = {"rewrite_model": "wise", "rewrite_base_url": other.url}
        own = {"api_key_env": "OWN_KEY", "request_headers": {"X-Team": "a"}, "race": "instruction"}
        plan = ImprovePlan(Run(values(tmp_path, server, **own, **rewriter)))
        plan.tasks.compute()
        with pytest.raises(SelfshotError, match=r"valid key in \$REWRITE_API_KEY"):
            stage_of(plan, "improve_prompts").compute()
        other.respond = respond
        assert [
            prompt.template.instruction for prompt in stage_of(plan, "improve_prompts").compute().prompts
        ] == [PLANTED]
    assert (set(server.keys), set(other.keys)) == ({"Bearer own"}, {"Bearer other"})
    assert not any(map(is_rewriting, server.bodies)) and {body["model"] for body in other.bodies} == {"wise"}
    assert not any("X-Team" in headers for headers in other.headers)


def test_another_model_on_a_server_that_is_searched_rewrites_by_chat_without_its_tokenizer(tmp_path):
    with MockServer(model(lambda body: PLANTED in said(body))) as server:
        given = values(tmp_path, server, tokenizer="own", rewrite=True, rewrite_model="wise")
        rewriter = prompt_search_for(Run(given | {"server": "vllm"})).optimizers[0]
        request = Request("rewrite", (Message("user", "## Feedback"),), "none", rewriter.decoding)
        (outcome,) = rewriter.backend.generate([request])
    assert "Take care" in outcome.samples[0].completion
    assert [body["model"] for body in server.bodies] == ["wise"]


def test_what_cannot_be_made_is_refused_in_a_sentence(tmp_path, monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    with MockServer(model(lambda body: False)) as server:
        with pytest.raises(SelfshotError, match="set `shots`, or `rewrite=true`"):
            improve(values(tmp_path, server, race="prompts"))
        with pytest.raises(SelfshotError, match="`making_tokens` is 10, which pays for no trial"):
            improve(values(tmp_path, server, shots=1, rewrite=True, making_tokens=10))
        few = write(tmp_path / "few.jsonl", map(row, TRAINING[:3]))
        with pytest.raises(SelfshotError, match="needs 4 distinct training problems"):
            improve(values(tmp_path, server, shots=1, train_problems=[few]))
        monkeypatch.setattr(metadata, "version", absent)
        with pytest.raises(SelfshotError, match=r"pip install 'selfshot\[gepa\]'"):
            improve(values(tmp_path, server, rewrite=True))
    assert not server.bodies


def test_made_prompts_that_a_server_finds_too_long_fail_and_only_the_users_own_stops_the_run(tmp_path):
    def respond(body):
        if len(said(body)) > limit:
            return failure(400, "This model's maximum context length is 4096 tokens.")
        return model(lambda body: False)(body)

    with MockServer(respond) as server:
        limit, given = (
            300,
            values(tmp_path, server, shots=1, rewrite=True, making_tokens=20_000, race="prompts"),
        )
        _, summary = improve(given)
        assert summary["recipe"] == "greedy" and summary["making"]["rewrites"]["unusable"]
        assert {row["solved"] for row in summary["tables"]["race"] if "nearest" in row["recipe"]} == {0}
        limit = 30
        with pytest.raises(SelfshotError, match="shorten the prompt"):
            improve(given | {"model": "another"})


def test_another_model_that_rewrites_needs_prices_and_spends_the_runs_budget(tmp_path):
    with MockServer() as server, MockServer() as far:
        given = values(tmp_path, server, rewrite=True, price_input=0, price_output=1000, cost_budget=0.05)
        assert prompt_search_for(Run(given | {"rewrite_base_url": server.url})).optimizers[0].other is None
        for other in ({"rewrite_model": "wise"}, {"rewrite_base_url": far.url}):
            with pytest.raises(SelfshotError, match="set both `rewrite_price_input`"):
                prompt_search_for(Run(given | other))
            run = Run(given | other | {"rewrite_price_input": 0, "rewrite_price_output": 4000})
            rewriter = prompt_search_for(run).optimizers[0].backend
            rewriter.generate([chat(max_tokens=5)])
        with pytest.raises(SelfshotError, match=r"0\.04 of 0\.05 spent"):
            run.backend.generate([chat(max_tokens=11)])
    assert (len(server.bodies), len(far.bodies)) == (1, 1)


def test_messages_without_a_question_take_the_chat_instruction_in_either_format(tmp_path):
    with MockServer() as server:
        own = {"prompt": PRODUCTION[:1], "chat_instruction": "Do:\n{problem}", "format": "completion"}
        template = ImprovePlan(Run(values(tmp_path, server, **own))).baseline.template
    assert template.context[-1].content == "Do:\n{problem}"


def test_the_results_name_problems_that_an_empty_stub_passes(tmp_path, capsys):
    rows = [row(0), row(1, test="def check(f):\n    assert f\n")]
    with MockServer(model(lambda body: False)) as server:
        folder, summary = improve(values(tmp_path, server, problems=write(tmp_path / "two.jsonl", rows)))
    main(["compare", str(folder), str(shutil.copytree(folder, tmp_path / "copy")), "--json"])
    assert summary["vacuous"] == ["T/1"]
    for text in (folder / "report.html").read_text(), capsys.readouterr().out:
        assert "An empty stub passes the tests of 1 of the problems" in " ".join(text.split())


def test_problems_that_show_all_their_tests_are_neither_scored_nor_exported(tmp_path):
    shown = [row(n, test=f"assert f{n}(0) == {n}") for n in (1, 2)]
    with MockServer(model(lambda body: True)) as server:
        given = values(tmp_path, server, problems=write(tmp_path / "three.jsonl", [row(0), *shown]))
        folder, summary = improve(given)
        with pytest.raises(SelfshotError, match="Every test problem shows all its tests"):
            improve(given | {"problems": write(tmp_path / "two.jsonl", shown)})
    assert summary["baseline"]["problems"] == 1
    known = read_run(folder).provenance
    assert len(known.all_shown) == 2 and all(map(known.hashes, known.all_shown))  # for the gate
    assert "Left out for showing all their tests: 2 problems" in (folder / "report.html").read_text()
    assert not any(f"def f{n}(" in path.read_text() for path in folder.glob("verified/*") for n in (1, 2))
