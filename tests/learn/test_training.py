"""Training itself: the loss, resuming, several processes, and the folders that come out."""

import json
import subprocess
import sys
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
import torch
import transformers
from accelerate.commands.launch import launch_command_parser
from safetensors.torch import load_file

from selfshot.errors import SelfshotError
from selfshot.files import write_records
from selfshot.models.local.card import describe
from selfshot.models.local.identity import folder_of, resolve
from selfshot.models.local.loading import load_weights
from selfshot.models.local.loads import LOADS
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.settings import ModelSettings
from selfshot.optimizers.tune import settings as tuning_settings
from selfshot.optimizers.tune import training
from selfshot.optimizers.tune.lessons import Lesson, packed
from selfshot.optimizers.tune.saving import save_model
from selfshot.optimizers.tune.settings import Tuning

pytestmark = pytest.mark.slow

PROBLEMS = [
    [([5, 6, 7, 8, 9, 10, 11], 3), ([5, 6, 7, 8, 12, 13], 3), ([5, 6, 7, 14], 3)],
    [([20, 21, 22, 23], 2)],
]
LESSONS = [Lesson.of(sequences) for sequences in PROBLEMS]


def local(model):
    return resolve(ModelSettings(str(model), device="cpu", dtype="float32"))


def job(model, **tuning):
    return training.Job(
        local(model), Tuning(**{"tune_batch": 2, "lora_rank": 2} | tuning), LESSONS * 3 + LESSONS[:1], 0
    )


def plain_loss(model, sequences):
    """As transformers computes it, a sequence at a time."""
    total = 0.0
    for tokens, prompt in sequences:
        labels = torch.tensor([[-100] * prompt + tokens[prompt:]])
        total += model(torch.tensor([tokens]), labels=labels).loss.item() * (len(tokens) - prompt)
    return total


def adapter(folder):
    return torch.cat(
        [t.flatten() for _, t in sorted(load_file(folder / "adapter_model.safetensors").items())]
    )


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("llama", {}),
        ("mistral", {"sliding_window": 2}),
        ("gemma2", {"sliding_window": 2, "head_dim": 8}),
        ("gpt2", {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}),
    ],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_packed_lessons_have_the_loss_of_their_answers_taken_singly(tmp_path, kind, own):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "vocab_size": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.5}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, **own)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    (pack,) = packed(LESSONS, 100)
    assert len(pack.tokens) == 10  # of 17, had they shared nothing
    expected = plain_loss(load_weights(local(tmp_path)), [s for each in PROBLEMS for s in each])
    assert training._Trainer(job(tmp_path)).loss(pack).item() == pytest.approx(expected, rel=1e-5)


def test_a_killed_job_goes_on_from_its_checkpoint_to_the_same_weights(tiny_model, tmp_path, monkeypatch):
    training.train(job(tiny_model), tmp_path / "whole/weights")
    step, taken = training._Trainer.step, []

    def dying(self, batch, rate):
        taken.append(rate)
        if len(taken) == 3:
            raise KeyboardInterrupt
        step(self, batch, rate)

    monkeypatch.setattr(training._Trainer, "step", dying)
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)
    monkeypatch.setattr(training, "SAVE_SHARE", float("inf"))
    with pytest.raises(KeyboardInterrupt):
        training.train(job(tiny_model), tmp_path / "killed/weights")
    training.train(job(tiny_model), tmp_path / "killed/weights")
    assert len(taken) == 5  # four steps, of which one was begun twice
    assert adapter(tmp_path / "killed/weights").equal(adapter(tmp_path / "whole/weights"))
    assert [path.name for path in (tmp_path / "killed").iterdir()] == ["weights"]


# Freeing the model hangs now and then. Here it fails every time.
NEVER_FREED = f"""
import os, runpy, torch
torch.nn.parallel.DistributedDataParallel.__del__ = lambda self, leave=os._exit: leave(3)
runpy.run_module({training.__name__!r}, run_name="__main__")
"""


def test_two_processes_train_the_weights_that_one_does_and_end(tiny_model, tmp_path):
    (script := tmp_path / "launched.py").write_text(NEVER_FREED)
    training.train(job(tiny_model), tmp_path / "one/weights")
    write_records(tmp_path / "two" / training.JOB, "training", [job(tiny_model)])
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, script, tmp_path / "two/weights"], check=True)
    torch.testing.assert_close(adapter(tmp_path / "two/weights"), adapter(tmp_path / "one/weights"))


def test_a_fault_under_accelerate_launch_comes_back_as_its_sentence(tiny_model, tmp_path):
    (config := tmp_path / "accelerate.yaml").write_text(
        "compute_environment: LOCAL_MACHINE\ndistributed_type: 'NO'\nuse_cpu: true\nnum_processes: 1\n"
    )
    with pytest.raises(SelfshotError, match="loss is not finite: lower `tune_rate`"):
        training.train(job(tiny_model, accelerate_config=str(config), tune_rate=1e30), tmp_path / "weights")
    assert not (tmp_path / "weights").exists()


