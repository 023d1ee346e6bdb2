"""The settings of fine-tuning, and the memory that they need."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from selfshot.errors import SelfshotError
from selfshot.host import usable_memory_mb
from selfshot.models.local.devices import visible_count
from selfshot.models.local.memory import weights_mb
from selfshot.models.settings import ModelSettings
from selfshot.settings import Settings, setting

RUNTIME_MB = 1000  # Python and the libraries
LORA_COPIES = 2.5  # of the weights, with a pass's activations
FULL_COPIES = 6  # in float32: weights, gradients, Adam's two moments, and activations
RATES = {"lora": 5e-4, "full": 2e-5}


@dataclass(frozen=True)
class Tuning(Settings):
    tuning: Literal["lora", "full"] = setting(
        "lora", "Train a LoRA adapter on all linear layers, or all weights."
    )
    lora_rank: int = setting(16, "The adapter's rank. Its alpha is twice that.", minimum=1)
    lora_scale: float = setting(
        0.5,
        "The trained adapter is multiplied by this. Below 1, the model stays nearer to the untrained one.",
        exclusiveMinimum=0,
        maximum=1,
    )
    tune_epochs: int = setting(2, "Passes over the training set.", minimum=1)
    tune_rate: float | None = setting(
        None,
        "AdamW's learning rate, which decays linearly. With null, 5e-4 for LoRA and 2e-5 for all weights.",
        exclusiveMinimum=0,
    )
    tune_batch: int = setting(3, "Problems in one step, each with all its programs.", minimum=1)
    tune_gpus: int = setting(
        1, "GPUs that a training job takes, on one host. They share each step's problems.", minimum=1
    )
    accelerate_config: str | None = setting(
        None, "A file for `accelerate launch`, which then starts the training, as for several hosts."
    )

    @property
    def rate(self) -> float:
        return self.tune_rate or RATES[self.tuning]

    def memory_mb(self, model: ModelSettings) -> int | None:
        """About what one process needs on its device, or None if the model does not say."""
        if (weights := weights_mb(model)) is None:
            return None
        widened = 1 if model.dtype in ("float32", "int8") else 2
        return round(RUNTIME_MB + weights * (LORA_COPIES if self.tuning == "lora" else FULL_COPIES * widened))

    def require_means(self, model: ModelSettings) -> None:
        """Short of memory, the kernel would kill the job without a word. A GPU says so itself."""
        if (path := self.accelerate_config) and not Path(path).expanduser().is_file():
            raise SelfshotError(f"`accelerate_config` is {path}, which is no file: correct it, or remove it.")
        if model.device == "cuda" and not path and self.tune_gpus > (cards := visible_count()) > 0:
            raise SelfshotError(f"`tune_gpus` is {self.tune_gpus}, and this machine has {cards}: lower it.")
        if model.device == "cpu" and (need := self.memory_mb(model) or 0) > (total := usable_memory_mb()):
            raise self.too_large(f"about {need:,} MB, and this machine has {total:,}")

    def too_large(self, amounts: str) -> SelfshotError:
        lighter = "set `tuning=lora`" if self.tuning == "full" else "choose a smaller `model`"
        return SelfshotError(f"Training needs {amounts}: {lighter}, or train where there is more memory.")
