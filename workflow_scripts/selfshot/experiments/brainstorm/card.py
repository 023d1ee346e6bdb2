"""A ranker is one safetensors file. Its metadata, the card, holds all that is needed besides the weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open

from selfshot.errors import SelfshotError
from selfshot.experiments.brainstorm.settings import Prompting, RankerSettings
from selfshot.files import FORMAT_VERSION, atomic, require_version

_KEY = "selfshot-ranker"


@dataclass(frozen=True)
class Epoch:
    train_loss: float
    validation_loss: float
    validation_auc: float | None
    validation_pass: float  # pass@`ranker_k`


def chosen_epoch(curve: Sequence[Epoch]) -> int:
    """From 0. pass@k often ties on few problems, and then the loss decides."""
    return max(range(len(curve)), key=lambda i: (curve[i].validation_pass, -curve[i].validation_loss))


@dataclass(frozen=True)
class Encoder:
    config: dict[str, Any]  # transformers'
    tokenizer: str  # tokenizer.json
    cls_token: int
    max_tokens: int


@dataclass(frozen=True)
class Card:
    settings: RankerSettings
    prompting: Prompting
    model: str  # that wrote the thoughts
    revision: str | None
    encoder: Encoder | None = None
    curve: tuple[Epoch, ...] = ()
    untrained: str | None = None  # why there is no encoder, and no weights
    served: bool = False  # `model` is a server's name for it
    version: int = FORMAT_VERSION

    def write(self, path: Path, weights: dict[str, Any]) -> None:
        from safetensors.numpy import save_file  # numpy is slow to import

        with saving(path) as temporary:
            save_file(weights, temporary, {_KEY: msgspec.json.encode(self).decode()})

    @classmethod
    def read(cls, path: Path) -> "Card":
        try:
            with safe_open(path, "numpy") as file:
                fields = msgspec.json.decode((file.metadata() or {})[_KEY])
            require_version(fields["version"], path)
            return msgspec.convert(fields, cls)
        except (OSError, SafetensorError, KeyError, msgspec.DecodeError) as error:
            raise SelfshotError(
                f"{path} is missing, damaged or not a ranker: the `brainstorm` target writes one, "
                "as results/brainstorm/ranker.safetensors."
            ) from error

    @classmethod
    def read_trained(cls, path: Path) -> tuple["Card", Encoder]:
        card = cls.read(path)
        if card.encoder is None:
            raise SelfshotError(
                f"{path} holds no trained ranker, because {card.untrained}: "
                "run `brainstorm` with more problems or another model."
            )
        return card, card.encoder


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    with atomic(path) as temporary:
        try:
            yield temporary
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
