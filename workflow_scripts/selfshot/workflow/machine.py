"""What a run was given to compute with, and how many jobs that is worth."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfshot.models.backend import Backend
from selfshot.models.local import devices
from selfshot.models.local.memory import CPU_BUDGET, MB
from selfshot.models.settings import ModelSettings

MOST_SHARDS = 1024
CLUSTER_PROBLEMS = 8  # for each job, to be worth its wait in the queue
RUNTIME_MB = 700  # Python, torch and a pass's activations
WEIGHT_COPIES = 1.5  # while they are converted and packed
GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Allowance:
    """As the command line has it. None stands for whatever the machine has."""

    cores: int | None = None
    memory_mb: int | None = None
    gpus: int | None = None
    cluster_jobs: int | None = None  # at once, where an executor sends them to other machines

    def shards(self, backend: Backend, job_memory_mb: int, problems: Callable[[int], int]) -> int:
        """How many model jobs can work at once. `problems` counts those of the run, up to a limit.

        It goes by totals, never by what is free just now, so that the same command plans the same jobs.
        """
        model = backend.settings
        if backend.capabilities.remote:  # one job has `concurrency` requests in flight
            return 1
        limits = [MOST_SHARDS]
        if model.device == "cuda" and self.gpus:
            limits.append(self.gpus)
        if self.cluster_jobs:
            most = min(self.cluster_jobs, *limits)
            return math.ceil(problems(most * CLUSTER_PROBLEMS) / CLUSTER_PROBLEMS)
        limits.append(self._cores() // model.threads)
        if model.device == "cuda":
            limits.append(devices.visible_count() or self.gpus or 1)
        if self.memory_mb:
            limits.append(self.memory_mb // job_memory_mb)  # Snakemake would start no more
        if min(limits) > 1:
            limits.append(self._memory_mb() // (model_memory_mb(model) or job_memory_mb))
        return problems(min(limits)) if min(limits) > 1 else 1

    def judges(self, jobs: int, program_mb: int) -> int:
        """How many programs each of `jobs` jobs may run at once."""
        if self.cluster_jobs:  # a larger job would only wait longer
            return 1
        return max(1, min(self._cores(), self._memory_mb() // program_mb) // jobs)

    def _cores(self) -> int:
        """`--cores all` knows nothing of a container's quota. Any other number is meant."""
        every = len(os.sched_getaffinity(0))
        return self.cores if self.cores and self.cores != every else min([every, *_quotas()])

    def _memory_mb(self) -> int:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limits = (_numbers(folder, "memory.max", "memory.limit_in_bytes") for folder in _groups("memory"))
        total = min([physical, *(number for found in limits for number in found)]) // MB
        return min(total, self.memory_mb or total)


def model_memory_mb(model: ModelSettings) -> int | None:
    """About the most that a model job takes of the host's memory, or None if the model does not say."""
    try:
        config = json.loads(_config_file(model).read_bytes())
        weights = _parameters(config.get("text_config", config)) * (4 if model.dtype in ("float32", "int8") else 2) / MB
    except (OSError, ValueError, TypeError):
        return None
    if model.device == "cuda":
        return round(RUNTIME_MB + weights)
    return round(RUNTIME_MB + WEIGHT_COPIES * weights + (model.kv_memory_mb or CPU_BUDGET / MB))


def _config_file(model: ModelSettings) -> Path:
    if Path(model.model).is_dir():
        return Path(model.model, "config.json")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # slow to import

    cached = try_to_load_from_cache(model.model, "config.json", revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(hf_hub_download(model.model, "config.json", revision=model.revision))


def _parameters(config: dict[str, Any]) -> int:
    """From the configuration, since the weights may not have been downloaded yet."""

    def size(*names: str) -> Any:
        return next(filter(None, map(config.get, names)), None)

    width, layers = size("hidden_size", "n_embd", "d_model"), size("num_hidden_layers", "n_layer", "n_layers")
    gated = size("moe_intermediate_size", "intermediate_size")
    experts = size("num_local_experts", "num_experts", "n_routed_experts") or 1
    layer = width * (4 * width + (3 * gated * experts if gated else 8 * width))
    return int(layers * layer + 2 * width * size("vocab_size"))


def _quotas() -> Iterator[int]:
    for folder in _groups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                yield math.ceil(quota / period)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in either version of cgroups."""
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (GROUPS / controllers / group for group in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """No limit is written as `max` or -1, which are left out."""
    words: list[str] = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
