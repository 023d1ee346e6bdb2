"""The local engine: many queries per forward pass, over one cache of keys and values."""

import ctypes
import logging
import math
import platform
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from selfshot.errors import SelfshotError
from selfshot.models.local import attention, devices, layers
from selfshot.models.local.choice import choose
from selfshot.models.local.loading import load_weights
from selfshot.models.local.memory import MB, Footprint
from selfshot.models.local.queries import Answer, Query
from selfshot.models.local.slots import Placed, Slots
from selfshot.models.settings import ModelSettings

log = logging.getLogger(__name__)

ROWS_PER_NODE = 3  # a pass may hold this many times `batch_size` rows, with prompts and rebuilt ancestors


class Engine:
    def __init__(self, settings: ModelSettings) -> None:
        torch.set_num_threads(settings.threads)
        keep_freed_memory()
        self.device = torch.device(devices.claim(settings.device))
        self.batch_size = settings.batch_size
        self.rows = 0  # tokens sent through the model, for any reason
        self.replayed = 0  # nodes sent only to rebuild their keys and values
        self._name = settings.model
        try:
            self._model: Any = load_weights(settings, attention.NAME).to(self.device)
        except torch.OutOfMemoryError as error:
            raise self._too_large() from error
        # The compiled kernels have one thread; with more, torch's own take over.
        self._compiled = self.device.type == "cpu" and settings.threads == 1 and settings.dtype != "float16"
        self._run = self._stock
        if self._compiled:
            from selfshot.models.local.llama import FusedLlama

            if FusedLlama.fits(self._model):
                self._run = FusedLlama(self._model, self.batch_size).run
        layers.prepare(self._model, self.batch_size)
        self.capacity = self._capacity(settings)
        self._slots = Slots(self.capacity)
        self._cache = attention.Cache(self._slots.capacity)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        while True:
            try:
                return self._answer(queries[: self.batch_size])
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise self._too_large() from error
            self.batch_size //= 2
            log.warning("Out of memory: going on with a batch size of %d.", self.batch_size)
            self._slots = Slots(self._slots.capacity)  # the failed pass left its slots half written

    @torch.inference_mode()
    def _answer(self, queries: Sequence[Query]) -> list[Answer]:
        rows, count = self._slots.plan([query.prefix for query in queries])
        if not count:
            raise SelfshotError(
                f"A sequence of {queries[0].prefix.length} tokens does not fit in a cache of "
                f"{self._slots.capacity}: raise `kv_memory_mb` or lower `max_tokens`."
            )
        queries = queries[:count]
        tips = {query.prefix.key for query in queries}
        size = math.ceil(len(rows) / math.ceil(len(rows) / (ROWS_PER_NODE * self.batch_size)))
        parts = [self._forward(rows[start : start + size], tips) for start in range(0, len(rows), size)]
        logits = parts[0] if len(parts) == 1 else torch.cat(parts)
        place = {key: i for i, key in enumerate(row.prefix.key for row in rows if row.prefix.key in tips)}
        if (order := [place[query.prefix.key] for query in queries]) != list(range(len(logits))):
            logits = logits[order]
        try:
            answers = choose(logits, queries)
        except OverflowError as error:
            raise SelfshotError(
                f"The logits of {self._name} overflow: set `dtype` to bfloat16 or float32."
            ) from error
        self.rows += len(rows)
        self.replayed += sum(row.prefix.is_node and row.prefix.key not in tips for row in rows)
        return answers

    def _forward(self, rows: Sequence[Placed], tips: set[bytes]) -> Tensor:
        """Run the rows as one flat sequence, and return the tips' logits: [tips, vocabulary]."""
        wanted = [index for index, row in enumerate(rows) if row.prefix.key in tips]
        logits = self._run(
            torch.tensor([[row.prefix.token for row in rows]], device=self.device),
            torch.tensor([[row.prefix.length - 1 for row in rows]], device=self.device),
            torch.tensor(wanted or [0], device=self.device),
            attention.TreePass(self._cache, rows, self.device, compiled=self._compiled),
        )
        return logits[0, : len(wanted)].float()

    def _stock(self, tokens: Tensor, positions: Tensor, wanted: Tensor, tree: attention.TreePass) -> Tensor:
        options = {"position_ids": positions, "logits_to_keep": wanted, "use_cache": False, "tree": tree}
        logits: Tensor = self._model(tokens, **options).logits
        return logits

    def _capacity(self, settings: ModelSettings) -> int:
        footprint = Footprint.of(self._model.config.get_text_config(), self._model.dtype.itemsize)
        if settings.kv_memory_mb is not None:
            return settings.kv_memory_mb * MB // footprint.token_bytes
        if self.device.type == "cpu":
            return footprint.tokens_on_cpu()
        free, _ = torch.cuda.mem_get_info(self.device)
        return footprint.tokens_on_gpu(free, ROWS_PER_NODE * self.batch_size)

    def _too_large(self) -> SelfshotError:
        return SelfshotError(
            f"{self._name} does not fit on {self.device}: use a 16-bit `dtype`, a lower `kv_memory_mb` "
            "or a larger device."
        )


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel at once, so every pass would fault the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * MB)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
