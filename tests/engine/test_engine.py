from types import SimpleNamespace

import pytest
import torch
import transformers

from engine.oracle import CONTEXT, Oracle, assert_same, request, save_model
from selfshot.cli.main import main
from selfshot.errors import SelfshotError
from selfshot.models.local.engine import Engine
from selfshot.models.local.identity import resolve
from selfshot.models.local.memory import Footprint
from selfshot.models.local.queries import Draw, Prefix, Top
from selfshot.models.requests import Message
from selfshot.models.settings import ModelSettings

pytestmark = pytest.mark.slow

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_a_shared_demonstration_is_computed_once(new_model):
    demonstration = "ab#" * 12
    local = new_model()
    local.generate([request(f"{demonstration}{target}\n", quota=1, distance=1) for target in "abf#:"])
    assert local.engine().rows == len(demonstration) + 5


def test_a_tight_cache_rebuilds_what_it_gave_up(new_model, oracle, monkeypatch):
    monkeypatch.setattr(Engine, "_capacity", lambda *_: 40)
    local, requests = (
        new_model(),
        [request("#" * n + CONTEXT, stop="none", quota=150, distance=8) for n in range(3)],
    )
    for asked, outcome in zip(requests, local.generate(requests), strict=True):
        assert_same(outcome, oracle.hpb(asked))
    assert local.stats.replayed > 0


def test_the_cache_keeps_to_its_budget(new_model):
    local = new_model(kv_memory_mb=1)
    local.generate([request(stop="none", quota=6000)])
    assert 0.9 * 2**20 < sum(layer.nbytes for layer in local.engine()._cache._layers.values()) <= 2**20
    assert local.engine().rows > local.engine()._slots.capacity


def test_a_cache_too_small_for_the_prompt_is_named(new_model, monkeypatch):
    monkeypatch.setattr(Engine, "_capacity", lambda *_: 4)
    with pytest.raises(SelfshotError, match="raise `kv_memory_mb`"):
        new_model().generate([request()])


def test_running_out_of_memory_halves_the_batch(new_model, oracle, monkeypatch, caplog):
    forward = Engine._forward

    def small_device(engine, rows, tips):
        if len(rows) > 6:
            raise torch.OutOfMemoryError
        return forward(engine, rows, tips)

    monkeypatch.setattr(Engine, "_forward", small_device)
    assert_same(new_model().generate([asked := request(quota=100)])[0], oracle.hpb(asked))
    assert "batch size of 2." in caplog.text


def test_after_running_out_of_memory_batches_are_planned_at_the_smaller_size(new_model, monkeypatch):
    local, asked = new_model(batch_size=16), []
    start, engine = Engine.start, local.engine()

    def halving(engine, queries, **options):
        asked.append(len(queries))
        engine.batch_size = 4
        return start(engine, queries, **options)

    monkeypatch.setattr(Engine, "start", halving)
    local.generate([request("#" * n + CONTEXT, quota=50) for n in range(12)])
    assert max(asked[1:]) == engine.batch_size


def test_gptj_6b_at_the_papers_quota_fits_a_24_gb_card():
    config = transformers.GPTJConfig()
    with torch.device("meta"):
        weights = 2 * transformers.GPTJForCausalLM(config).num_parameters()
    assert 12.0e9 < weights < 12.2e9
    footprint = Footprint.of(config, 2)
    assert footprint.token_bytes == 28 * 2 * 4096 * 2
    free = 23 * 2**30 - weights  # the driver and CUDA's context take up to 1 GiB
    tokens = footprint.tokens_on_gpu(free, footprint.batch_on_gpu(free, 128))
    assert tokens >= config.n_positions + 10_000 + 500  # the longest prompt, Q and the overshoot of L
    assert tokens * (footprint.token_bytes + footprint.layer_bytes) < free - 2**30


