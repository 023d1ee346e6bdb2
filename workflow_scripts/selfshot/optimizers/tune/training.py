"""Train a model on lessons, under accelerate. `accelerate launch` runs this module in each process."""

import gc
import logging
import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import accelerate
import peft
import torch
from safetensors.torch import load_file, save_file

from selfshot.errors import SelfshotError
from selfshot.files import atomic, read_records, read_text, write_records, write_text
from selfshot.models.local import devices
from selfshot.models.local.identity import fetch
from selfshot.models.local.loading import load_weights
from selfshot.models.local.loads import timed_load
from selfshot.models.local.memory import weights_mb
from selfshot.models.settings import ModelSettings
from selfshot.optimizers.tune.lessons import Lesson, packed
from selfshot.optimizers.tune.saving import save_weights
from selfshot.optimizers.tune.settings import Tuning
from selfshot.progress import Progress

log = logging.getLogger(__name__)

CHECKPOINT, JOB, FAULT = "checkpoint.safetensors", "job.jsonl", "fault.txt"
SAVE_SECONDS = 60.0  # between checkpoints, at least
SAVE_SHARE = 0.05  # of the time, at most, goes to writing them
WARM_UP = 0.05  # of the steps
PACK = 512  # tokens in a pass: attention's cost grows with their square
LONG = 1024  # tokens of a lesson, past which a GPU computes activations again instead of keeping them


@dataclass(frozen=True)
class Job:
    model: ModelSettings
    tuning: Tuning
    lessons: list[Lesson]
    seed: int


def train(job: Job, folder: Path) -> None:
    """Leave the weights in `folder`. A checkpoint beside it lets a killed job go on."""
    job.tuning.require_means(job.model)
    processes = job.tuning.tune_gpus if job.model.device == "cuda" else 1
    if processes == 1 and not job.tuning.accelerate_config:
        _train(job, folder)
        return
    fetch(job.model)
    write_records(
        folder.with_name(JOB), "training", [replace(job, model=replace(job.model, request_headers=None))]
    )
    (fault := folder.with_name(FAULT)).unlink(missing_ok=True)
    if job.tuning.accelerate_config:
        options = ["--config_file", str(Path(job.tuning.accelerate_config).expanduser())]
    else:
        cards = devices.claim_for_children(processes, weights_mb(job.model) or 0)
        options = f"--multi_gpu --num_processes={processes} --gpu_ids={cards} --main_process_port=0".split()
    command = [
        sys.executable,
        "-P",
        "-m",
        "accelerate.commands.launch",
        *options,
        "-m",
        __name__,
        str(folder),
    ]
    log.info("Starting %s", shlex.join(command))
    with subprocess.Popen(command) as launcher:
        try:
            launcher.wait()
        finally:
            launcher.terminate()
    if launcher.returncode:
        cause = (
            "`accelerate launch` failed: see its output above, and check `accelerate_config` and `tune_gpus`."
        )
        raise SelfshotError(read_text(fault) if fault.exists() else cause)


def seconds_per_token(job: Job, threads: int) -> float:
    """Measured on the job's lessons, once the first has warmed the device up."""
    torch.set_num_threads(threads)
    gc.collect()  # an engine that has been let go fills its card until then
    with _enough_memory(job):
        trainer = _Trainer(job)
        trainer.step(job.lessons[:1], 0)
        started = time.monotonic()
        trainer.step(job.lessons, 0)
    return (time.monotonic() - started) / sum(len(lesson.tokens) for lesson in job.lessons)


def _train(job: Job, folder: Path) -> "_Trainer":
    size, checkpoint = job.tuning.tune_batch, folder.with_name(CHECKPOINT)
    steps = math.ceil(len(job.lessons) / size)
    with _enough_memory(job):
        trainer = _Trainer(job)
        first, is_main = trainer.resume(checkpoint), trainer.accelerator.is_main_process
        progress, due = Progress(steps, "training steps", silent=not is_main), time.monotonic() + SAVE_SECONDS
        progress.advance(first)
        for step in range(first, steps):
            torch.manual_seed(job.seed + step)  # for dropout, the same after a resume
            share = min((step + 1) / math.ceil(WARM_UP * steps), 1 - step / steps)
            trainer.step(job.lessons[step * size : (step + 1) * size], job.tuning.rate * share)
            progress.advance()
            if is_main and (now := time.monotonic()) >= due:
                trainer.save(checkpoint, step + 1)
                due = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - now) / SAVE_SHARE)
        if is_main:
            model = trainer.accelerator.unwrap_model(trainer.model)
            for name, weight in model.named_parameters():
                if ".lora_B." in name:
                    weight.data *= job.tuning.lora_scale
            save_weights(model, job.model, folder)
            checkpoint.unlink(missing_ok=True)
    trainer.accelerator.end_training()
    return trainer


@contextmanager
def _enough_memory(job: Job) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "allocate memory" not in str(
            error
        ):
            raise
        raise job.tuning.too_large(f"more memory than the {job.model.device} device has") from error


