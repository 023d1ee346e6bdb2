import logging
import threading
from dataclasses import replace

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from selfshot.errors import SelfshotError
from selfshot.models.backend import Capabilities
from selfshot.repository.method import Method
from selfshot.serving import app
from selfshot.solvers.built_in import default_recipe
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe_file import Origin
from server.asking import KEY
from server.mock_server import answer, failure
from serving.calling import CHAT, STUB, chat, until, user, writing
from solvers.test_confidence import WARY


def content(response):
    return response.json()["choices"][0]["message"]["content"]


def test_a_stub_gets_the_program_that_passes_streamed_or_not(serve, upstream):
    upstream.respond, running = writing("a - b", "a + b"), serve()
    whole = running.api.chat.completions.create(model="any", messages=user(STUB))
    ChatCompletion.model_validate(whole.to_dict())
    text = whole.choices[0].message.content
    assert text.startswith("```python\ndef add") and text.endswith("return a + b\n```")
    assert whole.selfshot == {
        "passed": True,
        "examples": 1,
        "forward_passes": 20,
        "failures": [],
        "confidence": None,
    }
    assert (whole.model, whole.usage.completion_tokens, whole.usage.total_tokens) == ("m", 20, 40)

    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = running.api.chat.completions.create(model="any", messages=user(STUB), **options)
    for chunk in *chunks, last:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == ("assistant", "stop")
    assert (chunks[-1].selfshot, last.usage, last.choices) == (whole.selfshot, whole.usage, [])


def test_a_recipes_confidence_comes_with_a_passing_program_and_no_sample_is_paid_twice(serve, upstream):
    upstream.respond = writing("a + 2", "a + b")
    search = default_recipe(Style("chat").template(), Capabilities(logprobs=False, remote=True), 200).solver
    method = Method(search, confidence=WARY, origin=Origin("m", served=True))
    reply = (running := serve(method=method)).chat(STUB)
    assert "a + b" in content(reply) and round(reply.json()["selfshot"]["confidence"], 2) == 0.88
    assert sum(body.get("n", 1) for body in upstream.bodies) == 1 + search.decoding.samples
    without = [
        running.chat(STUB, selfshot={"tests": ["assert add(2, 2) == 5"]}),
        running.chat(STUB, stop="+"),
        serve(method=replace(method, origin=Origin("m"))).chat(STUB),
    ]
    assert [each.json()["selfshot"]["confidence"] for each in without] == [None] * 3


def test_only_a_program_that_passed_as_it_is_sent_is_called_checked(serve, upstream):
    upstream.respond, running = writing("a * b + 1"), serve()
    assert running.chat(STUB).json()["selfshot"]["passed"] is True
    failed = running.chat(STUB, selfshot={"tests": ["assert add(2, 2) == 4"]})
    account = failed.json()["selfshot"]
    assert (account["passed"], [each["actual"] for each in account["failures"]]) == (False, ["5"])
    assert content(failed).endswith("This one fails some.")
    cut = running.chat(STUB, stop="+")
    assert content(cut).endswith("a * b ") and cut.json()["selfshot"]["passed"] is None
    assert running.chat(STUB, stop="\n```").json()["selfshot"]["passed"] is True
    bare = running.chat('def add(a, b):\n    """Add them."""').json()["selfshot"]
    assert (bare["passed"], bare["examples"]) == (None, 0)
    upstream.respond = lambda body: answer(body, ["I cannot."])
    nothing = running.chat(STUB)
    assert (content(nothing), nothing.json()["selfshot"]["passed"]) == ("", False)


@pytest.mark.parametrize("format", ["chat", "completion"])
def test_the_system_message_and_earlier_turns_reach_the_model(serve, upstream, format):
    earlier = [
        {"role": "system", "content": "Be brief."},
        *user("Hi"),
        {"role": "assistant", "content": "Yo"},
    ]
    body = {"messages": [*earlier, *user([{"type": "text", "text": STUB}])], "max_completion_tokens": 77}
    serve(method=Method(format=format)).http.post(CHAT, json=body)
    assert len(upstream.bodies) > 1
    for sent in upstream.bodies:
        assert sent["max_tokens"] == 77
        assert sent["messages"][:3] == earlier if format == "chat" else "brief.\n\nHi\n\nYo" in sent["prompt"]


