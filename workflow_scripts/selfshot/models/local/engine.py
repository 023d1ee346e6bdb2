"""The local engine: many queries per forward pass, over one cache of keys and values."""

import ctypes
import functools
import logging
import math
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from selfshot.errors import SelfshotError
from selfshot.models.local import attention, devices, transfers
from selfshot.models.local.choice import choose
from selfshot.models.local.layers import Packer
from selfshot.models.local.memory import LEAST_BATCH, MB, ROWS_PER_NODE, Footprint, engine_mb
from selfshot.models.local.padded import Forward, PaddedForward
from selfshot.models.local.queries import Answer, Packed, Query, Started, unpack
from selfshot.models.local.slots import Placed, Slots
from selfshot.models.settings import ModelSettings

log = logging.getLogger(__name__)

PLAIN = "SELFSHOT_PLAIN_ATTENTION"  # set in the environment, it turns off the GPU's kernel and graphs


class Engine:
    def __init__(self, settings: ModelSettings) -> None:
        torch.set_num_threads(settings.threads)
        self.device = torch.device(devices.claim(settings.device, engine_mb(settings) or 0))
        on_cpu = self.device.type == "cpu"
        if on_cpu:
            keep_freed_memory()
        else:
            torch.cuda.set_device(self.device)  # Triton and graphs use the current device, not the tensors'
        self.batch_size = settings.batch_size or LEAST_BATCH
        self.rows = 0  # tokens sent through the model, for any reason
        self.replayed = 0  # nodes sent only to rebuild their keys and values
        self._name = settings.model
        self._dtype = getattr(torch, "float32" if settings.dtype == "int8" else settings.dtype)
        self._compiled = on_cpu and settings.dtype != "float16"
        self._config, self._run = self._load(settings)
        self._footprint = Footprint.of(self._config, self._dtype.itemsize)
        # Triton makes no use of older cards' tensor cores.
        pads = not on_cpu and not os.environ.get(PLAIN) and torch.cuda.get_device_capability() >= (8, 0)
        if pads and not settings.batch_size:  # masked attention takes time as the square of the rows
            processors = torch.cuda.get_device_properties(self.device).multi_processor_count
            self.batch_size = self._footprint.batch_on_gpu(self._free_bytes(), processors)
        self.capacity = self._capacity(settings)
        self._slots = Slots(self.capacity)
        self._cache = attention.Cache(self.capacity)
        self.forward: Forward = self._unpadded
        self.overlaps = False  # masked attention waits for the card
        if pads:
            self.pad()

    def pad(self) -> PaddedForward:
        """Run passes as a GPU does. Call it before the first."""
        self._cache, self.overlaps = attention.Cache(self.capacity + 1), True
        self.forward = padded = PaddedForward(
            self._run,
            self._unpadded,
            self._cache,
            most_rows=ROWS_PER_NODE * self.batch_size,
            most_tips=self.batch_size,
            longest=min(self.capacity, self._config.max_position_embeddings),
            dtype=self._dtype,
        )
        return padded

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        return list(map(unpack, self.start(queries).read()))

    def start(self, queries: Sequence[Query], *, beside: bool = False) -> Started:
        if self.device.type != "cpu":
            torch.cuda.set_device(self.device)  # each thread has its own
        while True:
            try:
                with self._forgetting_on_failure():
                    return self._start(queries[: self.batch_size], beside=beside)
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise self._too_large() from error
            self.batch_size //= 2
            log.warning("Out of memory: going on with a batch size of %d.", self.batch_size)

    @contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._slots = Slots(self.capacity)  # the failed pass left its slots half written
            raise

    @torch.inference_mode()
    def _start(self, queries: Sequence[Query], *, beside: bool) -> Started:
        rows, count = self._slots.plan([query.prefix for query in queries], beside=beside)
        if not count and queries[0].prefix.length <= self.capacity:
            return Started(0, list)
        if not count:
            raise SelfshotError(
                f"A sequence of {queries[0].prefix.length} tokens does not fit in a cache of "
                f"{self._slots.capacity}: {_fewer_workers()}raise `kv_memory_mb` or lower `max_tokens`."
            )
        keys = [query.prefix.key for query in queries[:count]]
        tips = set(keys)
        size = math.ceil(len(rows) / math.ceil(len(rows) / (ROWS_PER_NODE * self.batch_size)))
        parts = [self._forward(rows[start : start + size], tips) for start in range(0, len(rows), size)]
        logits = parts[0] if len(parts) == 1 else torch.cat(parts)
        if (computed := [row.prefix.key for row in rows if row.prefix.key in tips]) != keys:
            place = {key: index for index, key in enumerate(computed)}
            logits = logits.index_select(0, transfers.send([place[key] for key in keys], self.device))
        read = functools.partial(self._read, choose(logits, queries[:count], compiled=self._compiled))
        self.rows += len(rows)
        self.replayed += sum(row.prefix.key not in tips and row.prefix.is_node for row in rows)
        return Started(count, read)

    def _read(self, chosen: Callable[[], list[Packed]]) -> list[Packed]:
        try:
            with self._forgetting_on_failure():
                return chosen()
        except OverflowError as error:
            raise SelfshotError(
                f"The logits of {self._name} overflow: set `dtype` to bfloat16 or float32."
            ) from error

    def _forward(self, rows: Sequence[Placed], tips: set[bytes]) -> Tensor:
        """Run the rows as one flat sequence, and return the tips' logits: [tips, vocabulary]."""
        wanted = [index for index, row in enumerate(rows) if row.prefix.key in tips]
        return self.forward(rows, wanted or [len(rows) - 1])[: len(wanted)]

    def _unpadded(self, rows: Sequence[Placed], wanted: list[int]) -> Tensor:
        logits = self._run(
            torch.tensor([[row.prefix.token for row in rows]], device=self.device),
            torch.tensor([[row.prefix.length - 1 for row in rows]], device=self.device),
            torch.tensor(wanted, device=self.device),
            attention.TreePass(self._cache, rows, self.device, compiled=self._compiled),
        )
        return logits[0].float()

    def _load(self, settings: ModelSettings) -> tuple[Any, Callable[..., Tensor]]:
        """The model's configuration, and its forward pass."""
        packer = Packer(self._dtype, self.batch_size, quantised=settings.dtype == "int8")
        if self._compiled and packer.gains_on(self.device):
            from selfshot.models.local.llama import FusedLlama

            if fused := FusedLlama.load(settings, packer):
                return fused.shape, fused.run
        from selfshot.models.local.loading import load_weights

        try:
            model = load_weights(settings, attention.register(), self.device)
        except torch.OutOfMemoryError as error:
            raise self._too_large() from error
        packer.prepare(model)
        return model.config.get_text_config(), functools.partial(attention.run_stock, model)

    def _capacity(self, settings: ModelSettings) -> int:
        if settings.kv_memory_mb is not None:
            return settings.kv_memory_mb * MB // self._footprint.token_bytes
        if self.device.type == "cpu":
            return self._footprint.tokens_on_cpu()
        return self._footprint.tokens_on_gpu(self._free_bytes(), self.batch_size)

    def _free_bytes(self) -> int:
        """Beside the weights. On a shared card, what is free just now depends on which worker came first."""
        torch.cuda.empty_cache()  # what loading left over
        if (share := devices.share_mb()) is not None:
            return share * MB - torch.cuda.memory_reserved(self.device)
        return torch.cuda.mem_get_info(self.device)[0]

    def _too_large(self) -> SelfshotError:
        return SelfshotError(
            f"{self._name} does not fit on {self.device}: {_fewer_workers()}use a 16-bit `dtype`, "
            "a lower `kv_memory_mb` or a larger device."
        )


def _fewer_workers() -> str:
    return "" if devices.share_mb() is None else "lower `gpu_workers`, "


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel at once, so every pass would fault the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * MB)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
