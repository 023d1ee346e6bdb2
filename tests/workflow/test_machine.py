"""How many jobs `shards: auto` makes, and how they share the work."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.cards import install_driver
from selfshot import host
from selfshot.cli.init import EXAMPLES
from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.decodings import decoded
from selfshot.models.local import devices
from selfshot.models.local.memory import MB, Footprint, weights_mb
from selfshot.models.requests import Decoding
from selfshot.problems import ProblemSettings, load_problems
from selfshot.solvers.prompts import Demonstration, Style
from selfshot.workflow.machine import Allowance
from selfshot.workflow.run import Run
from selfshot.workflow.sharing import Shard, expected_tokens
from server.mock_server import down

GB = 2**30
SMALL = {"hidden_size": 576, "num_hidden_layers": 30, "intermediate_size": 1536, "vocab_size": 49152}
GPT_J = {"n_embd": 4096, "n_layer": 28, "vocab_size": 50400}
SERVER = {"base_url": down()}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """On a machine with 1 TB of memory, and the control groups that `limits` describes."""
    monkeypatch.setattr(host, "GROUPS", tmp_path)
    monkeypatch.setattr(host, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 1024, "SC_PAGE_SIZE": GB}.get)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(12))
    (tmp_path / "own").write_text("3:cpu,cpuacct:/job\n2:memory:/job\n0::/user/job\n")

    def make(allowance, model=SMALL, limits=None, **settings):
        (tmp_path / "config.json").write_text(json.dumps(model))
        for name, text in (limits or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        values = {"model": str(tmp_path), "device": "cpu", "dtype": "float32", "limit": None}
        return Run(values | settings, allowance=allowance)

    return make


@pytest.mark.parametrize(
    ("allowance", "settings", "shards"),
    [
        (None, {}, 12),
        (Allowance(1), {}, 1),
        (Allowance(16, gpus=8), {}, 16),
        (Allowance(16), {"shards": 3}, 3),
        (Allowance(16), {"threads": 4}, 4),
        (Allowance(16, memory_mb=13000), {}, 3),
        (Allowance(16, memory_mb=100), {}, 1),
        (Allowance(5000), {}, 164),
        (Allowance(5000), {"limit": "auto"}, 64),
        (Allowance(5000), {"problems": str(EXAMPLES)}, 12),
        (Allowance(5000), {"model": GPT_J}, 28),
        (Allowance(64), {"model": {}, "limits": {"user/memory.max": 16 * GB}}, 4),
        (Allowance(64), {"limits": {"user/memory.max": 16 * GB, "user/job/memory.max": "max"}}, 5),
        (Allowance(64), {"limits": {"memory/job/memory.limit_in_bytes": 16 * GB}}, 5),
        (Allowance(64), {"limits": {"cpu.max": "250000 100000"}}, 64),
        (Allowance(12), {"limits": {"cpu.max": "250000 100000", "user/cpu.max": "max 100000"}}, 3),
        (None, {"limits": {f"cpu,cpuacct/cpu.cfs_{k}_us": 9 for k in ("quota", "period")}}, 1),
        (
            None,
            {"limits": {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 9}},
            12,
        ),
        (Allowance(64), SERVER, 1),
        (Allowance(2, cluster_jobs=64), {}, 21),
        (Allowance(2, cluster_jobs=10), {}, 10),
        (Allowance(2, gpus=8, cluster_jobs=64), {"device": "cuda"}, 8),
    ],
)
def test_shards_follow_the_cores_memory_and_work(run, allowance, settings, shards):
    made = run(allowance, **settings)
    assert made.running.shards == made.provenance().configuration["shards"] == shards


@pytest.mark.parametrize(
    ("allowance", "visible", "shards"),
    [
        (Allowance(96, gpus=8), None, 8),
        (Allowance(96), None, 8),
        (Allowance(96, gpus=2), None, 2),
        (Allowance(96, gpus=64), None, 8),
        (Allowance(96, gpus=8), "4,5,6", 3),
        (Allowance(4, gpus=8), None, 4),
    ],
)
def test_shards_follow_the_gpus(run, allowance, visible, shards, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abcdefgh", 0), visible=visible)
    assert run(allowance, GPT_J, device="cuda", dtype="float16").running.shards == shards


@pytest.mark.parametrize(
    ("allowance", "settings", "workers"),
    [
        (Allowance(96), {}, 4),
        (Allowance(17), {}, 2),
        (Allowance(8), {}, 1),
        (Allowance(96, memory_mb=128_000), {}, 3),
        (Allowance(96), {"kv_memory_mb": 30_000}, 1),
        (Allowance(96), {"model": GPT_J}, 1),
        (Allowance(96), {"model": GPT_J, "gpu_workers": 2}, 2),
        (Allowance(96), {"device": "cpu", "gpu_workers": 2}, 1),
        (Allowance(1, cluster_jobs=8), {}, 3),
    ],
)
def test_a_small_model_gets_several_cores_for_each_card(
    run, allowance, settings, workers, tmp_path, monkeypatch
):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abcdefgh", 0))
    made = run(allowance, **{"device": "cuda", "dtype": "bfloat16"} | settings)
    assert made.workers(made.backend.settings) == workers


@pytest.mark.parametrize("vocabulary", [49152, 151936, 262144])
@pytest.mark.parametrize("card", [12288, 15360, 24564, 40960])
def test_workers_have_a_cache_on_a_card_that_is_half_free(run, vocabulary, card, monkeypatch):
    monkeypatch.setattr(devices, "smallest_mb", lambda: card)
    model = run(Allowance(96), SMALL | {"vocab_size": vocabulary}, dtype="bfloat16").backend.settings
    share = card // 2 // Allowance(96).workers(model, 1, 4000) - devices.CONTEXT_MB
    free, footprint = int(share - weights_mb(model)) * MB, Footprint(23040, 768, 3, vocabulary, 576)
    assert footprint.tokens_on_gpu(free, footprint.batch_on_gpu(free, 72)) >= 8192


def test_judging_uses_the_cores_that_the_model_jobs_leave_within_the_memory(run):
    assert run(Allowance(64), **SERVER).judge.workers == 64
    assert [Allowance(96, mb).judges(8, 1024) for mb in (None, 32768, 1000)] == [12, 4, 1]
    assert Allowance(96, cluster_jobs=64).judges(1, 1024) == 1


@pytest.mark.parametrize("value", [0, 1025, "all", 2.5, None])
def test_other_values_are_refused(run, value):
    with pytest.raises(SelfshotError, match="from 1 to 1024, or auto"):
        run(None, shards=value)


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40), st.integers(1, 9))
def test_each_item_is_done_once_and_no_job_could_hand_over_its_smallest(sizes, count):
    items = list(enumerate(sizes))
    shares = [Shard(n, count).share(items, lambda item: item[0], lambda item: item[1]) for n in range(count)]
    assert sorted(item for share in shares for item in share) == items
    work = sorted(([size for _, size in share] for share in shares), key=sum)
    assert sum(work[-1]) - min(work[-1]) <= sum(work[0])


def test_trials_are_shared_by_their_cost_and_a_recipe_may_be_split():
    tasks, style = [p.task for p in load_problems(ProblemSettings(str(EXAMPLES)))], Style()
    cheap = decoded("a", style.template(), Decoding("greedy"), tasks[1:])
    costly = decoded("b", style.template([Demonstration("", "", "", "x")]), Decoding(quota=5000), tasks[:1])
    assert expected_tokens(costly[0]) > sum(map(expected_tokens, cheap))
    assert [Shard(n, 2).trials(cheap + costly, by_recipe=False) for n in range(2)] == [costly, cheap]
    parts = [Shard(n, 4).trials(cheap, by_recipe=True) for n in range(4)]
    assert [pair for part in parts for pair in part] == cheap and {len(part) for part in parts} <= {2, 3}
