"""The time that this process has spent loading models."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

LOADS: list[float] = []  # seconds, for each model


@contextmanager
def timed_load() -> Iterator[None]:
    started = time.perf_counter()
    yield
    LOADS.append(time.perf_counter() - started)
