"""Packages that the tests need in ways that no import statement of theirs shows."""

import pytest

from selfshot.errors import SelfshotError
from selfshot.problems import Pytest, Script, Unittest

STUB, RIGHT = "def f():\n", "def f():\n    return 1\n"
CASE = """\
import unittest
from unittest.mock import patch
class Case(unittest.TestCase):
    def test_a(self):
        self.assertEqual(f(), 1)
"""
PATCHED = "    @patch('absent_pkg.get')\n    def test_b(self, get):\n        pass\n"
LIBRARY = "    def setUp(self):\n        import pkgutil\n        pkgutil.resolve_name('absent_pkg')\n"


def folder(source):
    return Pytest({"problem/test_f.py": f"from solution import f\n{source}".encode()}, "problem/solution.py")


def test_a_stub_that_ends_in_a_signature_has_its_imports_tried(bench):
    with pytest.raises(SelfshotError, match="`import absent_pkg` fails"):
        bench.run(f"import absent_pkg\n{RIGHT}", stub=f"import absent_pkg\n{STUB}")


@pytest.mark.parametrize("reference", [RIGHT, None])
@pytest.mark.parametrize(
    "tests",
    [
        Unittest(CASE + PATCHED),
        Unittest(CASE + LIBRARY),
        folder(CASE + PATCHED),
        Script("from unittest.mock import patch\nwith patch('absent_pkg.get'):\n    assert f()"),
    ],
    ids=["patch", "library", "pytest", "script"],
)
def test_a_package_that_the_tests_reach_indirectly_is_named(bench, tests, reference):
    with pytest.raises(SelfshotError, match=r"cannot run .*No module named 'absent_pkg'"):
        bench.run(RIGHT, tests, stub=STUB, reference=reference)


def test_it_is_named_before_a_run_though_the_stub_is_a_bare_signature(bench):
    with pytest.raises(SelfshotError, match="absent_pkg"):
        bench.judge.broken([bench.problem(Unittest(CASE + LIBRARY), stub=STUB)], refuse_unusable=True)


@pytest.mark.parametrize("tests", [Unittest(CASE), folder(CASE), Script("assert f()")])
@pytest.mark.parametrize(
    "program",
    [
        "def f():\n    import absent_pkg",
        "import functools\nf = functools.partial(__import__, 'absent_pkg')",  # which leaves no frame
    ],
)
def test_a_programs_own_import_is_its_error_even_if_the_reference_shares_it(bench, tests, program):
    verdict = bench.run(program, tests, reference="def f():\n    import absent_pkg\n")
    assert (verdict.result, verdict.detail) == ("error", "ModuleNotFoundError: No module named 'absent_pkg'")


@pytest.mark.parametrize("tests", [folder(CASE), Script("from solution import f\nassert f()")])
def test_a_name_that_the_program_lacks_is_no_missing_package(bench, tests):
    assert bench.run("x = 1", tests).detail.startswith("ImportError: cannot import name 'f'")
