"""Choose a device and a dtype, and keep concurrent jobs off each other's GPUs."""

import importlib.metadata
import itertools
import logging
import multiprocessing
import os
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import BaseFileLock, FileLock, Timeout

from selfshot.errors import SelfshotError

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
LEAST_FREE_MB = 2048  # for CUDA's context and the engine's reserve
CONTEXT_MB = 768  # that a process takes of a card besides its tensors
EMPTY = 0.9  # the free share of a card that only the driver and a display use
# torch's builds, oldest first: the least driver of each, and the compute capabilities that it has code for.
BUILDS = {"cu126": (525, 5.0, 9.0), "cu129": (525, 7.5, 12.1), "cu130": (580, 7.5, 12.1)}

_held: list[tuple[int, BaseFileLock]] = []  # this process's cards, once it has any
_teams: list["_Team"] = []  # this process's, if it is one of several workers


class _Team:
    """Forked workers with one card. The first to need it takes the lease, so it must wait for the rest."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._card = multiprocessing.get_context("fork").Array("q", [-1, 0])  # its index, and free megabytes

    def claim(self, need_mb: float) -> int:
        with self._card.get_lock():
            if self._card[0] < 0:
                _held.extend(_lease(self.workers * need_mb))
                self._card[:] = [index := _held[0][0], _memory(_usable_cards())[index][0]]
            return int(self._card[0])

    @property
    def share_mb(self) -> int:
        return int(self._card[1]) // self.workers - CONTEXT_MB


def best_device() -> Literal["cpu", "cuda"]:
    """Planning calls this, so it asks the driver instead of importing torch."""
    cpu_build = importlib.metadata.version("torch").endswith("+cpu")
    return "cuda" if not cpu_build and visible_count() and _numbers("compute_cap") else "cpu"


def best_dtype(device: str) -> Literal["float32", "bfloat16", "float16"]:
    """bfloat16 where the hardware multiplies it: elsewhere it is slower than the alternative."""
    if device == "cuda":
        return "bfloat16" if min(_numbers("compute_cap"), default=8) >= 8 else "float16"
    cpu = Path("/proc/cpuinfo")
    return "bfloat16" if cpu.exists() and re.search("avx512_bf16|amx_bf16", cpu.read_text()) else "float32"


def visible_count() -> int:
    """The cards that CUDA will list. It reads CUDA_VISIBLE_DEVICES up to the first entry that names none."""
    cards = [row[0] for row in _query("uuid")]
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not cards:
        return len(cards)

    def exists(name: str) -> bool:
        if name.isdigit():
            return int(name) < len(cards)
        return name.startswith("MIG-") or (name.startswith("GPU-") and any(c.startswith(name) for c in cards))

    return len(set(itertools.takewhile(exists, map(str.strip, listed.split(",")))))


def _query(*fields: str) -> list[list[str]]:
    """A row for each card, visible or not. Unlike torch, nvidia-smi needs no context on a card to tell."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    done = subprocess.run(query, capture_output=True, text=True)
    rows = [] if done.returncode else [line.split(", ") for line in done.stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields)]


def _numbers(field: str) -> list[float]:
    return [float(found[0]) for (text,) in _query(field) if (found := re.match(r"\d+(\.\d+)?", text))]


def claim(device: str, tensors_mb: float = 0) -> str:
    """Return the torch device to use. A GPU stays this process's own until it ends, however it ends."""
    if device != "cuda":
        return device
    if _teams:
        return f"cuda:{_teams[0].claim(tensors_mb + LEAST_FREE_MB)}"
    if not _held:
        _held.extend(_lease(tensors_mb + LEAST_FREE_MB))
    return f"cuda:{_held[0][0]}"


def claim_for_children(count: int, tensors_mb: float) -> str:
    """Lease a card for each process that this one will start, and return their CUDA_VISIBLE_DEVICES."""
    _held.extend(leased := _lease(tensors_mb + LEAST_FREE_MB, count))
    return ",".join(visible_name(index) for index, _ in leased)


