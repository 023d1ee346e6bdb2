"""Fetch a model's files from the hub."""

import time
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

QUIET_SECONDS = 2.0


class _LateBar(tqdm):
    """The hub draws its bars even when every file is cached. These appear only once there is a wait."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._due = time.monotonic() + QUIET_SECONDS
        super().__init__(*arguments, **options | {"delay": QUIET_SECONDS})  # type: ignore[no-untyped-call]

    def display(self, *arguments: Any, **options: Any) -> bool:
        return time.monotonic() >= self._due and bool(super().display(*arguments, **options))


def download(model: str, revision: str | None, patterns: list[str]) -> Path:
    wanted: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": "*/*"}
    return Path(snapshot_download(model, revision=revision, tqdm_class=_LateBar, **wanted))
