"""What a run was given to compute with, and how many jobs that is worth."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from selfshot.host import usable_cores, usable_memory_mb, visible_cores
from selfshot.models.backend import Backend
from selfshot.models.local import devices
from selfshot.models.local.memory import CPU_BUDGET, MB, engine_mb, weights_mb
from selfshot.models.settings import ModelSettings

MOST_SHARDS = 1024
CLUSTER_PROBLEMS = 8  # for each job, to be worth its wait in the queue
RUNTIME_MB = 700  # Python, torch and a pass's activations
WEIGHT_COPIES = 1.5  # while they are converted and packed
# A card spends as long on a row of a model with this many megabytes of 16-bit weights as one core does.
FED_BY_ONE_MB = 12_000
MOST_WORKERS = 4
UNSEEN_CARD_MB = 16_384  # taken for a cluster's cards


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

    def workers(self, model: ModelSettings, jobs: int, worker_mb: int) -> int:
        """How many processes of each of `jobs` jobs it takes to keep a card busy, as far as they fit."""
        if not ((weights := weights_mb(model)) and (tensors := engine_mb(model))):
            return 1
        card = (None if self.cluster_jobs else devices.smallest_mb()) or UNSEEN_CARD_MB
        # A card may be leased when it is half free.
        limits = [MOST_WORKERS, FED_BY_ONE_MB // weights, card / 2 // (tensors + devices.LEAST_FREE_MB)]
        if not self.cluster_jobs:
            limits += [self._cores() // (jobs * model.threads), self._memory_mb() // (jobs * worker_mb)]
        return max(1, int(min(limits)))

    def judges(self, jobs: int, program_mb: int) -> int:
        """How many programs each of `jobs` jobs may run at once."""
        if self.cluster_jobs:  # a larger job would only wait longer
            return 1
        return max(1, min(self._cores(), self._memory_mb() // program_mb) // jobs)

    def _cores(self) -> int:
        """`--cores all` knows nothing of a container's quota. Any other number is meant."""
        return self.cores if self.cores and self.cores != visible_cores() else usable_cores()

    def _memory_mb(self) -> int:
        total = usable_memory_mb()
        return min(total, self.memory_mb or total)


def model_memory_mb(model: ModelSettings) -> int | None:
    """About the most that a model job takes of the host's memory, or None if the model does not say."""
    if (weights := weights_mb(model)) is None:
        return None
    if model.device == "cuda":
        return round(RUNTIME_MB + weights)
    return round(RUNTIME_MB + WEIGHT_COPIES * weights + (model.kv_memory_mb or CPU_BUDGET / MB))
