"""The open loop, on a toy model, stand-in servers and the sandbox. No test is timed: waits only end hangs."""

import gc
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from engine.oracle import CONTEXT, Oracle, assert_same, request, save_model
from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.judge import Judge, JudgeSettings, Verdict
from selfshot.judge.worker import Worker
from selfshot.models.local.engine import Engine
from selfshot.models.settings import ModelSettings
from selfshot.search.backends import open_generator
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.solver import Program, check, generate
from server.asking import chat
from server.inference_servers import Vllm
from server.mock_server import MockServer, answer, failure
from solvers.scripted import example, stub_task

HANG = 120  # seconds
TASK = stub_task(example("add(2, 3)", 5))
RIGHT = "def add(a, b):\n    return a + b\n"
SHORT, ENDLESS = request(quota=30), request("#" + CONTEXT, stop="none", quota=10**8)


@dataclass(frozen=True)
class Script:
    """Takes each step in turn: a request to generate, a list of programs to check, or an error to raise."""

    steps: tuple

    def solve(self, task):
        found = []
        for step in self.steps:
            if isinstance(step, BaseException):
                raise step
            if isinstance(step, list):
                verdicts = yield from check([Program(text) for text in step], task.examples)
                found = [Program(text) for text, (v,) in zip(step, verdicts, strict=True) if v.passed]
            else:
                (outcome,) = yield from generate([step])
                found = [Program(sample.completion, sample) for sample in outcome.samples]
        return found


def doing(*steps, task=TASK):
    return Recipe("test", Script(steps)), task


def until(condition):
    for _ in range(HANG * 200):
        if condition():
            return
        time.sleep(0.005)
    raise TimeoutError


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("toy"), "llama")


@pytest.fixture(scope="module")
def oracle(toy):
    return Oracle(toy)


@pytest.fixture(scope="module")
def local(toy):
    return open_generator(ModelSettings(toy, device="cpu", dtype="float32", batch_size=4))


@pytest.fixture(params=["local", "vllm"])
def searcher(request, local, oracle, toy):
    if request.param == "local":
        yield local
    else:
        with Vllm(oracle, toy) as server:
            yield open_generator(ModelSettings("alias", base_url=server.url, server="auto", concurrency=4))


@pytest.fixture
def server():
    with MockServer() as mock:
        yield mock


def served(server, **settings):
    return open_generator(ModelSettings("m", base_url=server.url, **settings))


def test_a_task_joins_a_full_batch_and_ends_first_and_a_cancelled_one_stops_spending(searcher, oracle):
    with Session(searcher) as session:
        endless = session.submit(*doing(ENDLESS))
        until(lambda: endless.passes > 20)
        short = session.submit(*doing(replace(SHORT, decoding=replace(SHORT.decoding, quota=5)), SHORT))
        assert_same(short.result(HANG).outcome, oracle.hpb(SHORT))
        assert short.passes == short.result().outcome.forward_passes
        assert endless.cancel() and wait([endless], HANG).done
        spent = searcher.stats.computed
        session.generate([request(method="greedy", max_tokens=1)])
        assert searcher.stats.computed == spent + 1


def test_without_a_store_a_larger_quota_pays_for_the_rest_and_another_task_pays_again(searcher):
    steps = [replace(request(quota=quota), pruning="all") for quota in (10, 20, 40)]
    with Session(searcher) as session:
        for _ in range(2):
            before = searcher.stats.computed
            (solved,) = session.solve([doing(*steps)])
            assert searcher.stats.computed - before == solved.outcome.forward_passes == 40


def test_a_lists_batches_repeat(local, monkeypatch):
    batches, real = [], Engine.start

    def recorded(engine, queries, **options):
        batches.append([query.prefix.key for query in queries])
        return real(engine, queries, **options)

    monkeypatch.setattr(Engine, "start", recorded)
    asked = [request("#" * n + CONTEXT, quota=10) for n in range(6)]
    pairs = [doing(each, [RIGHT + "#" * n], request(quota=20 + n)) for n, each in enumerate(asked)]
    with Session(local, Judge(JudgeSettings(), 2)) as session:
        first, count = session.solve(pairs), len(batches)
        session.submit(*doing()).result(HANG)  # from here on the session's own thread does the work
        assert session.solve(pairs) == first
    assert batches[:count] == batches[count:]


def test_a_fault_fails_only_its_own_task(local, oracle, monkeypatch):
    real, judged = Engine.start, Worker.judge

    def overflowing(engine, queries, **options):
        if any(query.prefix.length > 35 for query in queries):
            raise SelfshotError("overflow")
        return real(engine, queries, **options)

    def breaking(worker, problem, program):
        if "fork" in program:
            raise OSError("cannot fork")
        return judged(worker, problem, program)

    monkeypatch.setattr(Engine, "start", overflowing)
    monkeypatch.setattr(Worker, "judge", breaking)
    faults = {
        "tokens in all": request("#" * 70),
        "overflow": request("#" * 40),
        "KeyError": KeyError("mine"),
        "cannot fork": ["# fork"],
    }
    with Session(local, Judge(JudgeSettings())) as session:
        endless = session.submit(*doing(ENDLESS))
        for message, step in faults.items():
            assert message in str(session.submit(*doing(step)).exception(HANG))
        assert isinstance(session.submit(*doing(SystemExit())).exception(HANG), SystemExit)
        assert session.submit(*doing(SHORT, ["", RIGHT])).result(HANG).programs == (RIGHT,)
        assert not endless.done()
    assert endless.cancelled()
    with pytest.raises(SelfshotError, match="closed"):
        session.submit(*doing())