def test_a_prompt_that_ends_in_a_stub_is_continued_to_the_program(serve, upstream):
    running = serve()
    upstream.respond = writing("a + b")
    for prompt in STUB, STUB.rstrip(), f"{STUB}    ":
        reply, names = running.api.completions.create(model="m", prompt=prompt), {}
        exec(prompt + reply.choices[0].text, names)  # this test's own program
        assert (names["add"](3, 4), reply.selfshot["passed"]) == (7, True)
    upstream.respond = lambda body: answer(
        body, ["```python\nimport math\ndef add(a, b):\n    return a + b + Z\nZ = math.floor(0.5)\n```"]
    )
    reply, names = running.api.completions.create(model="m", prompt=STUB), {}
    exec(STUB + reply.choices[0].text, names)
    assert (names["add"](3, 4), reply.selfshot["passed"]) == (7, True)


def test_a_caller_may_lower_the_quota_and_not_raise_it(serve, upstream):
    upstream.respond, running = writing("a - b"), serve(method=Method(changes={"quota": 200}))
    spent = [running.chat(STUB, selfshot=extra).json()["usage"] for extra in ({}, {"quota": 50})]
    assert [usage["completion_tokens"] for usage in spent] == [25, 10]
    refused = running.chat(STUB, selfshot={"quota": 201})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "selfshot.quota")


def test_tests_that_cannot_judge_are_refused_before_the_model_is_asked(serve, upstream):
    running = serve()
    for tests in "assert True", "import absent\nassert add(1, 1) == 2", "assert (", "x = 1":
        assert running.chat(STUB, selfshot={"tests": tests}, stream=True).status_code == 400
    assert running.chat(STUB, selfshot={"tests": "assert add(1, 1) == 2"}, n=2).status_code == 400
    assert not upstream.bodies


def test_a_request_that_cannot_be_searched_is_an_ordinary_one(serve, upstream):
    running, tools = serve(), [{"type": "function", "function": {"name": "edit"}}]
    bodies = [chat(f"from .models import Item\n{STUB}"), chat(STUB, tools=tools), chat(STUB, n=2), chat(STUB)]
    for body, extra in zip(bodies, [{}, {}, {}, {"selfshot": {"search": False}}], strict=True):
        assert running.http.post(CHAT, json=body | extra).json()["selfshot"]["passed"] is None
    assert upstream.bodies == bodies


def test_code_that_python_cannot_print_is_no_fault_of_the_servers(serve):
    running = serve()
    for value in "1+" * 900 + "1", "0x" + "f" * 9000:
        test = f"assert add(1, 1) == {value}"
        assert running.chat(test).json()["selfshot"]["passed"] is None
        assert running.chat(test, selfshot={"tests": test}).status_code == 400
        assert running.chat(STUB, selfshot={"tests": test}).status_code in (200, 400)


def test_tests_see_nothing_of_the_server_or_of_another_caller(serve, upstream, tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "selfshot")
    (tmp_path / "notes").write_text("the server's")
    upstream.respond, running = writing("a + b"), serve()
    first = "import os\nos.environ['LEFT'] = 'x'\nopen('left', 'w').close()\nassert add(4, 4) == 8"
    second = f"""import os
assert add(5, 5) == 10
assert {KEY!r} not in str(os.environ) and 'LEFT' not in os.environ and not os.path.exists('left')
try:
    open({str(tmp_path / "notes")!r})
except OSError:
    pass
else:
    assert False
"""
    for tests in first, second:
        assert running.chat(STUB, selfshot={"tests": tests}).json()["selfshot"]["passed"] is True
    assert list(tmp_path.iterdir()) == [tmp_path / "notes"] and "add" not in caplog.text


