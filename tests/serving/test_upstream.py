import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfshot.models.served.client import CallError
from selfshot.models.served.listing import Listing
from selfshot.models.served.server import Server
from server.asking import KEY
from server.mock_server import answer, failure
from serving.calling import CHAT, STUB, chat, events, until, writing

CALL = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
CHUNK = {"choices": [{"index": 0, "delta": {"content": "***a***", "tool_calls": [CALL]}}]}
USAGE = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 200}}


def test_a_request_and_its_answer_pass_through_with_the_servers_key(serve, upstream):
    running, said = serve(), {"id": "x", "choices": [{"message": {"tool_calls": [CALL]}}], "own": 1.5}
    body = chat("List them.", model="other", tools=[{"type": "function"}], top_k=3, seed=None)
    body["messages"] += [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "a"}]
    upstream.respond = lambda _: (200, said, {"Set-Cookie": "a=b", "X-Request-Id": "7"})
    response = running.http.post(CHAT, json=body, headers={"Authorization": "Bearer caller"})
    assert (upstream.bodies, upstream.keys, upstream.paths) == ([body], [f"Bearer {KEY}"], [CHAT])
    account = {"passed": None, "examples": 0, "forward_passes": 0, "failures": [], "confidence": None}
    assert response.json() == said | {"selfshot": account}
    assert (response.headers["x-request-id"], response.headers.get("set-cookie")) == ("7", None)

    upstream.respond = lambda _: events(CHUNK, USAGE)
    assert running.chat("Hi", stream=True).content == events(CHUNK, USAGE)[1]
    assert upstream.bodies[-1] == chat("Hi", stream=True)


def test_errors_pass_through_and_the_key_never_does(serve, upstream):
    running = serve()
    upstream.respond = lambda _: failure(429, "Slow down.", **{"Retry-After": 7})
    response = running.chat("Hi", stream=True)
    assert (response.status_code, response.json()) == failure(429, "Slow down.")[:2]
    assert response.headers["retry-after"] == "7"
    masked = f"{KEY[:5]}****{KEY[-4:]}"
    for reply in (
        failure(401, f"Bad key {KEY}, or {masked}.", **{"X-Request-Id": KEY}),
        answer(chat(""), [KEY]),
        events({"choices": [{"delta": {"content": KEY}}]}, {"error": {"message": masked}}),
    ):
        upstream.respond = lambda _, reply=reply: reply
        response = running.chat("Hi")
        assert response.status_code == reply[0] and "[secret]" in response.text
        assert KEY[-4:] not in f"{response.text}{response.headers}"
    for reply in None, (200, b"<html>", {}), (307, b"", {"Location": "/elsewhere"}):
        upstream.respond = lambda _, reply=reply: reply
        assert running.chat("Hi").status_code == 502


@pytest.mark.parametrize(
    "budget", [{"token_budget": 1500}, {"cost_budget": 1500, "price_input": 1e6, "price_output": 1e6}]
)
def test_passed_requests_and_searches_spend_one_budget(serve, upstream, budget):
    running = serve(budget, reply_tokens=200)
    upstream.respond = writing("a + b")
    assert running.chat(STUB).status_code == 200
    upstream.respond = lambda _: events(CHUNK, USAGE)
    responses = [running.chat("Hi", stream=True) for _ in range(5)]
    assert [response.status_code for response in responses] == [200] * 4 + [429]
    assert responses[0].content == events(CHUNK)[1]  # the caller did not ask for the usage
    assert upstream.bodies[-1] == chat(
        "Hi", stream=True, max_tokens=200, stream_options={"include_usage": True}
    )
    assert running.chat(STUB).json()["error"]["code"] == "insufficient_quota"
    assert len(upstream.bodies) == 5


def test_a_cost_budget_covers_only_the_model_that_has_prices(serve, upstream):
    running = serve({"cost_budget": 1, "price_input": 1, "price_output": 1})
    assert running.chat("Hi", model="dearer").status_code == 400 and not upstream.bodies


def test_requests_that_wait_for_a_server_that_is_down_fail_together(serve, upstream, monkeypatch):
    running, waiting, asked, listing = serve(), [], [], Server.listing

    def ask(*_, **__):
        until(lambda: len(waiting) == 3)
        asked.append(time.sleep(0.1))
        raise CallError("It is down.")

    monkeypatch.setattr(Server, "listing", lambda *given: waiting.append(1) or listing(*given))
    monkeypatch.setattr(Server, "_ask", ask)
    with ThreadPoolExecutor(3) as pool:
        assert [each.status_code for each in pool.map(running.chat, [STUB] * 3)] == [502] * 3
    assert len(asked) == 1
    monkeypatch.setattr(Server, "_ask", lambda *_, **__: Listing("m"))
    assert running.chat(STUB).status_code == 200
