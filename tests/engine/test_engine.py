import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
import yaml
from huggingface_hub.utils import filter_repo_objects
from torch.multiprocessing.reductions import StorageWeakRef

from engine.oracle import CONTEXT, Oracle, assert_same, request, save_model
from selfshot.cli.main import main
from selfshot.errors import SelfshotError
from selfshot.models.local import download
from selfshot.models.local.engine import ROWS_PER_NODE, Engine
from selfshot.models.local.identity import fetch, resolve
from selfshot.models.local.loading import load_weights
from selfshot.models.local.memory import Footprint
from selfshot.models.local.queries import Prefix, Top
from selfshot.models.requests import Message
from selfshot.models.settings import ModelSettings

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


def test_gptj_6b_at_the_papers_quota_fits_a_24_gb_card():
    config = transformers.GPTJConfig()
    with torch.device("meta"):
        weights = 2 * transformers.GPTJForCausalLM(config).num_parameters()
    assert 12.0e9 < weights < 12.2e9
    footprint = Footprint.of(config, 2)
    assert footprint.token_bytes == 28 * 2 * 4096 * 2
    free = 23 * 2**30 - weights  # the driver and CUDA's context take up to 1 GiB
    tokens = footprint.tokens_on_gpu(free, ROWS_PER_NODE * ModelSettings.batch_size)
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


@pytest.mark.parametrize(
    ("architecture", "cause"),
    [
        ("mamba", "recurrent"),
        ("bloom", "cannot be replaced"),
        ("t5", "not a causal"),
    ],
)
def test_a_model_that_cannot_be_exact_is_refused_by_name(architecture, cause, new_model, tmp_path):
    transformers.AutoConfig.for_model(architecture).save_pretrained(tmp_path)
    with pytest.raises(SelfshotError, match=rf"\({architecture}\).*{cause}"):
        new_model(model=str(tmp_path)).check([request()])


def with_a_card_that_holds_any_window(new_model, folder):
    """A model whose store has its card without `window_binds`."""
    settings = {"model": str(folder), "store": str(folder / "store")}
    first = new_model(**settings)
    card = dataclasses.replace(first._describe(), window=32, window_binds=False)
    first._describe = lambda: card
    first.room(request())
    return new_model(**settings)


def test_a_stored_sliding_window_limits_nothing(new_model, tmp_path):
    folder, asked = save_model(tmp_path, "mistral"), request("ab#" * 12 + CONTEXT, "none", quota=20)
    [outcome] = with_a_card_that_holds_any_window(new_model, tmp_path).generate([asked])
    assert_same(outcome, Oracle(folder).hpb(asked))


def test_a_search_beyond_longropes_switch_is_refused(new_model, tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4, "factor": 2.0, "rope_theta": 1e4}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 32} | factors
    folder, asked = save_model(tmp_path, "llama", rope_parameters=rope), request("ab#" * 12 + CONTEXT)
    with pytest.raises(SelfshotError, match=r"exact for .* within 32 tokens"):
        new_model(model=folder).check([asked])
    with pytest.raises(SelfshotError, match=r"exact for .* within 32 tokens"):
        with_a_card_that_holds_any_window(new_model, tmp_path).generate([asked])


def test_a_quantised_model_is_sent_to_a_server(new_model, tmp_path):
    folder = Path(save_model(tmp_path / "awq", "llama"))
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "awq", "bits": 4}
    (folder / "config.json").write_text(json.dumps(config))
    (tmp_path / "q4.gguf").touch()
    for attempt in (
        lambda: new_model(model=str(folder)).check([request()]),
        lambda: new_model(model=str(folder)).engine(),  # where a stored card skips the check
        lambda: new_model(model=str(tmp_path)),
        lambda: new_model(model=str(tmp_path / "q4.gguf")),
    ):
        with pytest.raises(SelfshotError, match=r"is quantised.*`base_url`"):
            attempt()