class _Trainer:
    def __init__(self, job: Job) -> None:
        settings, tuning = job.model, job.tuning
        precision = {"bfloat16": "bf16", "float16": "fp16"}.get(settings.dtype, "no")
        self.accelerator = accelerator = accelerate.Accelerator(
            cpu=settings.device == "cpu", mixed_precision=precision, device_placement=False
        )
        if accelerator.distributed_type.value in ("FSDP", "DEEPSPEED", "MEGATRON_LM"):
            raise SelfshotError("Training cannot split a model over GPUs: set `distributed_type: MULTI_GPU`.")
        is_alone, is_lora = accelerator.num_processes == 1, tuning.tuning == "lora"
        with timed_load():
            self._device = torch.device(
                devices.claim(settings.device, weights_mb(settings) or 0) if is_alone else accelerator.device
            )
            loaded = settings if is_lora else replace(settings, dtype="float32")
            model = load_weights(loaded, device=self._device)
        config = model.config.get_text_config()
        slides = "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
        self._window = getattr(config, "sliding_window", None) if slides else None
        self._dtype = model.dtype
        if settings.device == "cuda" and max(len(lesson.tokens) for lesson in job.lessons) > LONG:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        torch.manual_seed(job.seed)
        if is_lora:
            rank = tuning.lora_rank
            lora = peft.LoraConfig(
                task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
            )
            model = peft.get_peft_model(model, lora)
        else:
            model.requires_grad_(True)
        model.train()
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(self._weights, weight_decay=0, fused=True)
        self.model, self._optimizer = accelerator.prepare(model, optimizer)

    def step(self, batch: list[Lesson], rate: float) -> None:
        """The loss is the mean over the answers' tokens."""
        accelerator, processes = self.accelerator, self.accelerator.num_processes
        own = batch[accelerator.process_index :: processes]
        # Gradients are averaged over processes, and one with no lesson must still take part.
        scale = bool(own) * processes / sum(len(lesson.targets) for lesson in batch)
        total = torch.zeros((), device=self._device)
        for left, lesson in reversed(list(enumerate(packed(own or batch[:1], PACK)))):
            with accelerator.no_sync(self.model) if left else nullcontext():
                accelerator.backward(loss := self.loss(lesson) * scale)
            total += loss.detach()
        norm = accelerator.clip_grad_norm_(self._weights, 1.0)
        # A scaler skips a step whose float16 gradients overflow.
        if not accelerator.reduce(total if accelerator.scaler else total + norm).isfinite():
            raise SelfshotError("The training loss is not finite: lower `tune_rate`, or set `dtype=float32`.")
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def loss(self, lesson: Lesson) -> torch.Tensor:
        """Summed over the answers. Each token attends to its ancestors, and only targets get logits."""
        sees = torch.eye(len(lesson.tokens), dtype=torch.bool)  # [query, key]
        for place, parent in enumerate(lesson.parents):
            if parent >= 0:
                sees[place] |= sees[parent]
        sees = sees.to(self._device)
        positions = sees.sum(1) - 1
        mask: Any = self._mask(sees)
        if self._window and positions.max() >= self._window:
            near = self._mask(sees & (positions[:, None] - positions < self._window))
            config = self.accelerator.unwrap_model(self.model).config.get_text_config()
            is_mixed = getattr(config, "layer_types", None)
            mask = {"full_attention": mask, "sliding_attention": near} if is_mixed else near
        places, wanted = torch.tensor(lesson.targets, device=self._device).unbind(1)
        kept, rows = places.unique(return_inverse=True)
        logits = self.model(
            input_ids=torch.tensor([lesson.tokens], device=self._device),
            position_ids=positions[None],
            attention_mask=mask,
            logits_to_keep=kept,
            use_cache=False,
        ).logits[0]  # [kept, vocabulary]
        if len(logits) > len(kept):  # the model knows no `logits_to_keep`
            logits = logits[kept]
        return -torch.log_softmax(logits.float(), -1)[rows, wanted].sum()

    def _mask(self, sees: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(sees, dtype=self._dtype).masked_fill(~sees, -math.inf)[None, None]

    def save(self, path: Path, steps: int) -> None:
        tensors = {"steps": torch.tensor(steps)}
        for index, weight in enumerate(self._weights):
            parts = {"weight": weight.detach(), **self._optimizer.state[weight]}
            tensors |= {f"{index}.{name}": part.contiguous() for name, part in parts.items()}
        with atomic(path) as temporary:
            save_file(tensors, temporary)

    def resume(self, path: Path) -> int:
        """Return the steps that are done."""
        if not path.exists():
            return 0
        tensors = load_file(path, str(self._device))
        steps = int(tensors.pop("steps"))
        for key, tensor in tensors.items():
            index, name = key.split(".")
            if name == "weight":
                self._weights[int(index)].data.copy_(tensor)
            else:
                self._optimizer.state[self._weights[int(index)]][name] = tensor.clone()
        return steps


def _launched(folder: Path) -> NoReturn:
    """It exits while the trainer is still held, here or by a traceback.

    Freeing a distributed model keeps the GIL and waits for gloo's threads, which may be waiting for the GIL.
    """
    logging.basicConfig(format="  training: %(message)s")
    logging.getLogger("selfshot").setLevel(logging.INFO)
    try:
        _held = _train(next(read_records(folder.with_name(JOB), "training", Job)), folder)
    except SelfshotError as failure:
        try:
            write_text(folder.with_name(FAULT), str(failure))
        except SelfshotError:  # the disk is full
            log.error("%s", failure)
        os._exit(1)
    except BaseException:
        log.exception("The training stopped:")
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    _launched(Path(sys.argv[1]))
