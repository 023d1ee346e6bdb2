"""A job's work in several processes, where one core cannot keep the job's GPU busy."""

import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from selfshot.errors import SelfshotError
from selfshot.models.local import devices
from selfshot.models.local.loads import LOADS
from selfshot.workflow.process import GRACE_SECONDS, die_with, on_first_signal

log = logging.getLogger(__name__)

T = TypeVar("T")


def side_by_side(works: Sequence[Callable[[], T]]) -> list[T]:
    """Call each in a forked process. The first fault stops the others, which save what they have."""
    context = multiprocessing.get_context("fork")
    workers: dict[Connection, BaseProcess] = {}
    results: dict[Connection, tuple[T, float]] = {}
    try:
        with devices.shared_by(len(works)):
            for work in works:
                ours, theirs = context.Pipe(duplex=False)
                with theirs:
                    (worker := context.Process(target=_work, args=(work, theirs, os.getpid()))).start()
                workers[ours] = worker
            while waiting := [pipe for pipe in workers if pipe not in results]:
                for pipe in wait(waiting):
                    assert isinstance(pipe, Connection)
                    results[pipe] = _result(pipe)
    finally:
        for each in workers.values():
            each.terminate()
        for pipe, each in workers.items():
            each.join(GRACE_SECONDS)
            each.kill()
            each.join()
            pipe.close()
    if loading := max(seconds for _, seconds in results.values()):
        LOADS.append(loading)
    return [results[pipe][0] for pipe in workers]


def _result(pipe: Connection) -> Any:
    try:
        result = pipe.recv()
    except (EOFError, OSError):
        raise SelfshotError(
            "One of the job's workers ended without a result: if its log names no fault, memory ran out, "
            "so lower `gpu_workers`."
        ) from None
    if isinstance(result, SelfshotError):
        raise result
    return result


def _work(work: Callable[[], object], pipe: Connection, parent: int) -> None:
    """It ends only when it is told to, since it may hold the lease of the card that the others work on."""
    die_with(parent)
    on_first_signal(lambda number: sys.exit(128 + number))
    LOADS.clear()
    try:
        pipe.send((work(), sum(LOADS)))
    except SelfshotError as error:
        pipe.send(error)
    except Exception:
        log.exception("This is a fault in selfshot:")
        return
    while True:
        time.sleep(0.05)  # any thread may take the signal, and only this one acts on it
