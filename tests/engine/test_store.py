import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.oracle import CONTEXT, assert_same, found, request
from selfshot.search import local_model
from selfshot.store import packs

methods = pytest.mark.parametrize("method", ["hpb", "sampling"])


@pytest.fixture
def run(new_model, tmp_path):
    def run(*requests, store=tmp_path):
        local = new_model(store=store and str(store))
        return local.generate(requests)[0], local.stats

    return run


@methods
def test_lowering_the_quota_computes_nothing(run, method):
    run(request(method=method, quota=400))
    outcome, stats = run(request(method=method, quota=150))
    assert (stats.computed, stats.replayed) == (0, 0)
    assert_same(outcome, found(run(request(method=method, quota=150), store=None)[0]))


@methods
@pytest.mark.parametrize("children", [2, 16])
def test_raising_the_quota_pays_for_new_nodes_only(run, method, children, monkeypatch):
    monkeypatch.setattr(local_model, "STORED_CHILDREN", children)
    _, first = run(request(method=method, quota=500))
    outcome, stats = run(request(method=method, quota=1000))
    fresh, fresh_stats = run(request(method=method, quota=1000), store=None)
    assert_same(outcome, found(fresh))
    assert 0 < stats.computed <= 0.6 * fresh_stats.computed
    assert stats.replayed < first.computed


def test_changing_the_distance_never_computes_a_node_twice(run, oracle, tmp_path):
    computed = 0
    for distance in (10, 2, 5):
        outcome, stats = run(asked := request(quota=150, distance=distance))
        assert_same(outcome, oracle.hpb(asked))
        computed += stats.computed
    [tree] = tmp_path.glob("trees/pack-*.jsonl")
    assert (
        len({json.loads(line)["record"]["node"] for line in tree.read_text().splitlines()}) == computed < 450
    )


def test_a_longer_distance_continues_stored_samples(run):
    _, first = run(request(stop="none", method="sampling", samples=20, max_tokens=4))
    outcome, stats = run(asked := request(stop="none", method="sampling", samples=20, max_tokens=9))
    assert_same(outcome, found(run(asked, store=None)[0]))
    assert first.computed + stats.computed == outcome.forward_passes


def test_a_stored_search_imports_no_torch(run, toy, tmp_path):
    run(request(quota=50))
    script = f"""
import sys
from selfshot.models.requests import Decoding, Request
from selfshot.search.local_model import LocalModel, ModelSettings
model = LocalModel(ModelSettings({toy!r}, store={str(tmp_path)!r}, dtype="float32"))
assert model.generate([Request("toy", {CONTEXT!r}, "dedent", Decoding(quota=40, max_tokens=12))])[0].samples
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@methods
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b",-1.", b",-0.", 3),
        lambda data: b"\xff\0" + data,
    ],
    ids=["cut short", "numbers changed", "garbage"],
)
def test_damage_is_reported_and_recomputed(run, method, damage, tmp_path, caplog):
    sound, _ = run(asked := request(method=method, quota=100))
    [path] = [*tmp_path.glob("trees/pack-*.jsonl"), *tmp_path.glob("samples/pack-*.jsonl")]
    path.write_bytes(damage(path.read_bytes()))
    outcome, stats = run(asked)
    assert f"{path} has" in caplog.text
    assert stats.computed > 0
    assert_same(outcome, found(sound))
    caplog.clear()
    assert run(asked)[1].computed == 0
    assert "damaged" not in caplog.text


def test_another_contexts_lines_are_never_trusted(run, tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "PACKS", 2**16)  # one for each
    first, second = request(quota=30), request("#\n" + CONTEXT, method="hpb", quota=30)
    expected, _ = run(first, second)
    one, other = tmp_path.glob("trees/pack-*.jsonl")
    data = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(data)
    assert_same(run(first)[0], found(expected))


def test_the_store_may_be_deleted_during_a_run(new_model, oracle, tmp_path):
    requests = [request("#" * n + CONTEXT, quota=20 * n) for n in range(1, 5)]
    outcomes = (
        new_model(store=str(tmp_path / "store"))
        .scheduler()
        .run(requests, lambda _: shutil.rmtree(tmp_path / "store", ignore_errors=True))
    )
    for asked, outcome in zip(requests, outcomes, strict=True):
        assert_same(outcome, oracle.hpb(asked))


def test_a_job_that_waits_for_a_gpu_holds_no_tree(new_model, tmp_path):
    job, free = new_model(store=str(tmp_path)), []
    load = job.engine

    def wait_for_a_gpu():
        journal = job.prepare(request(quota=30), None).journal
        free.append(journal.acquire(wait=False))
        journal.release()
        return load()

    job.engine = wait_for_a_gpu
    assert job.generate([request(quota=30)])[0].samples
    assert free[0]


def test_concurrent_jobs_share_the_work(new_model, oracle, tmp_path):
    requests = [request("#" * n + CONTEXT, quota=60) for n in range(6)]
    jobs = [new_model(store=str(tmp_path)) for _ in range(2)]
    for job in jobs:
        job.engine()
    with ThreadPoolExecutor() as pool:
        forward, backward = pool.map(lambda job, order: job.generate(requests[::order]), jobs, [1, -1])
    assert forward == backward[::-1]
    assert_same(forward[0], oracle.hpb(requests[0]))
    lines = [
        json.loads(line)["record"]
        for path in tmp_path.glob("trees/pack-*.jsonl")
        for line in path.read_text().splitlines()
    ]
    assert sum(job.stats.computed for job in jobs) == len({line["node"] for line in lines})


def test_a_plain_llama_needs_no_transformers_and_resumes_after_a_kill(run, toy, oracle, tmp_path):
    script = f"""
import itertools, os, sys
from selfshot.models.local.engine import Engine
from selfshot.models.requests import Decoding, Request
from selfshot.models import scheduler
from selfshot.search.local_model import LocalModel, ModelSettings
scheduler.SAVE_SECONDS, passes, start = 0, itertools.count(), Engine.start
end = lambda: sys.exit(1) if "transformers" in sys.modules else os.kill(os.getpid(), 9)
Engine.start = lambda *arguments, **options: end() if next(passes) == 40 else start(*arguments, **options)
model = LocalModel(ModelSettings({toy!r}, store={str(tmp_path)!r}, dtype="float32", batch_size=4))
model.generate([Request("toy", {CONTEXT!r}, "dedent", Decoding(quota=200, max_tokens=12))])
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    outcome, stats = run(asked := request(quota=200))
    assert_same(outcome, oracle.hpb(asked))
    assert 0 < stats.computed < run(asked, store=None)[1].computed - 80


def test_dtypes_do_not_share_nodes(run, new_model, tmp_path):
    run(request(quota=20))
    other = new_model(store=str(tmp_path), dtype="bfloat16")
    other.generate([request(quota=20)])
    assert other.stats.computed >= 20
