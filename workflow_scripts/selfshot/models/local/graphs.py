"""Record a function's work on the GPU once, to replay it with no Python."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

Work = Callable[[], None]


class Graphs:
    """They share working memory, so each must leave its result in a tensor that was made before."""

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