def visible_name(index: int) -> str:
    """What CUDA_VISIBLE_DEVICES calls the card that has this index in torch."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[index].strip() if listed else str(index)


@contextmanager
def shared_by(workers: int) -> Iterator[None]:
    """The processes that are forked within it claim one card between them."""
    _teams.append(_Team(workers))
    try:
        yield
    finally:
        _teams.clear()


def share_mb() -> int | None:
    """A worker's part of what was free when its card was leased. None if the card is this process's alone."""
    return _teams[0].share_mb if _teams and _teams[0].workers > 1 else None


def smallest_mb() -> float | None:
    return min(_numbers("memory.total"), default=None)


def can_share() -> bool:
    """An exclusive card takes one process, and nvidia-smi cannot tell what is free on a MIG slice.

    Nor does CUDA outlast a fork.
    """
    cards = _query("compute_mode", "mig.mode.current", "memory.free")
    usual = [mode == "Default" and mig != "Enabled" and free.isdigit() for mode, mig, free in cards]
    return bool(usual) and all(usual) and not _held


def _lease(need_mb: float, count: int = 1) -> list[tuple[int, BaseFileLock]]:
    """Take the emptiest cards with room, if half free. Share a fuller one only if no job will free any.

    It takes all or none, since two jobs that each held some would wait for each other.
    """
    cards = _usable_cards()
    if count > len(cards):
        raise SelfshotError(f"The job needs {count} GPUs, and torch can use {len(cards)}: lower `tune_gpus`.")
    folder = Path(tempfile.gettempdir(), f"selfshot-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # CUDA numbers the cards from 0 in every job, so locks go by UUID.
    locks = {index: FileLock(folder / f"{card}.lock", thread_local=False) for index, card in cards.items()}
    said, may_share = False, False
    memory: dict[int, tuple[int, int]] = {}
    while True:
        before, memory, leased = memory, _memory(cards), False
        taken: list[tuple[int, BaseFileLock]] = []
        for index in sorted(cards, key=lambda index: -memory[index][0]):
            try:
                locks[index].acquire(blocking=False)
            except Timeout:
                leased = True
                continue
            free, total = memory[index]
            # The need is an estimate, so the largest card may try when it is empty.
            has_room = free >= min(need_mb, EMPTY * max(size for _, size in memory.values())) or not total
            # A job's workers end one by one, and what is free decides the next job's batches.
            is_emptying = index in before and free > before[index][0]
            if has_room and not is_emptying and (free >= total / 2 or (may_share and not leased)):
                taken.append((index, locks[index]))
                if len(taken) == count:
                    return taken
            else:
                leased |= is_emptying
                locks[index].release()
        for _, lock in taken:
            lock.release()
        may_share = not leased  # not at once: a job's memory is freed a moment after its lock
        if not said:
            log.info("Other jobs hold or have filled all %d GPUs; waiting for one.", len(cards))
            said = True
        time.sleep(POLL_SECONDS)


def _memory(cards: dict[int, str]) -> dict[int, tuple[int, int]]:
    """Each card's free and total megabytes. One that does not say, as a MIG slice, counts as free."""
    known = {
        card.removeprefix("GPU-"): (int(free), int(total))
        for card, free, total in _query("uuid", "memory.free", "memory.total")
        if free.isdigit() and total.isdigit()
    }
    return {index: known.get(card, (0, 0)) for index, card in cards.items()}


def _usable_cards() -> dict[int, str]:
    """By torch's index, the UUID of each card that the scheduler allows and torch has code for."""
    import torch

    if not (torch.version.cuda or torch.version.hip):
        raise _wrong_torch(f"torch {torch.__version__} was built without CUDA")
    no_card = SelfshotError("torch sees no GPU here: check CUDA_VISIBLE_DEVICES, or set `device` to cpu.")
    try:
        with warnings.catch_warnings(action="ignore"):  # a dozen lines for each card without code
            torch.cuda.init()
    except RuntimeError as error:
        if "too old" in str(error):
            old = f"The NVIDIA driver is too old for torch's CUDA {torch.version.cuda}"
            raise _wrong_torch(old) from error
        if re.search("No CUDA GPUs|no NVIDIA driver", str(error)):
            raise no_card from error
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SelfshotError(f"CUDA does not start ({cause}): mend it, or set `device` to cpu.") from error
    found = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    if not found:
        raise no_card
    built = [] if torch.version.hip else torch.cuda.get_arch_list()
    if usable := {i: str(card.uuid) for i, card in enumerate(found) if not built or _has_code(card, built)}:
        return usable
    capability = found[0].major + found[0].minor / 10
    raise _wrong_torch(
        f"torch {torch.__version__} has no code for the {found[0].name} (compute capability {capability})",
        capability,
    )


def _has_code(card: Any, built: list[str]) -> bool:
    """Machine code (sm) runs on later cards of its generation, and PTX (compute) on all later ones."""
    codes = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built))
    return any(
        (int(major), int(minor)) <= (card.major, card.minor) and (kind != "sm" or int(major) == card.major)
        for kind, major, minor in codes
    )


def _wrong_torch(fault: str, capability: float | None = None) -> SelfshotError:
    driver = min(_numbers("driver_version"), default=None)
    capability = capability or min(_numbers("compute_cap"), default=8.0)
    suited = {name: least for name, (least, low, high) in BUILDS.items() if low <= capability <= high}
    release = importlib.metadata.version("torch").partition("+")[0]
    if build := next((name for name, least in suited.items() if driver is None or driver >= least), None):
        index = f"https://download.pytorch.org/whl/{build}"
        remedy = f"run `pip install torch=={release}+{build} --index-url {index}`"
    elif suited:
        remedy = f"update the driver to {BUILDS['cu130'][0]} or later"
    else:
        remedy = "find a build for this card at https://pytorch.org/get-started"
    return SelfshotError(f"{fault}: {remedy}, or set `device` to cpu.")