def test_all_weights_or_an_adapters_are_saved_as_a_whole_model(tiny_model, tmp_path):
    training.train(job(tiny_model, tuning="full", tune_rate=0.01), full := tmp_path / "full")
    training.train(job(tiny_model, tune_rate=0.01), first := tmp_path / "first")
    training.train(job(first, tune_rate=0.01), second := tmp_path / "second")
    losses = [plain_loss(load_weights(local(f)), PROBLEMS[0]) for f in (tiny_model, full, first, second)]
    assert losses[1] < losses[0] and losses[3] < losses[2] < losses[0]
    for folder in (full, second):
        assert not list(folder.glob("adapter*"))
        assert (folder / "tokenizer.json").read_bytes() == (tiny_model / "tokenizer.json").read_bytes()


def test_the_scale_keeps_that_share_of_the_change(tiny_model, tmp_path):
    def change(scale):
        training.train(job(tiny_model, tune_rate=0.01, lora_scale=scale), folder := tmp_path / str(scale))
        trained, untrained = (load_weights(local(each)).model.layers[0] for each in (folder, tiny_model))
        return trained.mlp.up_proj.weight - untrained.mlp.up_proj.weight

    whole = change(1)
    assert whole.abs().max() > 1e-3
    torch.testing.assert_close(change(0.25), whole / 4)


def test_too_little_memory_gets_a_sentence(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning_settings, "usable_memory_mb", lambda: 500)
    with pytest.raises(
        SelfshotError, match=r"needs about 1,0\d\d MB, and this machine has 500: set `tuning=lora`"
    ):
        training.train(job(tiny_model, tuning="full"), tmp_path / "weights")
    monkeypatch.undo()
    monkeypatch.setattr(training._Trainer, "loss", lambda *_: torch.empty(2**60, dtype=torch.int8))
    with pytest.raises(SelfshotError, match="more memory than the cpu device has"):
        training.train(job(tiny_model), tmp_path / "weights")


def test_a_missing_launch_file_or_gpu_gets_a_sentence(tiny_model, tmp_path, monkeypatch):
    with pytest.raises(SelfshotError, match="yaml, which is no file"):
        Tuning(accelerate_config=str(tmp_path / "absent.yaml")).require_means(local(tiny_model))
    monkeypatch.setattr(tuning_settings, "visible_count", lambda: 2)
    Tuning(tune_gpus=2).require_means(on_gpus := replace(local(tiny_model), device="cuda"))
    with pytest.raises(SelfshotError, match="`tune_gpus` is 3, and this machine has 2"):
        Tuning(tune_gpus=3).require_means(on_gpus)


def test_training_on_several_gpus_starts_on_the_cards_that_it_leased(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(training.devices, "claim_for_children", lambda count, _: ",".join("537"[:count]))
    monkeypatch.setattr(subprocess, "Popen", popen := MagicMock())
    popen.return_value.__enter__.return_value.returncode = 0
    monkeypatch.setattr(tuning_settings, "visible_count", lambda: 8)
    on_cpu = job(tiny_model, tune_gpus=2)
    training.train(replace(on_cpu, model=replace(on_cpu.model, device="cuda")), tmp_path / "weights")
    options = launch_command_parser().parse_args(popen.call_args.args[0][4:])
    assert (options.multi_gpu, options.num_processes, options.gpu_ids) == (True, 2, "5,3")


def test_training_reads_the_weights_straight_to_its_device_and_counts_the_time(tiny_model, monkeypatch):
    monkeypatch.setattr(training.devices, "claim", lambda *_: "meta")
    monkeypatch.setattr(torch.optim, "AdamW", lambda weights, **_: torch.optim.SGD(weights))
    loads = len(LOADS)
    trainer = training._Trainer(job(tiny_model))
    assert {weight.device.type for weight in trainer.model.parameters()} == {"meta"}
    assert len(LOADS) == loads + 1


@pytest.mark.real_model
def test_the_real_models_loss_falls_and_transformers_loads_the_export(tmp_path):
    base = local(ModelSettings().model)
    sequences = [(Vocabulary(describe(base)).encode("def twice(x):\n    return x + x\n"), 5)]
    tuning = Tuning(tune_batch=1)
    training.train(training.Job(base, tuning, [Lesson.of(sequences)] * 2, 0), tmp_path / "adapter")
    trained = replace(base, model=str(tmp_path / "adapter"), revision=None)
    save_model(load_weights(trained), trained, exported := tmp_path / "model")
    after = plain_loss(transformers.AutoModelForCausalLM.from_pretrained(exported), sequences)
    assert after < 0.9 * plain_loss(load_weights(base), sequences)
    assert (exported / "tokenizer.json").read_bytes() == (folder_of(base) / "tokenizer.json").read_bytes()
    config = json.loads((exported / "config.json").read_text())
    assert config["tie_word_embeddings"] and config["rope_theta"] == config["rope_parameters"]["rope_theta"]