def test_a_branch_laid_out_like_gptjs_float16_is_fetched_and_searched(new_model, tmp_path, monkeypatch):
    branch, fetched = Path(save_model(tmp_path / "branch", "gptj")), tmp_path / "fetched"
    weights = safetensors.torch.load_file(branch / "model.safetensors")
    torch.save({name: weight.half() for name, weight in weights.items()}, branch / "pytorch_model.bin")
    (branch / "model.safetensors").rename(branch / "flax_model.msgpack")

    def snapshot(_model, revision, allow_patterns, **_):
        assert revision == "float16"
        fetched.mkdir(exist_ok=True)
        for path in filter_repo_objects(
            branch.iterdir(), allow_patterns=allow_patterns, key=lambda p: p.name
        ):
            shutil.copy(path, fetched)
        return fetched

    monkeypatch.setattr(download, "snapshot_download", snapshot)
    paper = yaml.safe_load((Path(__file__).parents[2] / "presets/paper.yaml").read_text())
    fetch(ModelSettings(paper["model"], paper["revision"]))
    assert {path.name for path in branch.iterdir()} - {path.name for path in fetched.iterdir()} == {
        "flax_model.msgpack"
    }
    tokens = (5, 6, 1, 2, 3)
    [answer] = (
        new_model(model=str(fetched), dtype=paper["dtype"]).engine().answer([Top(Prefix.of(tokens), 3)])
    )
    assert max(abs(logprob - Oracle(fetched).logprobs(tokens)[token]) for token, logprob in answer) < 0.05


@pytest.mark.parametrize(
    ("cached", "on_the_hub", "taken"),
    [
        ([], ["main", "float16"], "float16"),
        ([], ["main"], "main"),
        (["main"], ["main", "float16"], "main"),
        (["main", "float16"], [], "float16"),
    ],
)
def test_a_branch_named_as_the_dtype_gives_way_to_main(cached, on_the_hub, taken, tmp_path, monkeypatch):
    def lookup(branches):
        def find(_model, name, revision):
            if (revision or "main") not in branches:
                raise OSError
            return str(tmp_path / (revision or "main") / name)

        return find

    for branch in cached:
        (tmp_path / branch).mkdir()
        (tmp_path / branch / "pytorch_model.bin").touch()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lookup(cached))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lookup(on_the_hub))
    assert resolve(ModelSettings("a/b", "float16", device="cpu", dtype="float16")).revision == taken


def test_the_hosts_weights_are_freed_once_on_a_device(toy, monkeypatch):
    held = []

    def load(*arguments):
        model = load_weights(*arguments)
        held.extend(StorageWeakRef(weight.untyped_storage()) for weight in model.parameters())
        return model

    monkeypatch.setattr("selfshot.models.local.engine.load_weights", load)
    monkeypatch.setattr("selfshot.models.local.devices.claim", lambda *_: "meta")
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    engine = Engine(ModelSettings(toy, dtype="float16", kv_memory_mb=1))
    assert engine.forward.uses_graphs
    assert held and all(storage.expired() for storage in held)


def test_remote_code_runs_only_when_asked_for(new_model, tmp_path):
    ran = tmp_path / "ran"
    (tmp_path / "custom.py").write_text(f"open({str(ran)!r}, 'w')\n")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "custom.Config"}})
    )
    with pytest.raises(SelfshotError, match="set `trust_remote_code`"):
        new_model(model=str(tmp_path)).check([request()])
    assert not ran.exists()


@pytest.mark.parametrize(("length", "size"), [(64, "65 tokens"), (10**6, "1000001 characters")])
def test_a_prompt_too_long_for_the_model_is_named(model, length, size):
    with pytest.raises(SelfshotError, match=f"The prompt for toy has {size}"):
        model().check([request("a" * length + "\n")])


def test_a_chat_goes_through_the_template_unhealed(new_model, tiny_model, model):
    chat = request((Message("user", "Say hello."),), "none", method="greedy", max_tokens=5)
    oracle = Oracle(tiny_model)
    tokens = tuple(
        oracle.tokenizer.apply_chat_template(
            [{"role": "user", "content": "Say hello."}], add_generation_prompt=True
        )["input_ids"]
    )
    for _ in range(5):
        tokens += (int(oracle.logprobs(tokens).argmax()),)
    [outcome] = new_model(model=str(tiny_model)).generate([chat])
    assert outcome.samples[0].completion == oracle.tokenizer.decode(tokens[-5:])
    with pytest.raises(SelfshotError, match="no chat template"):
        model().check([chat])


def test_a_folders_revision_follows_its_content(tmp_path):
    first, copy = (resolve(ModelSettings(save_model(tmp_path / name, "llama"))) for name in "ab")
    assert first.revision == copy.revision == resolve(first).revision
    with Path(copy.model, "model.safetensors").open("ab") as weights:
        weights.write(b"\0")
    assert resolve(dataclasses.replace(copy, revision=None)).revision != first.revision


@pytest.mark.real_model
def test_a_hub_models_revision_is_its_commit():
    assert len(bytes.fromhex(resolve(ModelSettings()).revision)) == 20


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
