"""The GPU's schedule on the CPU: two batches in turn, and guesses in the rows that are left."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.oracle import CONTEXT, assert_same, found, request
from selfshot.errors import SelfshotError
from selfshot.models.local import choice
from selfshot.models.local.engine import Engine
from selfshot.models.local.queries import Draw, Prefix, Started, Top
from selfshot.models.local.slots import Slots
from selfshot.models.scheduler import Memory
from selfshot.search.pruning import Pruner


def overlapping(local, capacity=None):
    """Returns the list of what the engine is then told: each batch's keys when it starts, and "read"."""
    engine, events = local.engine(), []
    engine.overlaps, engine.capacity = True, capacity or engine.capacity
    engine._slots = Slots(engine.capacity)

    def start(queries, **options):
        events.append([query.prefix.key for query in queries])
        assert len(queries) <= engine.batch_size
        started = Engine.start(engine, queries, **options)
        return Started(started.count, lambda: events.append("read") or started.read())

    engine.start = start
    return events


@pytest.fixture
def lenient(monkeypatch):
    """The toy model writes no Python, so by the real rules its branches would all be left at once."""
    monkeypatch.setattr(Pruner, "_is_whole", lambda *_: True)


def search(number, kind, quota, distance=6):
    method = "sampling" if kind == "sampling" else "hpb"
    asked = request(
        "ab"[number % 2] * number + CONTEXT, method=method, quota=quota, distance=distance, top_p=0.8
    )
    return replace(asked, pruning=kind) if kind in ("all", "later") else asked


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from(["hpb", "all", "later", "sampling"]), st.integers(1, 60)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([1, 4, 16, 128]),
    st.sampled_from([60, None]),
)
def test_any_mix_of_searches_finds_what_one_node_at_a_time_does(model, searches, size, capacity):
    requests = [search(number, *each) for number, each in enumerate(searches)]
    overlapping(local := model(batch_size=size, kv_memory_mb=2), capacity or 2000)
    for outcome, expected in zip(
        local.generate(requests), model(batch_size=1).generate(requests), strict=True
    ):
        assert_same(outcome, found(expected))


def test_the_next_batch_starts_before_the_last_is_read_and_batches_repeat(new_model, oracle):
    requests, runs = [search(number, "hpb", 40) for number in range(10)], []
    for _ in range(2):
        runs.append(overlapping(local := new_model(batch_size=8)))
        outcomes = local.generate(requests)
    steps = "".join("r" if event == "read" else "s" for event in runs[0])
    assert runs[0] == runs[1] and steps.startswith("ss" + "rs" * 20) and "sss" not in steps
    for asked, outcome in zip(requests, outcomes, strict=True):
        assert_same(outcome, oracle.hpb(asked))


@pytest.mark.parametrize("kind", ["hpb", "all"])
def test_a_lone_search_fills_its_batches_with_guesses_and_needs_fewer(new_model, lenient, tmp_path, kind):
    asked = replace(search(0, kind, 200, distance=12), stop="none")
    plain, local = new_model(), new_model(store=str(tmp_path))
    before = overlapping(plain)
    plain.engine().overlaps, after = False, overlapping(local)
    assert_same(local.generate([asked])[0], found(expected := plain.generate([asked])[0]))
    assert expected.forward_passes >= 200 and len(after) < (0.2 if kind == "all" else 0.8) * len(before)
    assert all(len(set(keys)) == len(keys) for keys in after if keys != "read")
    assert_same((stored := new_model(store=str(tmp_path))).generate([asked])[0], found(expected))
    assert stored._engine is None


def test_a_fault_that_shows_when_a_batch_is_read_ends_one_search_and_a_dropped_one_hears_no_more(
    new_model, oracle, monkeypatch
):
    forward = Engine._forward

    def overflowing(engine, rows, tips):
        broken = [[torch.nan if row.prefix.length > 35 else 0] for row in rows if row.prefix.key in tips]
        return forward(engine, rows, tips) + torch.tensor(broken).view(-1, 1)

    monkeypatch.setattr(Engine, "_forward", overflowing)
    overlapping(local := new_model(batch_size=8))
    scheduler, requests = local.scheduler(), [search(n, "hpb", 20) for n in (1, 30, 2, 3)]
    dropped = scheduler.add([(search(4, "sampling", 500), Memory())])
    wave, (gone,) = scheduler.add((asked, Memory()) for asked in requests), dropped.new
    while not (scheduler._running and gone in scheduler._running.batch and gone.work.computed):
        scheduler.step()
    scheduler.drop(dropped)
    computed = gone.work.computed
    while wave.is_open:
        scheduler.step()
    assert gone.work.computed == computed and len(wave.ended) == 4
    for job in wave.ended:
        if job.index == 1:
            assert "overflow" in str(job.error)
        else:
            assert_same(job.outcome, oracle.hpb(job.request))


def test_sequences_that_outgrow_the_cache_are_named_though_their_batches_take_turns(new_model):
    overlapping(local := new_model(batch_size=2), capacity=5)
    with pytest.raises(SelfshotError, match="raise `kv_memory_mb`"):
        local.generate([search(number, "all", 10) for number in range(6)])


def test_tokens_are_chosen_without_reading_the_card_and_come_back_in_one_copy(monkeypatch):
    """Tensors on the meta device have no values, so any read raises."""
    copies, root = [], Prefix.of([0])
    monkeypatch.setattr(choice.transfers, "fetch", lambda *tensors: copies.append(tensors))
    queries = [Top(root, 16, allowed=(1, 2), known=[1]), Draw(root, 0.8, 0.9, "seed", (3, 4)), Top(root, 1)]
    choice.choose(torch.empty(3, 50400, device="meta"), queries)
    assert [[tensor.shape for tensor in copy] for copy in copies] == [[(3,), (2, 16), (2, 16), (1, 3)]]


def test_a_draw_is_the_same_however_many_attempts_are_made_at_once():
    logprobs = torch.randn(200, 150, generator=torch.Generator().manual_seed(0)).log_softmax(1)
    draws = [Draw(Prefix.of([0]), 1.2, (0.05, 0.5, 1)[seed % 3], str(seed)) for seed in range(200)]
    one, many = (
        choice._drawn(choice._draw(logprobs, draws, attempts).numpy(), logprobs, draws, attempts)
        for attempts in (1, choice.GPU_ATTEMPTS)
    )
    assert one == many
