"""Run a problem's unittest classes in the program's own module."""

from __future__ import annotations

import sys
import unittest
from typing import Any

from .session import Session, from_program


def run_unittest(run: Session) -> None:
    namespace = run.load()
    sys.modules["__test__"] = sys.modules["solution"]  # BigCodeBench's name for it
    written = dict(namespace)  # test classes of the program's own do not count
    exec(compile(run.job["tests"], "tests.py", "exec", dont_inherit=True), namespace)
    classes = [
        value for name, value in namespace.items() if value is not written.get(name) and _is_case(value)
    ]
    result = _Result(run)
    unittest.TestSuite(map(unittest.TestLoader().loadTestsFromTestCase, classes)).run(result)
    if result.error:
        asserted = isinstance(result.error, AssertionError) and not from_program(result.error)
        run.fail(result.error, in_test=asserted)
    elif result.passed:
        run.report.testing("")
        run.report.finish("passed")
    else:
        run.report.finish("error", detail="no test ran: there is none, or all were skipped")


def _is_case(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, unittest.TestCase)


class _Result(unittest.TestResult):
    """Stops at the first failure. It is reported afterwards, when the test's patches are undone."""

    def __init__(self, run: Session) -> None:
        super().__init__()
        self.run, self.passed = run, 0
        self.error: BaseException | None = None
        run.asserts.testing = lambda statement: None  # a test is known by its name

    def startTest(self, test: unittest.TestCase) -> None:
        self.run.report.testing(test.id().partition(".")[2])
        self.run.begin_test()

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed += 1

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        if self.run.heeds(err[1]):
            self.error = self.error or err[1]
            self.stop()

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self.addError(test, err)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        skip = sys.exc_info()[1]
        if skip and from_program(skip):
            self.addError(test, (None, skip))
