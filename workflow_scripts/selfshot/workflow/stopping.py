"""Ctrl-C and SIGTERM end a run within seconds, with one line.

Snakemake's own handlers wait for every job to finish, and the one for SIGTERM takes a lock that the code it
interrupted may hold. A killed run leaves nothing to mend, so this one only lets the jobs save, and exits.
"""

import logging
import os
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

GRACE_SECONDS = 3
STOPPED = "\nselfshot: stopped. Run the same command again to go on from here.\n"


def on_first_signal(stop: Callable[[int], object]) -> None:
    """Later signals are ignored, lest they cut short what the first began."""
    signals = [signal.SIGTERM]
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a script's background
        signals.append(signal.SIGINT)

    def handle(number: int, _: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_IGN)
        stop(number)

    with suppress(ValueError):  # only the main thread has signals
        for each in signals:
            signal.signal(each, handle)


def stop_promptly(workflow: Any) -> None:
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
