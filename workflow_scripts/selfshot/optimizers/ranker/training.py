"""Train the ranker. A step's randomness depends on its number alone, so a resumed run ends the same."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import cross_entropy

from selfshot.errors import SelfshotError
from selfshot.files import FORMAT_VERSION, digest
from selfshot.models.local.loads import timed_load
from selfshot.optimizers.ranker.thoughts import Brainstorm, auc, kept_pass_at_k
from selfshot.solvers.thoughts.card import Epoch, RankerSettings, chosen_epoch, saving
from selfshot.solvers.thoughts.ranker import Pair, Ranker, passes

log = logging.getLogger(__name__)

SAVE_SECONDS = 300.0
_KEY = f"progress-v{FORMAT_VERSION}"


@dataclass
class _Progress:
    step: int = 0
    loss: float = 0.0  # summed over this epoch's thoughts
    curve: list[Epoch] = field(default_factory=list)


def train(
    settings: RankerSettings,
    training: Sequence[Brainstorm],
    validation: Sequence[Brainstorm],
    checkpoint: Path,
    device: str = "cpu",
) -> tuple[Ranker, tuple[Epoch, ...]]:
    """Return the best epoch's ranker, and the learning curve. `checkpoint` holds the work so far."""
    trainer = _Trainer(settings, training, validation, device)
    if checkpoint.exists():
        trainer.resume(checkpoint)
    saved = time.monotonic()
    while len(trainer.progress.curve) < settings.ranker_epochs:
        if trainer.step() or time.monotonic() - saved > SAVE_SECONDS:
            trainer.save(checkpoint)
            saved = time.monotonic()
    trainer.ranker.load_state_dict(trainer.best)
    return trainer.ranker, tuple(trainer.progress.curve)


def class_weights(labels: Tensor) -> Tensor:
    """Give each class half of the loss, however rare it is."""
    return len(labels) / (2 * labels.bincount(minlength=2))


class _Trainer:
    def __init__(
        self,
        settings: RankerSettings,
        training: Sequence[Brainstorm],
        validation: Sequence[Brainstorm],
        device: str,
    ) -> None:
        self.settings, self.validation = settings, validation
        self._seed("head")
        encoder = settings.ranker, settings.ranker_revision, settings.ranker_max_tokens
        with timed_load():
            self.ranker = Ranker.pretrained(*encoder).to(device)
        self.optimizer = torch.optim.AdamW(
            self.ranker.parameters(), settings.ranker_learning_rate, fused=True
        )
        self.pairs, self.labels = self._encode(training)
        self.validation_pairs, self.validation_labels = self._encode(validation)
        self.weights = class_weights(self.labels)
        self.progress = _Progress()
        self.best: dict[str, Tensor] = {}

    def step(self) -> bool:
        """Take one optimiser step, and say whether it ended an epoch."""
        size, progress = self.settings.ranker_batch_size, self.progress
        steps = math.ceil(len(self.pairs) / size)
        epoch, place = divmod(progress.step, steps)
        self._seed("order", epoch)
        batch = torch.randperm(len(self.pairs))[place * size : (place + 1) * size]
        pairs = [self.pairs[i] for i in batch]
        self._seed("dropout", progress.step)
        self.ranker.train()
        for some in passes(pairs):
            logits = self.ranker([pairs[i] for i in some]).cpu()
            loss = cross_entropy(logits, self.labels[batch[some]], self.weights, reduction="sum")
            (loss / size).backward()
            progress.loss += loss.item()
        if not math.isfinite(progress.loss):
            raise SelfshotError("The ranker's training diverged: lower `ranker_learning_rate`.")
        torch.nn.utils.clip_grad_norm_(self.ranker.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        progress.step += 1
        if ended := place + 1 == steps:
            self._end_epoch()
        return ended

    def _end_epoch(self) -> None:
        progress, labels = self.progress, self.validation_labels
        logits = self.ranker.logits(self.validation_pairs)
        flat = (logits[:, 1] - logits[:, 0]).tolist()
        rest = iter(flat)
        scores = [list(islice(rest, len(b.thoughts))) for b in self.validation]
        epoch = Epoch(
            progress.loss / len(self.pairs),
            cross_entropy(logits, labels, self.weights).item(),
            auc(flat, labels.bool().tolist()),
            kept_pass_at_k(self.validation, scores, self.settings.thoughts_kept, self.settings.ranker_k),
        )
        progress.curve.append(epoch)
        progress.loss = 0.0
        if chosen_epoch(progress.curve) == len(progress.curve) - 1:
            self.best = {name: t.to("cpu", copy=True) for name, t in self.ranker.state_dict().items()}
        programs = self.settings.thoughts_kept * self.validation[0].labels[0].programs
        facts = (
            len(progress.curve),
            epoch.train_loss,
            min(self.settings.ranker_k, programs),
            epoch.validation_pass,
        )
        log.info("epoch %d: loss %.3f, validation pass@%d %.3f", *facts)

    def save(self, path: Path) -> None:
        groups = {"now": self.ranker.state_dict(), "best": self.best} | self.optimizer.state_dict()["state"]
        tensors = {f"{g}/{name}": t.contiguous() for g, own in groups.items() for name, t in own.items()}
        with saving(path) as temporary:
            save_file(tensors, temporary, {_KEY: msgspec.json.encode(self.progress).decode()})

    def resume(self, path: Path) -> None:
        groups: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                progress = msgspec.json.decode(file.metadata()[_KEY], type=_Progress)
                for key in file.keys():  # noqa: SIM118 (it is not a dictionary)
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except (SafetensorError, KeyError, msgspec.DecodeError):
            log.warning("%s is damaged, so training starts again.", path)
            return
        self.ranker.load_state_dict(groups.pop("now"))
        self.best, self.progress = groups.pop("best", {}), progress
        moments = {int(parameter): own for parameter, own in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        log.info("resuming after step %d", progress.step)

    def _encode(self, brainstorms: Sequence[Brainstorm]) -> tuple[list[Pair], Tensor]:
        pairs = [self.ranker.encode(*pair) for b in brainstorms for pair in b.pairs]
        return pairs, torch.tensor([int(label.positive) for b in brainstorms for label in b.labels])

    def _seed(self, *parts: object) -> None:
        torch.manual_seed(int(digest(self.settings.seed, parts), 16) % 2**63)
