"""What the default search sends to each kind of server, and pays."""

import json
from collections import Counter

import msgspec
import pytest

from selfshot.evaluation.session import Session
from selfshot.judge import Judge, JudgeSettings
from selfshot.models.requests import Decoding
from selfshot.models.served.model import _outcome
from selfshot.models.served.responses import Choice, Reply
from selfshot.solvers.built_in import default_recipe
from selfshot.solvers.draws import call_size, can_open
from selfshot.solvers.recipe_file import parse_recipe
from server.asking import chat
from server.mock_server import answer, failure
from solvers.scripted import CHAT, TEMPLATE, example, prose_task

TASK = prose_task(example("add(4, 9)", 5))
OPENING = "```python\ndef add(a, b):"
WRONG, RIGHT = "\n    return a - b\n", "\n    return sqrt(a) + sqrt(b)\n"
PROGRAM = f"from math import sqrt\n\n\ndef add(a, b):{RIGHT}"


@pytest.fixture(scope="module")
def judge():
    with Judge(JudgeSettings()) as judge:
        yield judge


@pytest.fixture
def solve(model, judge):
    def solved(template=CHAT, quota=300):
        served = model()
        recipe = default_recipe(template, served.capabilities, quota)
        return Session(served, judge).solve([(recipe, TASK)])[0]

    return solved


def coder(*, continues=False, repeats=False, sampled=RIGHT, lead=""):
    """Greedy is wrong. It keeps to `stop`, and otherwise explains its code."""

    def respond(body):
        text = f"{sampled if body['temperature'] else WRONG}```\nThis adds."
        is_opened = "prompt" in body or (continues and body["messages"][-1]["role"] == "assistant")
        if "prompt" in body and not body["prompt"].endswith(":"):
            text = f"\ndef add(a, b):{text}"
        text = text if is_opened else lead + OPENING + text
        for stop in body.get("stop", ()):
            text = text.partition(stop)[0]
        return answer(body, [OPENING * (is_opened and repeats) + text] * body.get("n", 1))

    return respond


def is_right(solved):
    return solved.programs[0].strip() == PROGRAM.strip()


@pytest.mark.parametrize("owner", ["vllm", "sglang", "llamacpp"])
def test_a_reply_is_opened_at_the_signature_where_the_server_continues_it(server, solve, owner):
    server.owner, server.respond = owner, coder(continues=True, repeats=owner == "llamacpp")
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": owner, "meta": {"size": 1}}]}
    assert is_right(solve())
    _, sampled = server.bodies
    assert sampled["messages"][-1] == {"role": "assistant", "content": OPENING} and sampled["n"] > 1
    flags = sampled.get("continue_final_message"), sampled.get("add_generation_prompt")
    assert flags == ((None, None) if owner == "llamacpp" else (True, False))
    assert len(sampled["stop"]) <= 4 or owner == "llamacpp"


def test_a_text_is_continued_from_the_signature_to_the_end_of_the_code_block(server, solve):
    server.respond = coder()
    assert is_right(solve(TEMPLATE))
    assert server.bodies[1]["prompt"].endswith(OPENING) and "\n```" in server.bodies[1]["stop"]


def test_any_other_server_stops_at_the_closing_fence_and_is_not_paid_twice(server, solve):
    server.respond = coder(lead="Here:\n")
    assert is_right(solve()) and is_right(solve())
    greedy, sampled = server.bodies
    assert (sampled["messages"], sampled["stop"]) == (greedy["messages"], ["\n```\n"])


@pytest.mark.parametrize("lead", ["Here:\n", " Here:\n", "\nHere:\n"])
def test_a_server_that_begins_a_new_turn_is_asked_again_and_both_calls_count(server, solve, lead):
    server.owner, server.respond = "vllm", coder(lead=lead)
    solved = solve()
    assert is_right(solved) and solved.outcome.prompt_tokens == 30
    assert [body["messages"][-1]["role"] for body in server.bodies] == ["user", "assistant", "user"]


def test_an_empty_sample_is_no_sign_of_a_new_turn(server, solve):
    def respond(body):
        return coder(continues=True, sampled=RIGHT if len(server.bodies) > 2 else "\n")(body | {"n": 1})

    server.owner, server.respond = "vllm", respond
    assert is_right(solve()) and server.bodies[-1]["messages"][-1]["role"] == "assistant"