@pytest.mark.parametrize("architecture", ["llama", "gptj"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_stays_close_and_gives_float32_logits(architecture, dtype, new_model, tmp_path):
    folder = save_model(tmp_path, architecture)
    tokens = (5, 6, 1, 2, 3)
    [answer] = new_model(model=folder, dtype=dtype).engine().answer([Top(Prefix.of(tokens), 14)])
    expected = Oracle(folder).logprobs(tokens)
    assert max(abs(logprob - expected[token]) for token, logprob in answer) < 0.15
    gaps = torch.tensor([logprob - answer[0][1] for _, logprob in answer])
    assert (gaps * 1024).frac().abs().max() > 0.1  # 16-bit logits would differ by multiples of 2^-10


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_8_bit_weights_stay_close_to_float32_but_differ(architecture, new_model, tmp_path):
    folder, tokens = save_model(tmp_path, architecture), (5, 6, 1, 2, 3)
    [answer] = new_model(model=folder, dtype="int8").engine().answer([Top(Prefix.of(tokens), 14)])
    expected = Oracle(folder).logprobs(tokens)
    assert 1e-4 < max(abs(logprob - expected[token]) for token, logprob in answer) < 0.15


def test_8_bit_weights_are_refused_on_a_gpu(toy):
    with pytest.raises(SelfshotError, match="only on a CPU"):
        resolve(ModelSettings(toy, device="cuda", dtype="int8"))


@needs_gpu
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2", "gpt_neox", "gptj", "gemma2"])
def test_cuda_equals_sequential(architecture, new_model, tmp_path):
    folder, asked = save_model(tmp_path, architecture), request(quota=100, distance=6)
    local = new_model(model=folder, device="cuda")
    assert_same(local.generate([asked])[0], Oracle(folder).hpb(asked))
    assert torch.cuda.get_device_capability() < (8, 0) or local.engine().forward.uses_graphs


@needs_gpu
def test_cuda_draws_the_cpus_samples(model):
    asked = [request(method="sampling", samples=20, top_p=0.9)]
    cpu, cuda = ([s.completion for s in model(device=d).generate(asked)[0].samples] for d in ("cpu", "cuda"))
    assert cpu == cuda


@needs_gpu
def test_cuda_waits_for_the_card_only_when_a_batch_is_read(model):
    engine, stem = model(device="cuda").engine(), Prefix.of([5, 6])
    if not engine.overlaps:
        pytest.skip("this card runs masked attention")
    queries = [Top(Prefix(stem, 1), 4, allowed=(1, 2, 3), known=[2]), Draw(Prefix(stem, 2), 0.8, 0.9, "seed")]
    engine.answer(queries)  # which captures a graph
    expected = engine.start(queries).read()
    torch.cuda.set_sync_debug_mode("error")
    try:
        first, second = engine.start(queries), engine.start(queries[::-1], beside=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first.read() == expected == second.read()[::-1]


def test_a_search_beyond_longropes_switch_is_refused(new_model, tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4, "factor": 2.0, "rope_theta": 1e4}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 32} | factors
    folder, asked = save_model(tmp_path, "llama", rope_parameters=rope), request("ab#" * 12 + CONTEXT)
    with pytest.raises(SelfshotError, match=r"exact for .* within 32 tokens"):
        new_model(model=folder).check([asked])


@pytest.fixture
def on_a_card(monkeypatch):
    """torch's meta device, with an H100's properties."""
    monkeypatch.setattr("selfshot.models.local.devices.claim", lambda *_: "meta")
    for name, answer in {
        "set_device": None,
        "get_device_capability": (9, 0),
        "get_device_properties": SimpleNamespace(multi_processor_count=132),
        "mem_get_info": (79 * 2**30, 80 * 2**30),
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize(("given", "size"), [(None, 1024), (7, 7)])
def test_weights_go_straight_to_a_card_which_sizes_the_batch(toy, on_a_card, monkeypatch, given, size):
    monkeypatch.delattr(torch.nn.Module, "to")
    engine = Engine(ModelSettings(toy, dtype="float16", batch_size=given))
    assert (engine.batch_size, engine.overlaps, engine.forward.uses_graphs) == (size, True, True)
    model = engine._run.args[0]
    assert not model.use_kernels and all(tensor.is_meta for tensor in [*model.parameters(), *model.buffers()])


def test_a_worker_keeps_to_its_share_of_a_card_and_says_when_that_is_too_small(toy, on_a_card, monkeypatch):
    monkeypatch.setattr("selfshot.models.local.devices.share_mb", lambda: 1500)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 500 * 2**20)
    with pytest.raises(SelfshotError, match="cache of 0: lower `gpu_workers`"):
        Engine(ModelSettings(toy, dtype="float16")).start([Top(Prefix.of([1]), 1)])


def test_weights_too_large_for_the_card_are_named(toy, on_a_card, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", full)
    with pytest.raises(SelfshotError, match="does not fit on meta"):
        Engine(ModelSettings(toy, dtype="float16"))


@pytest.mark.parametrize(
    ("width", "vocabulary", "processors", "free_gb", "size"),
    [
        (4096, 50400, 132, 66, 512),
        (576, 49152, 132, 78, 1024),
        (576, 152000, 132, 8, 256),
        (8192, 50400, 40, 2, 128),
    ],
)
def test_the_batch_follows_the_card_and_the_model(width, vocabulary, processors, free_gb, size):
    assert Footprint(1, 1, 1, vocabulary, width).batch_on_gpu(free_gb * 2**30, processors) == size


@pytest.mark.parametrize(("length", "size"), [(64, "65 tokens"), (10**6, "1000001 characters")])
def test_a_prompt_too_long_for_the_model_is_named(model, length, size):
    with pytest.raises(SelfshotError, match=f"The prompt for toy has {size}"):
        model().check([request("a" * length + "\n")])


def test_a_chat_goes_through_the_template_unhealed(new_model, tiny_model, model):
    chat = request((Message("user", "Say hello."),), "none", method="greedy", max_tokens=5)
    oracle = Oracle(tiny_model)
    template = transformers.AutoTokenizer.from_pretrained(tiny_model).apply_chat_template
    turns = [{"role": "user", "content": "Say hello."}]
    tokens = tuple(template(turns, add_generation_prompt=True)["input_ids"])
    for _ in range(5):
        tokens += (int(oracle.logprobs(tokens).argmax()),)
    [outcome] = new_model(model=str(tiny_model)).generate([chat])
    assert outcome.samples[0].completion == oracle.tokenizer.decode(tokens[-5:])
    with pytest.raises(SelfshotError, match="no chat template"):
        model().check([chat])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "HumanEval/999"], "no problem HumanEval/999"),
        (["--task", "HumanEval/0", "--model", "no/such/folder"], "neither a folder nor available"),
    ],
)
def test_the_command_names_bad_input(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["search", *arguments])
