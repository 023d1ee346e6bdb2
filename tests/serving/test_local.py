"""With a tiny model."""

from contextlib import ExitStack

import pytest
from openai.types import Completion

from engine.oracle import Oracle
from selfshot.models.settings import ModelSettings
from server.inference_servers import Vllm
from serving.calling import STUB, chat, user
from serving.conftest import start

pytestmark = pytest.mark.slow


def test_a_completion_honours_its_length_seed_and_number(tiny):
    def texts(**fields):
        reply = tiny.api.completions.create(model="m", **{"prompt": "Once", "max_tokens": 6} | fields)
        Completion.model_validate(reply.to_dict())
        assert {choice.finish_reason for choice in reply.choices} == {"length"}
        assert reply.usage.completion_tokens == reply.selfshot["forward_passes"] == 6 * len(reply.choices)
        return [choice.text for choice in reply.choices]

    assert texts(seed=1) == texts(seed=1) != texts(seed=2)
    assert texts() != texts()
    assert texts(temperature=0) == texts(top_p=0) == texts(top_p=1e-9) == texts(temperature=1e-300)
    assert len(set(texts(prompt=["Once", "Twice"], n=2))) == 4


def test_a_stream_comes_in_pieces_and_ends_before_a_stop_string(tiny):
    def pieces(**fields):
        chunks = list(tiny.api.chat.completions.create(**asked, stream=True, **fields))
        return [chunk.choices[0].delta.content or "" for chunk in chunks], chunks[-1].choices[0].finish_reason

    asked = {"model": "m", "messages": user("Hi"), "max_tokens": 12, "seed": 3}
    whole = tiny.api.chat.completions.create(**asked).choices[0].message.content
    written, reason = pieces()
    assert ("".join(written), reason) == (whole, "length") and len(written) > 6
    stop = "".join(written[4:7])[1:-1]
    written, reason = pieces(stop=["never written", stop])
    assert ("".join(written), reason) == (whole[: whole.index(stop)], "stop")


def test_what_cannot_be_honoured_gets_a_400(tiny):
    image = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    for name, value in {
        "tools": [{"type": "function"}],
        "logprobs": True,
        "presence_penalty": 1,
        "response_format": {"type": "json_object"},
        "top_k": 5,
        "best_of": 2,
        "messages": user(image),
    }.items():
        response = tiny.chat(STUB, **{name: value})
        assert (response.status_code, response.json()["error"]["param"]) == (400, name)
    for text in "word " * 3000, STUB.replace("Add", "word " * 3000):
        assert tiny.chat(text, stream=True).json()["error"]["code"] == "context_length_exceeded"
    assert tiny.chat("Hi", n=17).status_code == 400
    assert tiny.http.post("/v1/completions", json={"prompt": [1, 2]}).status_code == 400
    idle = {"presence_penalty": 0.0, "logprobs": False, "tools": [], "user": "u", "stop": None}
    idle |= {"prompt_cache_retention": "24h", "seed": -1}
    assert tiny.chat("Hi", max_tokens=1, **idle).status_code == 200


def test_a_request_joins_one_that_is_running_and_leaving_ends_that(tiny, monkeypatch):
    handles, stream = [], tiny.session.stream
    monkeypatch.setattr(tiny.session, "stream", lambda *given: handles.append(stream(*given)) or handles[-1])
    with tiny.connect(chat("Go on.", max_tokens=2000, n=4, seed=0, stream=True)) as connection:
        connection.recv(1)
        assert tiny.chat("Hi", max_tokens=2).status_code == 200
        assert not all(handle.done() for handle in handles)
    tiny.wait_for(0)
    assert any(handle.cancelled() for handle in handles)


def test_a_server_that_lists_its_tokens_is_searched_on(tiny_model):
    with Vllm(Oracle(tiny_model), str(tiny_model), context=512) as server, ExitStack() as stack:
        running = start(stack, ModelSettings("alias", base_url=server.url, server="auto"))
        running.endpoint.prepare()
        account = running.chat(STUB, selfshot={"quota": 5}, max_tokens=8).json()["selfshot"]
    assert (account["passed"], account["examples"]) == (False, 1) and account["forward_passes"] >= 5
    assert [bool(body.get("stream")) for body in server.bodies[-2:]] == [True, False]  # greedy, then samples