def test_a_reply_that_was_stored_with_no_word_of_reasoning_may_have_had_some():
    stored = Reply((Choice(OPENING + WRONG, False),), 10, 5)
    greedy = CHAT.request(TASK, Decoding("greedy"))
    assert not can_open(TASK, greedy, _outcome(greedy, [stored]))


def test_what_a_server_refuses_is_left_out_from_then_on(server, solve):
    def respond(body):
        if body["messages"][-1]["role"] == "assistant":
            return failure(400, "Assistant response prefill is incompatible with enable_thinking.")
        if "stop" in body:
            return failure(400, "Request contains an invalid argument.")
        return coder(sampled=WRONG)(body)

    server.owner, server.respond = "llamacpp", respond
    assert solve(quota=400).outcome.forward_passes == 5 * 9
    *_, first, second = server.bodies
    assert ("stop" in first, "stop" in second, first["n"]) == (False, False, 3)


@pytest.mark.parametrize("habit", ["tags", "field", "hidden", "bare fence"])
def test_a_model_that_an_opening_or_a_stop_would_harm_is_asked_as_given(server, solve, habit):
    def respond(body):
        lead = {"tags": "<think>\nHm.\n</think>\n", "bare fence": "Like\n```\n1 + 2\n```\n"}.get(habit, "")
        status, reply, headers = coder(lead=lead)(body)
        if habit == "field":
            reply["choices"][0]["message"]["reasoning_content"] = "Hm."
        if habit == "hidden":
            reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 3}
        return status, reply, headers

    server.owner, server.respond = "vllm", respond
    solve(quota=100)
    greedy, sampled = server.bodies
    assert sampled["messages"] == greedy["messages"] and "stop" not in sampled


def test_where_n_is_ignored_each_sample_is_checked_before_the_next_is_paid_for(server, solve):
    server.respond = lambda body: coder(sampled=RIGHT if len(server.bodies) > 1 else WRONG)(body | {"n": 1})
    assert is_right(solve(quota=1000)) and len(server.bodies) == 2


def test_a_model_that_repeats_itself_is_paid_no_further(server, solve):
    server.respond = coder(sampled=WRONG)
    solve(quota=5000)
    assert [body.get("n") for body in server.bodies] == [None, 3, 5]


@pytest.mark.parametrize(
    ("poses", "added", "drawn"),
    [
        (["signature"], {}, 20),
        (["signature", "docstring"], {}, 40),
        (["signature", "docstring"], {"pooled": True}, 20),
        (["signature"], {"patience": 3}, 3),
    ],
)
def test_a_recipe_file_draws_all_its_samples_from_each_variant_unless_it_says_otherwise(
    server, model, judge, poses, added, drawn
):
    decoding = {"method": "sampling", "samples": 20}
    settings = {"template": msgspec.to_builtins(TEMPLATE), "decoding": decoding, "poses": poses} | added
    recipe, _ = parse_recipe(json.dumps({"name": "r", "solver": "search", "settings": settings}), "r.json")
    server.respond = coder(sampled=WRONG)
    Session(model(), judge).solve([(recipe, TASK)])
    samples = Counter()
    for body in server.bodies[1:]:
        samples[body["prompt"]] += body.get("n", 1)
    assert (len(samples), samples.total()) == (len(poses), drawn) and max(samples.values()) <= 20


def test_where_n_is_limited_it_is_halved_until_it_is_taken(server, model):
    server.respond = lambda body: failure(400, "n is too large.") if body.get("n", 1) > 4 else answer(body)
    model().generate([chat(samples=20)])
    assert [body["n"] for body in server.bodies] == [16, 8, 4, 4, 4, 4, 4]


def test_calls_grow_with_the_prompts_share_and_with_each_failure():
    assert [call_size(0, 40, ratio) for ratio in (0.1, 2, 20)] == [2, 3, 11]
    assert [call_size(drawn, 40, 2) for drawn in (3, 13, 22, 26, 38)] == [5, 8, 10, 14, 2]