def test_an_interrupt_within_a_pass_leaves_the_session_right(local, oracle, monkeypatch):
    asked = request("ab" + CONTEXT, quota=30)
    with Session(local) as session:
        session.load()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Engine, "_forward", lambda *_: next(Script((KeyboardInterrupt(),)).solve(TASK)))
            session.generate([asked])
        assert_same(session.generate([asked])[0], oracle.hpb(asked))


def test_the_sandbox_holds_up_no_other_task_and_runs_nothing_more_for_a_cancelled_one(local, monkeypatch):
    free, ran = threading.Event(), []

    def slow(worker, problem, program):
        ran.append(program)
        free.wait(HANG)
        return Verdict("passed")

    monkeypatch.setattr(Worker, "judge", slow)
    with Session(local, Judge(JudgeSettings())) as session:
        leaving = session.submit(*doing(["a", "b", "shared"]))
        staying = session.submit(*doing(["shared"]))
        assert session.submit(*doing(SHORT)).result(HANG).programs
        assert leaving.cancel() and wait([leaving], HANG).done
        free.set()
        assert staying.result(HANG).programs == ("shared",)
    assert (ran, staying.programs) == (["a", "shared"], 1)


def test_text_comes_as_it_is_written(local):
    asked = request(stop="none", method="sampling", samples=3, max_tokens=30, seed=2)
    pieces = []
    with Session(local) as session:
        outcome = session.stream(asked, lambda *piece: pieces.append(piece)).result(HANG)
        assert [outcome] == session.generate([asked])
        with pytest.raises(SelfshotError, match="streamed"):
            session.stream(SHORT)
    joined = ["".join(text for index, text in pieces if index == n) for n in range(3)]
    assert joined == [sample.completion for sample in outcome.samples]
    assert len(pieces) >= outcome.forward_passes - 2 * 3 > 6  # a healed token, or the last, may add no text


def test_a_stream_that_is_cancelled_knows_what_it_cost(local):
    asked, known = (
        request(stop="none", method="sampling", samples=3, max_tokens=30, seed=2),
        threading.Event(),
    )
    with Session(local) as session:
        handle = session.stream(asked, lambda *_: known.wait(HANG) and handle.cancel())
        known.set()
        with pytest.raises(CancelledError):
            handle.result(HANG)
    assert 0 < handle.passes <= 3 and handle.prompt_tokens == len(CONTEXT)


def test_on_a_plain_server_a_slow_or_refused_request_concerns_only_its_task(server, tmp_path):
    free = threading.Event()

    def respond(body):
        text = body["messages"][0]["content"]
        return failure(400) if text == "bad" else (text != "slow" or free.wait(HANG)) and answer(body)

    server.respond = respond
    with Session(served(server, store=str(tmp_path), token_budget=5000)) as session:
        slow = session.submit(*doing(chat("slow"), chat("never")))
        assert "HTTP 400" in str(session.submit(*doing(chat("bad"))).exception(HANG))
        assert session.submit(*doing(chat("one"), chat("two"))).result(HANG).programs
        until(lambda: "slow" in str(server.bodies))
        assert slow.cancel()
        free.set()
        assert "budget" in str(session.submit(*doing(chat("dear", max_tokens=9999))).exception(HANG))
        assert session.submit(*doing(chat("three"))).result(HANG).programs
    calls = len(server.bodies)
    served(server, store=str(tmp_path)).generate([chat("slow")])  # it was paid for, so it is stored
    assert len(server.bodies) == calls and "never" not in str(server.bodies)


def test_without_a_store_a_plain_server_is_asked_only_for_the_rest(server):
    with Session(served(server)) as session:
        (solved,) = session.solve([doing(*(chat(samples=count) for count in (2, 4, 7)))])
    assert [body["n"] for body in server.bodies] == [2, 2, 3] and len(set(solved.programs)) == 7


@pytest.mark.slow
def test_nothing_of_a_task_stays(local, monkeypatch):
    monkeypatch.setattr("selfshot.evaluation.session.KEPT_VERDICTS", 20)
    monkeypatch.setattr(Worker, "judge", lambda *_: Verdict("passed"))

    def one(number):
        first = request(name=str(number), method="sampling", samples=1, max_tokens=1)
        steps = [first, [f"# {number}"], request("#" * 70) if number % 7 == 0 else first]
        handle = session.submit(*doing(*steps, task=replace(TASK, task_id=str(number))))
        if number % 5 == 0:
            handle.cancel()
        return bool(wait([handle], HANG).done)

    def held(numbers):
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(one, numbers))
        gc.collect()
        return len(gc.get_objects()), threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    with Session(local, Judge(JudgeSettings())) as session:
        (objects, *others), (later, *later_others) = held(range(200)), held(range(200, 1200))
        verdicts = session.judge._cache._query("SELECT count(*) FROM verdicts").fetchone()
    assert (later_others, verdicts) == (others, (20,)) and later - objects < 200
