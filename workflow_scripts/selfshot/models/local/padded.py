"""The forward pass on a GPU: a few sizes, inputs at fixed addresses, and a CUDA graph for each size."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfshot.models.local.attention import Cache, Pass
from selfshot.models.local.slots import Placed, joined
from selfshot.models.local.transfers import staged

log = logging.getLogger(__name__)

STEP = 16  # rows; every size is a multiple

Work = Callable[[], None]
# From rows, and the indices of those whose logits are wanted, to the logits: [wanted, vocabulary].
Forward = Callable[[Sequence[Placed], list[int]], Tensor]


def size_for(rows: int) -> int:
    """16, 32, 48, 64, 96, 128, 192, 256, and in finer steps from there, where each row costs its share."""
    power = 2 ** (rows - 1).bit_length()
    step = max(min(power // 4, 64), power // 16, STEP)
    return -(-rows // step) * step


class Inputs:
    """What a pass of one size reads. Rows that only fill it see and write the cache's spare slot."""

    def __init__(self, size: int, tips: int, slots: Tensor, spare: int) -> None:
        self._lengths = [size, size, size, tips, size + 1]
        self._host = np.zeros((len(self._lengths), size + STEP), np.int64)  # each row stays aligned
        self._table = torch.tensor(self._host, device=slots.device)
        self._spare = np.int32(spare).tobytes()
        self.slots = slots  # the rows' paths, end to end
        self.tokens, self.positions, self.own, self.wanted, self.bounds = (
            row[:length] for row, length in zip(self._table, self._lengths, strict=True)
        )

    def fill(self, rows: Sequence[Placed], wanted: list[int]) -> None:
        filling = len(self.tokens) - len(rows)
        slots = joined(rows, self._spare * filling)
        lengths = np.array([row.prefix.length for row in rows] + [1] * filling)
        bounds = np.concatenate([[0], lengths.cumsum()])
        columns: list[Any] = [[row.prefix.token for row in rows], lengths - 1, slots[bounds[1:] - 1]]
        self._host.fill(0)
        for row, values in zip(self._host, [*columns, wanted, bounds], strict=True):
            row[: len(values)] = values
        self._table.copy_(staged(self._host, self.slots.device), non_blocking=True)
        self.slots[: len(slots)].copy_(staged(slots, self.slots.device), non_blocking=True)


class PaddedPass(Pass):
    def __init__(self, cache: Cache, inputs: Inputs) -> None:
        super().__init__(cache, inputs.own)
        self._inputs = inputs

    def read(self, query: Tensor, cache: Tensor, scale: float, window: int, cap: float) -> Tensor:
        from selfshot.models.local import triton_attention  # not every build of torch brings Triton

        inputs = self._inputs
        return triton_attention.attend(query, cache, inputs.slots, inputs.bounds, scale, window, cap)


class Graphs:
    """Work on the GPU that is recorded once, and replayed with no Python.

    They share working memory, so each must leave its result in a tensor that was made before.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def capture(self, work: Work) -> Work:
        """Raises if `work` reads a tensor on the host, as dynamic rotary positions and some experts do."""
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(self._stream):  # `graph` leaves the stream current when a capture fails
                # A rehearsal gives cuBLAS this stream's workspace, and fails more cleanly than a capture.
                with _no_waiting():
                    work()
                with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                    work()
        finally:
            torch.cuda.synchronize()
        return graph.replay


@contextmanager
def _no_waiting() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


class PaddedForward:
    """A `Forward` that checks each size against `plain` on first use, and gives way to it on any doubt.

    `run` is the model. The last slot of `cache` is spare, and no path is longer than `longest`.
    """

    def __init__(
        self,
        run: Callable[[Tensor, Tensor, Tensor, Pass], Tensor],
        plain: Forward,
        cache: Cache,
        *,
        most_rows: int,
        most_tips: int,
        longest: int,
        dtype: torch.dtype,
    ) -> None:
        self._run, self._plain, self._cache = run, plain, cache
        self._most_tips, self._most_slots = most_tips, size_for(most_rows) * longest
        self._tolerance = max(16 * torch.finfo(dtype).eps, 1e-3)
        self._buffers: tuple[Tensor, Tensor] | None = None  # paths and logits, for all sizes
        self._sizes: dict[int, tuple[Inputs, Tensor, Work]] = {}
        self._graphs = functools.cache(Graphs)
        self.uses_kernel = self.uses_graphs = True

    def __call__(self, rows: Sequence[Placed], wanted: list[int]) -> Tensor:
        size = size_for(len(rows))
        if self.uses_kernel and size not in self._sizes:
            self._add(size, rows, wanted)
        if not self.uses_kernel:
            return self._plain(rows, wanted)
        inputs, logits, work = self._sizes[size]
        inputs.fill(rows, wanted)
        work()
        return logits[: len(wanted)].clone()

    def _add(self, size: int, rows: Sequence[Placed], wanted: list[int]) -> None:
        expected = self._plain(rows, wanted)  # which also allocates the cache, as no graph may
        slots, logits = self._buffers = self._buffers or (
            expected.new_empty(self._most_slots, dtype=torch.int32),
            expected.new_empty(self._most_tips, expected.shape[1]),
        )
        inputs = Inputs(size, min(size, self._most_tips), slots, spare=self._cache.capacity - 1)
        inputs.fill(rows, wanted)
        logits = logits[: len(inputs.wanted)]

        def eager() -> None:
            tree = PaddedPass(self._cache, inputs)
            logits.copy_(self._run(inputs.tokens[None], inputs.positions[None], inputs.wanted, tree)[0])

        try:
            work = self._checked(eager, logits, expected)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton's failures have no common class
            log.warning("The attention kernel cannot run here (%s): going on more slowly.", _cause(error))
            self.uses_kernel = self.uses_graphs = False
            self._buffers, self._sizes = None, {}
            return
        try:
            if self.uses_graphs:
                work = self._checked(self._graphs().capture(eager), logits, expected)
        except Exception as error:
            log.warning("This model cannot run as a CUDA graph (%s): going on more slowly.", _cause(error))
            self.uses_graphs = False
        self._sizes[size] = inputs, logits, work

    def _checked(self, work: Work, logits: Tensor, expected: Tensor) -> Work:
        logits.fill_(torch.nan)
        work()
        errors = (logits[: len(expected)] - expected).std(-1) / expected.std(-1)
        # The mean, since rounding may send a few rows to other experts.
        if not errors.mean() <= self._tolerance:
            raise ArithmeticError("its logits differ from those of plain attention")
        return work


def _cause(error: Exception) -> str:
    return str(error).strip().split("\n")[0].rstrip(".")[:200] or type(error).__name__
