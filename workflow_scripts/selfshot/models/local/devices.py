"""Choose a device and a dtype, and keep concurrent jobs off each other's GPUs."""

import functools
import importlib.metadata
import logging
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock, Timeout

from selfshot.errors import SelfshotError

log = logging.getLogger(__name__)


def best_device() -> Literal["cpu", "cuda"]:
    """Planning calls this, so it asks the driver instead of importing torch."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    cpu_build = importlib.metadata.version("torch").endswith("+cpu")
    return "cuda" if not hidden and not cpu_build and _compute_capabilities() else "cpu"


def best_dtype(device: str) -> Literal["float32", "bfloat16", "float16"]:
    """bfloat16 where the hardware multiplies it: elsewhere it is slower than the alternative."""
    if device == "cuda":
        return "bfloat16" if min(_compute_capabilities(), default=8) >= 8 else "float16"
    cpu = Path("/proc/cpuinfo")
    return "bfloat16" if cpu.exists() and re.search("avx512_bf16|amx_bf16", cpu.read_text()) else "float32"


def _compute_capabilities() -> list[float]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True).stdout
    return [float(number) for number in re.findall(r"^\d+\.\d+$", listing, re.MULTILINE)]


def claim(device: str) -> str:
    """Return the torch device to use. A GPU stays this process's own until it ends, however it ends."""
    return f"cuda:{_lease()[0]}" if device == "cuda" else device


@functools.cache
def _lease() -> tuple[int, BaseFileLock]:
    import torch

    # CUDA lists only what CUDA_VISIBLE_DEVICES and the scheduler allow. It numbers them from 0 in every
    # job, so locks go by UUID.
    cards = [torch.cuda.get_device_properties(i).uuid for i in range(torch.cuda.device_count())]
    if not cards:
        raise SelfshotError("torch sees no GPU here: check CUDA_VISIBLE_DEVICES, or set `device` to cpu.")
    folder = Path(tempfile.gettempdir(), f"selfshot-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    locks = [FileLock(folder / f"{card}.lock", thread_local=False) for card in cards]
    waiting = False
    while True:
        for index, lock in enumerate(locks):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            return index, lock
        if not waiting:
            log.info("Other jobs hold all %d GPUs; waiting for one.", len(cards))
            waiting = True
        time.sleep(0.2)
