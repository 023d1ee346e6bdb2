"""Run one job in this process, which is already confined and will not run another."""

from __future__ import annotations

import builtins
import marshal
import os
import re
import signal
import sys
from typing import Any

from . import values
from .asserts import NAME
from .report import VALUES, Channel, nameless_file
from .session import Session, from_program

_DECLARES_GLOBAL = re.compile(r"^\s*global ", re.M)
_PROGRAM = """\
from typing import List
def f(items: List[int]) -> list:
    return [str(item).strip() for item in sorted(items) if item > 0]
"""
_TESTS = f"""\
def check(candidate):
    for wanted in ["1"], [1, 1.0, "1", (1,), {{1: None}}]:
        {NAME}.at("", True)
        assert {NAME}.same({NAME}.vet(candidate([1])), wanted, False)
check(f)
"""


def execute(job: dict[str, Any], report: Channel) -> None:
    leave = os._exit  # before the program can replace it
    run = Session(job, report)
    setattr(builtins, NAME, run.asserts)
    try:
        _RUNNERS[job["runner"]](run)
    except BaseException as error:
        if run.heeds(error):
            run.fail(error, in_test=isinstance(error, AssertionError) and not from_program(error))
    else:
        if job["runner"] == "stdin":
            sys.exit()  # the usual shutdown joins threads, runs atexit and flushes every file
    leave(0)


def rehearse(blank: dict[str, Any]) -> None:
    """Run a job of our own in the server, so that each fork finds the interpreter's caches filled."""
    notes = nameless_file()
    os.ftruncate(notes, VALUES)
    run = Session(blank | {"program": _PROGRAM, "tests": _TESTS}, Channel(notes))
    setattr(builtins, NAME, run.asserts)
    for _ in range(10):  # Python specialises code that has run eight times
        try:
            _script(run)
        except AssertionError as error:
            run.fail(error, in_test=run.heeds(error) and not from_program(error))
    signal.setitimer(signal.ITIMER_PROF, 0)
    del sys.modules["solution"]
    delattr(builtins, NAME)
    os.close(notes)


class _TestGlobals(dict):  # type: ignore[type-arg]
    """The program's namespace, except that what the tests bind replaces nothing that the program uses."""

    def __init__(self, program: dict[str, Any], shared: list[str]) -> None:
        super().__init__(program)
        self._program = program
        self._taken, self._shared = {*program}, shared
        self._own: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        live = name in self._program and name not in self._own
        return self._program[name] if live else super().__getitem__(name)

    def __setitem__(self, name: str, value: object) -> None:
        super().__setitem__(name, value)
        if (name in self._taken or name in vars(builtins)) and name not in self._shared:
            self._own.add(name)
        else:
            self._program[name] = value


def _script(run: Session) -> None:
    if run.job["compiled"]:
        tests = marshal.loads(run.job["compiled"])
    else:
        tests = compile(run.job["tests"], "tests.py", "exec", dont_inherit=True)
    namespace = run.load()
    namespace["__name__"] = "__main__"  # the tests' guard runs; the program's did not
    source = run.job["tests"]
    declares = "global " in source and _DECLARES_GLOBAL.search(source)  # which would bypass __setitem__
    exec(tests, namespace if declares else _TestGlobals(namespace, run.job["shared"]))
    if run.asserts.checks:
        run.report.finish("passed")
    else:
        run.report.testing("")
        run.report.finish("error", detail="no test ran")


def _stdin(run: Session) -> None:
    import threading

    threading.excepthook = lambda crash: (
        None if isinstance(crash.exc_value, SystemExit) else run.fail(crash.exc_value or Exception())
    )
    try:
        run.load("__main__")
    except SystemExit as stop:
        if stop.code:
            raise


def _calls(run: Session) -> None:
    namespace, name = run.load(), run.job["function"]
    owner = namespace.get("Solution")
    if not hasattr(owner, name) and name not in namespace:
        raise NameError(f"name {name!r} is not defined")
    for text in run.job["arguments"]:
        arguments = values.decode(text)
        run.begin_test()
        function = getattr(owner(), name) if owner and hasattr(owner, name) else namespace[name]
        if not run.report.add_value(values.encode(function(*arguments))):
            return run.report.finish("output limit")
    run.report.finish("passed")


def _pytest(run: Session) -> None:
    from .pytest_runner import run_pytest

    run_pytest(run)


def _unittest(run: Session) -> None:
    from .unittest_runner import run_unittest

    run_unittest(run)


_RUNNERS = {"script": _script, "unittest": _unittest, "stdin": _stdin, "calls": _calls, "pytest": _pytest}
