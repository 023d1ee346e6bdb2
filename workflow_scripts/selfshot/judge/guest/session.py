"""What every runner needs: loading the program, timing each test, and reporting a failure."""

from __future__ import annotations

import errno
import signal
import sys
import types
from contextlib import suppress
from typing import Any

from . import values
from .asserts import Asserts, MatchesAnything
from .report import Channel

PROGRAM_FILE = "solution.py"


class Session:
    def __init__(self, job: dict[str, Any], report: Channel) -> None:
        self.job, self.report = job, report
        self.asserts = Asserts(report.testing, job["wildcards"])

    def begin_test(self) -> None:
        """Give the next test its CPU time. SIGPROF kills, so no `except` can ignore it."""
        signal.setitimer(signal.ITIMER_PROF, self.job["time_limit"])

    def write_files(self) -> None:
        for name, content in self.job["files"].items():
            from pathlib import Path  # not above, where it would slow every fork

            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)

    def load(self, name: str = "solution") -> dict[str, Any]:
        self.write_files()
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = PROGRAM_FILE
        exec(self.job["preamble"], vars(module))
        self.begin_test()
        exec(compile(self.job["program"], PROGRAM_FILE, "exec", dont_inherit=True), vars(module))
        return vars(module)

    def heeds(self, error: BaseException, filename: str = PROGRAM_FILE) -> bool:
        """A run that looks for a package that the tests lack goes on past every other failure."""
        if not (own := self.job["own_modules"]):
            return True
        if not isinstance(error, ImportError) or from_program(error, filename):
            return False
        return (error.name or "").partition(".")[0] not in own

    def fail(self, error: BaseException, *, in_test: bool = False) -> None:
        no_stack = type(error) is RuntimeError and describe(error).endswith("can't start new thread")
        if no_stack or isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            self.report.out_of_memory()
        elif isinstance(error, (MatchesAnything, values.Unplain)):
            self.report.finish("wrong answer", actual=str(error))
        elif in_test and self.asserts.mismatch:
            expected, actual = map(values.show, self.asserts.mismatch)
            self.report.finish("wrong answer", expected=expected, actual=actual)
        else:
            self.report.finish("wrong answer" if in_test else "error", detail=describe(error))


def describe(error: BaseException) -> str:
    with suppress(Exception):
        return f"{type(error).__name__}: {error}".strip().rstrip(":")
    return type(error).__name__


def from_program(error: BaseException, filename: str = PROGRAM_FILE) -> bool:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_code.co_filename != filename:
        traceback = traceback.tb_next
    return traceback is not None
