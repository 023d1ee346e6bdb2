"""How a run's processes start and end. Much of a short job goes on importing libraries and freeing them."""

import atexit
import gc
import logging
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

GRACE_SECONDS = 3
STOPPED = "\nselfshot: stopped. Run the same command again to go on from here.\n"
ALLOCATIONS = 200_000  # between collections; Python's default is 700 to 2,000


def collect_seldom() -> None:
    """Imports make lasting objects, which the collector would walk again and again."""
    gc.set_threshold(ALLOCATIONS)


@contextmanager
def whole_process() -> Iterator[None]:
    """If the block succeeds, exit without freeing each object. Exit hooks registered within it still run."""
    succeeded = False

    @atexit.register
    def leave() -> None:
        if succeeded:
            sys.stdout.flush()
            os._exit(0)

    collect_seldom()
    yield
    succeeded = True


def on_first_signal(stop: Callable[[int], object]) -> None:
    """Later signals are ignored, lest they cut short what the first began."""
    signals = [signal.SIGTERM]
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a script's background
        signals.append(signal.SIGINT)

    def handle(number: int, _: object) -> None:
        for each in signals:
            signal.signal(each, lambda *_: None)  # with SIG_IGN, Python reports one that has already arrived
        stop(number)

    with suppress(ValueError):  # only the main thread has signals
        for each in signals:
            signal.signal(each, handle)


def die_with(parent: int) -> None:
    """Nobody will record this process's result, and the next run would find it holding locks and a GPU."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def stop_promptly(workflow: Any) -> None:
    """Ctrl-C and SIGTERM end a run within seconds, with one line.

    Snakemake's own handlers wait for every job to finish, and the one for SIGTERM takes a lock that the code
    it interrupted may hold. A killed run leaves nothing to mend, so this one only lets the jobs save.
    """
    import psutil  # type: ignore[import-untyped,unused-ignore]  # which jobs do not need

    def stop(number: int) -> None:
        logging.disable()  # each job would be reported as failed
        with suppress(OSError):
            os.write(2, STOPPED.encode())
        if not workflow.local_exec:
            raise KeyboardInterrupt  # for the executor to cancel what it submitted
        jobs = psutil.Process().children()
        for job in jobs:
            with suppress(psutil.Error):
                job.terminate()
        for job in psutil.wait_procs(jobs, GRACE_SECONDS)[1]:
            with suppress(psutil.Error):
                job.kill()
        if workflow.scheduler is not None:  # so any locks are this run's
            shutil.rmtree(".snakemake/locks", ignore_errors=True)
        shutil.rmtree(workflow.snakemake_tmp_dir, ignore_errors=True)
        os._exit(128 + number)

    on_first_signal(stop)
