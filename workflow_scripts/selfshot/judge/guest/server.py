"""A warm interpreter that forks once for each run.

Jobs pass through it as descriptors that only the fork reads, so its memory never holds a problem.
It ends, with its fork and its folder, when the judge's socket closes, however the judge died.
"""

from __future__ import annotations

import gc
import importlib
import json
import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from .confinement import Confinement
from .report import Channel
from .runners import execute
from .session import PROGRAM_FILE
from .usage import MAX_THREADS, overflows, process_usage

POLL_SECONDS = 0.02
WALL_FACTOR = 10  # the backstop for programs that sleep, in wall seconds for each CPU second
_COMMON = "collections copy functools heapq itertools math re string typing"  # each one slows every fork


def main(setup: dict[str, Any]) -> None:
    _warm_up(setup)
    judge = socket.socket(fileno=setup["socket"])
    exits, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    server = os.getpid()
    try:
        confinement = Confinement(setup["memory"], setup["ruleset"], setup["filter"])
        while True:
            message, descriptors, _, _ = socket.recv_fds(judge, 4096, 5)
            if not message:
                return
            limits = json.loads(message)
            confinement.prepare(limits["cpu_seconds"], limits["file_bytes"])
            pid = os.fork()
            if not pid:
                judge.detach()
                _become_program(setup, descriptors, confinement)
            for descriptor in descriptors:
                os.close(descriptor)
            judge.sendall(json.dumps(_supervise(pid, setup, limits, judge, exits)).encode() + b"\n")
    except ConnectionError:
        return
    finally:
        if os.getpid() == server:
            _remove([setup["scratch"]])


def _warm_up(setup: dict[str, Any]) -> None:
    # Whatever the judge's own parent ignored or blocked, limits must still kill.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    os.umask(0o077)
    sys.path[:] = [*setup["import_paths"], *filter(None, sys.path)]
    sys.argv[:] = [PROGRAM_FILE]
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    for name in [*_COMMON.split(), *setup["preload"]]:
        with suppress(ImportError):  # the program, or the check of the tests' imports, will say so
            importlib.import_module(name, __package__)
    if "pytest" in sys.modules:
        for name in importlib.import_module("_pytest.config").default_plugins:
            importlib.import_module(f"_pytest.{name}")
    gc.freeze()  # or each fork's first collection would copy every page


def _become_program(setup: dict[str, Any], descriptors: list[int], confinement: Confinement) -> None:
    *streams, job_file, report_file = descriptors
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    report = Channel(report_file)
    job = marshal.loads(os.pread(job_file, os.fstat(job_file).st_size, 0))
    os.chdir(setup["scratch"])
    confinement.enter()
    # Only inherited descriptors can have high numbers: new ones take the lowest that is free.
    os.closerange(3, 64)
    if setup["ruleset"] is not None:
        os.closerange(setup["ruleset"], setup["ruleset"] + 1)
    os.closerange(setup["socket"], setup["socket"] + 1)
    report.start()
    execute(job, report)


def _supervise(
    pid: int, setup: dict[str, Any], limits: dict[str, Any], judge: socket.socket, exits: int
) -> dict[str, Any]:
    """Wait for the fork to end, or end it. Return its exit code and the limit that it broke."""
    scratch, exceeded, polls = setup["scratch"], None, 0
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        ready = select.select([exits, judge.fileno()], [], [], POLL_SECONDS)[0]
        if exits in ready:
            os.read(exits, 4096)
            continue
        polls += 1  # not the clock, which runs on while a job is suspended
        seconds, threads, written = process_usage(pid)
        if threads > MAX_THREADS:
            exceeded = "memory limit"
        elif written > limits["disk_bytes"] or overflows(scratch, limits["disk_bytes"]):
            exceeded = "output limit"
        elif polls * POLL_SECONDS > WALL_FACTOR * (limits["time_limit"] + seconds) + 1:
            exceeded = "time limit"
        if exceeded or ready:
            os.kill(pid, signal.SIGKILL)
            ended = os.wait4(pid, 0)
            break
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)  # without the sandbox it can have children
    if paths := [entry.path for entry in os.scandir(scratch)]:
        if not exceeded and overflows(scratch, limits["disk_bytes"]):
            exceeded = "output limit"
        _remove(paths)
    _, status, usage = ended
    return {
        "code": os.waitstatus_to_exitcode(status),
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "exceeded": exceeded,
    }


def _remove(paths: list[str]) -> None:
    """Use rm, which unlike shutil.rmtree copes with any depth."""
    for start in range(0, len(paths), 200):
        os.waitpid(os.posix_spawnp("rm", ["rm", "-rf", *paths[start : start + 200]], {}), 0)