def test_a_fault_of_the_upstream_or_the_sandbox_fails_only_its_own_request(serve, upstream, monkeypatch):
    upstream.respond = lambda body: failure(500, KEY) if "Doomed" in str(body) else writing("a + b")(body)
    running = serve()
    doomed = running.chat(STUB.replace("Add", "Doomed"))
    assert doomed.status_code == 502 and KEY not in doomed.text

    def broken(*_):
        raise SelfshotError("The sandbox died.")

    with monkeypatch.context() as patch:
        patch.setattr("selfshot.judge.worker.Worker.judge", broken)
        assert running.chat(STUB.replace("Add", "Sum")).status_code == 503
    assert running.chat(STUB.replace("Add", "Sum")).json()["selfshot"]["passed"] is True


def test_a_sandbox_that_was_killed_is_replaced(serve, upstream):
    upstream.respond, running = writing("a + b"), serve()
    assert running.chat(STUB).status_code == 200
    for sandbox in running.session.judge._workers[0]._sandboxes.values():
        sandbox._server.kill()
        sandbox._server.wait()
    statuses = [running.chat(STUB, selfshot={"tests": "assert add(2, 2) == 4"}).status_code for _ in range(2)]
    assert statuses == [503, 200]


@pytest.fixture
def held(upstream):
    """The upstream answers, with a wrong program, once this is set."""
    release = threading.Event()
    upstream.respond = lambda body: release.wait(60) and writing("a - b")(body)
    yield release
    release.set()


def test_a_full_server_refuses_and_a_client_that_leaves_stops_its_search(serve, upstream, held, monkeypatch):
    running, handles = serve(max_requests=1), []
    submit = running.session.submit
    monkeypatch.setattr(
        running.session, "submit", lambda *given: handles.append(submit(*given)) or handles[-1]
    )
    with running.connect(chat(STUB)):
        until(lambda: upstream.bodies)
        full = running.chat("Hi")
        assert (full.status_code, full.headers["retry-after"]) == (429, "1")
    running.wait_for(0)
    until(handles[0].cancelled)
    held.set()
    assert running.chat("Hi").status_code == 200 and len(upstream.bodies) == 2


def test_a_long_search_sends_keep_alives_and_stopping_ends_it_with_an_error(serve, held, monkeypatch):
    monkeypatch.setattr(app, "KEEP_ALIVE_SECONDS", 0.01)
    running = serve(grace_seconds=0)
    with running.http.stream("POST", CHAT, json=chat(STUB, stream=True)) as response:
        assert next(response.iter_lines()) == ": keep-alive"
    stream = running.api.chat.completions.create(model="m", messages=user(STUB), stream=True)
    running.endpoint.should_exit = True
    with pytest.raises(openai.APIError, match="stopping"):
        list(stream)
    until(lambda: running.session.judge._closing)  # so no caller's tests hold up the exit
    held.set()


@pytest.mark.slow
@pytest.mark.real_model
def test_the_real_model_solves_a_statement_and_answers_a_greeting(real):
    turn = (
        "Write a function to find the square of a number.\nDefine `square(n)` so that:\nassert square(3) == 9"
    )
    extra = {"selfshot": {"tests": "assert square(5) == 25", "quota": 300}}
    reply = real.api.chat.completions.create(model="any", messages=user(turn), extra_body=extra)
    assert reply.selfshot["passed"] is True and "def square(n):" in reply.choices[0].message.content
    *_, last = real.api.chat.completions.create(
        model="any", messages=user(turn), extra_body=extra, stream=True
    )
    assert last.selfshot == reply.selfshot
    asked = {"model": "any", "messages": user("What is the capital of France?"), "temperature": 0}
    pieces = [
        chunk.choices[0].delta.content or ""
        for chunk in real.api.chat.completions.create(**asked, max_tokens=10, stream=True)
    ]
    assert "Paris" in "".join(pieces) and len(pieces) > 4
