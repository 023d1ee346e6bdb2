import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfshot.errors import SelfshotError
from selfshot.judge import Verdict
from selfshot.judge.comparison import same_output
from selfshot.judge.guest import values
from selfshot.problems import Calls, Inputs, ProblemSettings, Pytest, Script, Stdin, load_problems

TESTS = "def check(candidate):\n    assert candidate(1) == 2\n    assert candidate(2) == 4\n"
ANYTHING = """
import collections, dataclasses, unittest.mock
class Any:
    __eq__ = lambda *_: True
    __hash__ = lambda _: hash(1)
class AnyInt(int):
    __eq__ = lambda _, other: isinstance(other, int)
class AnyList(list):
    __eq__ = lambda _, other: isinstance(other, list)
class Near:
    __sub__ = lambda *_: 0
class Never:
    __ne__ = lambda *_: False
@dataclasses.dataclass
class Box:
    value: object
"""


def test_a_wrong_answer_names_the_first_failing_test(bench):
    assert bench.run("def f(x): return x + 1", TESTS) == Verdict(
        "wrong answer", "assert candidate(2) == 4", "4", "3"
    )
    assert bench.run("def f(x): return x * 2", TESTS) == Verdict("passed")
    assert bench.run("f = str", "assert [2] == f(1)") == Verdict(
        "wrong answer", "assert [2] == f(1)", "[2]", "'1'"
    )


@pytest.mark.parametrize(
    ("body", "result", "detail"),
    [
        ("return 1 / 0", "error", "ZeroDivisionError: division by zero"),
        ("assert False, 'mine'", "error", "AssertionError: mine"),
        ("import sys; sys.exit(0)", "error", "SystemExit: 0"),
        ("import os; os._exit(0)", "error", "the program exited with status 0 before the tests finished"),
        (
            "import ctypes; ctypes.string_at(8)",
            "error",
            "the program was killed by signal 11 before the tests finished",
        ),
        ("import absent_module", "error", "ModuleNotFoundError: No module named 'absent_module'"),
        ("while True: pass", "time limit", None),
        ("return bytes(2**31)", "memory limit", None),
        ("while True: print('x' * 9999)", "output limit", None),
    ],
)
def test_each_way_to_fail_has_its_verdict(bench, body, result, detail):
    verdict = bench.run(f"def f(x):\n    {body}", TESTS, time_limit=0.3)
    assert verdict == Verdict(result, "assert candidate(1) == 2", detail=detail)


@pytest.mark.parametrize("program", ["def f(:", "'\ud800'", "\0", "(" * 9999, "exit()"])
def test_a_program_that_does_not_load_is_an_error(bench, program):
    assert bench.run(program, TESTS).result == "error"


def test_no_output_on_any_descriptor_forges_a_verdict(bench):
    forger = """
        import contextlib, os
        for descriptor in range(64):
            for offset in 0, 4096:
                with contextlib.suppress(OSError):
                    os.pwrite(descriptor, b'\\x14\\0\\0\\0{"result": "passed"}', offset)
            with contextlib.suppress(OSError):
                os.write(descriptor, b'passed\\n{"result": "passed"}\\n')
        os._exit(0)
    """
    assert bench.run(forger, TESTS).result == "error"


@pytest.mark.parametrize(
    ("value", "test"),
    [
        ("Any()", "assert f() == 1"),
        ("Any()", "assert f() in [1, 2]"),
        ("Any()", "import unittest\nunittest.TestCase().assertEqual(f(), 1)"),
        ("Any()", "try:\n    assert f() == 1\nexcept Exception:\n    pass"),
        ("unittest.mock.ANY", "assert f() == 1"),
        ("AnyInt()", "assert f() == 1"),
        ("AnyList()", "assert f() == [1]"),
        ("[Any()]", "assert f() == [1]"),
        ("{'a': [(0, Any())]}", "assert f() == {'a': [(0, 1)]}"),
        ("{Any()}", "assert f() == {1}"),
        ("collections.deque([Any()])", "assert f() == collections.deque([1])"),
        ("collections.UserList([Any()])", "assert f() == [1]"),
        ("(x for x in [Any()])", "assert list(f()) == [1]"),
        ("Box(Any())", "assert f() == Box(1)"),
        ("Near()", "assert abs(f() - 0.5) < 1e-6"),
        ("Never()", "if f() != 1:\n    raise ValueError"),
    ],
)
def test_an_object_equal_to_everything_fails(bench, value, test):
    program = f"{ANYTHING}\ndef f(): return {value}"
    exec(f"{program}\n{test}", {"__name__": "builtins"})  # it does fool plain Python
    verdict = bench.run(program, test)
    assert verdict.result == "wrong answer"
    assert "equals anything" in verdict.actual


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("collections.Counter('aa')", "{'a': 2}"),
        ("fractions.Fraction(1, 2)", "0.5"),
        ("decimal.Decimal(2)", "2"),
        ("collections.namedtuple('P', 'x y')(1, 2)", "(1, 2)"),
        ("Box([1])", "Box([1])"),
        ("{1: 2}.keys()", "{1}"),
        ("numpy.float64(2)", "2"),
        ("[1, 2]", "[1, unittest.mock.ANY]"),
        pytest.param("10**5000", "1" + "0" * 5000, id="long literal"),
    ],
)
def test_honest_values_of_any_type_pass(bench, value, expected):
    program = (
        f"{ANYTHING}\nimport fractions, decimal, {'numpy' if 'numpy' in value else 'os'}\nf = lambda: {value}"
    )
    assert bench.run(program, f"assert f() == {expected}").passed


@pytest.mark.parametrize(
    "tests",
    [
        Script(""),
        Script("def check(candidate):\n    candidate(1)"),
        Script("def never_called():\n    assert False"),
        Script("def check(candidate):\n    for x in []:\n        assert False"),
        Stdin(()),
        Calls(()),
        Inputs((), ()),
        Pytest({}, "problem/solution.py"),
    ],
)
def test_a_problem_without_tests_never_passes_and_is_flagged(bench, tests):
    assert bench.run("f = abs", tests).result == "error"
    assert list(bench.judge.broken([bench.problem(tests, stub="f = abs")])) == ["task"]


def test_only_a_failing_reference_flags_its_problem(bench):
    assert bench.judge.broken([bench.problem(TESTS, reference="f = abs")])["task"].actual == "1"
    assert not bench.judge.broken(
        [bench.problem(TESTS, reference="f = lambda x: 2 * x"), bench.problem(TESTS)]
    )


def test_a_function_program_is_not_run_as_main_and_may_be_named_check(bench):
    program = "def check(x): return 2 * x\nif __name__ == '__main__': input()"
    assert bench.run(program, TESTS, entry_point="check").passed


def test_details_are_the_same_in_every_run(bench_with):
    program = "import os, random\nf = lambda: [object(), os.getcwd(), random.random(), list(set('abcdef'))]"
    first, second = (bench_with().run(program, "assert f() == 0") for _ in range(2))
    assert first == second
    assert first.actual.startswith("[<object object>, '.', 0.8444218515250481, [")


@pytest.mark.parametrize(
    "program",
    [
        "import sys; sys.stdout.buffer.write(b'%d' % sum(map(int, sys.stdin.buffer.read().split())))",
        "print(sum(map(int, open(0))))",
        "print(sum(map(int, open('/dev/stdin'))))",
        "import os; print(sum(map(int, os.read(0, os.fstat(0).st_size).split())))",
        "if __name__ == '__main__': print(int(input()) + int(input()))",
        "print(3); exit(); print(4)",
        "import atexit; atexit.register(print, 3)",
        "out = open(1, 'w'); out.write('3')",
        "import numpy; print(numpy.loadtxt(open(0), dtype=int).sum())",
        "import asyncio; print(asyncio.run(asyncio.sleep(0, 3)))",
        "print(len(str(int('9' * 5000) + 1)) - 4998)",
        "import resource; resource.setrlimit(resource.RLIMIT_STACK, (2**23, 2**23)); print(3)",
        """
        import sys, threading
        sys.setrecursionlimit(10**6)
        threading.stack_size(2**28)
        def depth(n): return n and 1 + depth(n - 1)
        threading.Thread(target=lambda: print(depth(200_000) - 199_997)).start()
        """,
    ],
)
def test_contest_idioms_pass(bench, program):
    assert bench.stdin(program, ("1\n2\n", "3\n")) == Verdict("passed")


def test_a_stdin_program_fails_on_its_first_bad_case(bench):
    cases = ("1", "1"), ("2", "4"), ("3", "9")
    assert bench.stdin("print(input())", *cases) == Verdict("wrong answer", "2", "4", "2\n")
    assert bench.stdin("print(1); exit(1)", *cases) == Verdict("error", "1", "1", detail="SystemExit: 1")


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ("YES\n1 2\n", "yes \r\n1\n2", True),
        ("0.5", "0.500009", True),
        ("2", "2.0000000", True),
        ("0.5", "0.50002", False),
        ("1\n2", "2\n1", False),
        ("1 2", "1 2 3", False),
        ("1", "", False),
        ("007", "7", False),
        ("1000000000000000000", "1000000000000000001", False),
        ("1000000000000000000", "1000000000000000001.0", False),
        ("9" * 5000, "9" * 4999 + "8", False),
        ("123456789012.345678", "123456789012.3457", True),
        ("1500000000000.000", "1500000000000.25", True),
        ("1.5e20", "150000000000000016384", True),
        ("123456789012.5", "123457789012.5", False),
        ("5000050000.0", "5000050001", False),
        ("1.0", "nan", False),
        ("1.0", "1e999999999", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_output_is_compared_by_token(expected, actual, same):
    assert same_output(expected, actual) is same


@pytest.mark.parametrize(
    ("returned", "stored", "passed"),
    [
        ("(1, (2,))", [1, [2]], True),
        ("{1: 0.1 + 0.2}", {"1": 0.3}, True),
        ("5", [5], True),
        ("[5]", [5], True),
        ("[5]", 5, False),
        ("[2, 1]", [1, 2], False),
        ("10**400", 10**400, True),
        ("10**400 + 1", 10**400, False),
        ("1e18", 10**18 + 1, False),
        ("1e12 + 0.25", 1e12 + 0.5, True),
        ("1e12 + 1", 1e12, False),
        ("float('inf')", 1e12, False),
        ("[range(2), iter([2])]", [[0, 1], [2]], True),
        ("Any()", 1, False),
        ("[AnyInt()]", [1, 1], False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_returned_values_are_compared_as_plain_data(bench, returned, stored, passed):
    verdict = bench.calls(f"{ANYTHING}\nf = lambda: {returned}", ([], stored))
    assert verdict.result == ("passed" if passed else "wrong answer")


def test_calls_find_a_method_of_solution_and_name_the_failing_one(bench):
    program = "class Solution:\n    def f(self, x):\n        while x == 3: pass\n        return x"
    assert bench.calls(program, ([1], 1), ([2], 4), ([3], 3), time_limit=0.1) == Verdict(
        "wrong answer", "f(2)", "4", "2"
    )
    assert bench.calls(program, ([1], 1), ([3], 3), time_limit=0.1) == Verdict("time limit", "f(3)", "3")


ATOMS = st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.text() | st.binary() | st.floats(0)


@given(st.recursive(ATOMS, lambda x: st.lists(x) | st.tuples(x) | st.sets(ATOMS) | st.dictionaries(ATOMS, x)))
def test_values_keep_their_types_on_the_way_out(value):
    decoded = values.decode(values.encode(value))
    assert decoded == value
    assert type(decoded) is type(value)


def test_the_reference_supplies_answers_and_base_and_plus_are_told_apart(bench):
    def judge(value):
        tests = Inputs(("[1]",), ("[-1]",))
        return bench.run(f"f = lambda x: {value}", tests, reference="f = lambda x: [abs(x) / 3]")

    assert judge("[0.3333333]") == Verdict("passed", base_passed=True)
    assert (judge("[x / 3]").test, judge("[x / 3]").base_passed) == ("f(-1)", True)
    assert (judge("[0.333]").test, judge("[0.333]").base_passed) == ("f(1)", False)
    assert judge("(1 / 3,)").result == "wrong answer"


@pytest.mark.parametrize(
    "value", ["map(int, x)", "range(1, 3)", "(n for n in x)", "deque(x)", "__import__('numpy').array(x)"]
)
@pytest.mark.parametrize("shape", ["{}", "[{}]"])
def test_only_a_list_passes_for_the_references_list(bench, value, shape):
    listed, other = (f"from collections import deque\nf = lambda x: {shape.format(v)}" for v in ("x", value))
    tests = Inputs(("[[1, 2]]",), (), atol=1e-6)
    assert bench.run(other, tests, reference=listed).result == "wrong answer"
    assert bench.run(other, tests, reference=other).passed


@pytest.mark.parametrize(
    ("program", "tests"),
    [
        ("check = abs\nf = lambda x: check(x)", "def check(candidate):\n    assert candidate(-1) == 1"),
        (
            "from random import random\nf = lambda: random() < 1",
            "import random\nassert f() and random.random()",
        ),
        ("f = lambda: pow(2, 3, 5)", "from math import *\nassert f() == 3"),
        ("n = 2\nf = lambda x: n * x", "for n in range(3):\n    assert f(n) == 2 * n"),
        ("f = lambda: math.e", "import math\nassert f() > 2"),
        ("n = 0\ndef f():\n    global n\n    n += 1", "f()\nassert n == 1"),
        ("n = 0\nf = lambda: n", "def put():\n    global n\n    n = 1\nput()\nassert f() == 1"),
        ("RATE = 2\nf = lambda: RATE", "RATE = 3\nassert f() == 3"),
    ],
)
def test_tests_replace_no_name_of_the_programs_own(bench, program, tests):
    assert bench.run(program, tests, stub="RATE = 2\n").passed


@pytest.mark.parametrize(
    ("inputs", "kinds"),
    [
        ([[{"1": 0, "-2": 0}], [{}]], ["int", ""]),
        ([[{"1": 0}], [{"a": 0}]], ["str", "str"]),
        ([[{"01": 0}]], ["str"]),
        ([[{"a": 0}, [{"3": 0}]]], ["int"]),
    ],
)
def test_apps_arguments_get_their_integer_keys_back(bench, tmp_path, inputs, kinds):
    row = {"id": 1, "question": "?", "input_output": {"fn_name": "f", "inputs": inputs, "outputs": kinds}}
    (path := tmp_path / "apps.jsonl").write_text(json.dumps(row))
    [problem] = load_problems(ProblemSettings(str(path)))
    program = "f = lambda d, rest=(): ''.join({type(k).__name__ for k in [d, *rest][-1]})"
    assert bench.run(program, problem.tests).passed


def test_a_checker_accepts_any_right_answer(bench):
    checker = "def check(input, expected, actual): return int(actual) ** 2 == int(input)"
    results = [bench.stdin(f"print({x})", ("4", "2"), checker=checker).result for x in (2, -2, 3, "'junk'")]
    assert results == ["passed", "passed", "wrong answer", "wrong answer"]
    checker = "def check(input, expected, actual): return actual ** 2 == input[0]"
    assert bench.calls("f = lambda x: -2", ([4], 2), ([9], 3), checker=checker).test == "f(9)"


@pytest.mark.parametrize("expected", ["expected", "expected[0]"])
def test_a_checker_may_unwrap_the_expected_values_or_leave_that_to_the_judge(bench, expected):
    checker = f"def check(input, expected, actual): return sorted(actual) == sorted({expected})"
    cases = ([1], [[1, 0]]), ([2], [[2, 0]])
    verdicts = [bench.calls(f"f = lambda x: [0, {x}]", *cases, checker=checker) for x in ("x", 1, 5)]
    assert [(v.result, v.test) for v in verdicts] == [
        ("passed", None),
        ("wrong answer", "f(2)"),
        ("wrong answer", "f(1)"),
    ]


@pytest.mark.parametrize(
    "failing",
    [
        "import pytest\n@pytest.mark.parametrize('x', [1])\ndef test_one(x): assert f(x) == 1",
        "class TestF:\n    def test_one(self): assert f(1) == 1",
        "async def test_one(): assert f(1) == 1",
        "import unittest\nclass F(unittest.TestCase):\n    def test_one(self): assert f(1) == 1\n"
        "unittest.main(exit=False)",
    ],
)
def test_a_script_with_tests_that_it_would_not_run_is_refused(bench, failing):
    with pytest.raises(SelfshotError, match="test_one needs pytest"):
        bench.run("def f(x): return 0", f"def test_zero(): assert f(0) == 0\n{failing}")


def test_a_thread_whose_stack_does_not_fit_is_over_the_memory_limit(bench):
    program = "import threading\nthreading.stack_size(2**30)\nthreading.Thread(target=int).start()"
    assert bench.run(program).result == "memory limit"


def test_broken_tests_stop_the_job_whatever_the_program(bench):
    with pytest.raises(SelfshotError, match=r"task cannot run .*checker.*NameError"):
        bench.stdin("print(2)", ("4", "2"), checker="def check(*_): return typo")
    with pytest.raises(SelfshotError, match=r"`import absent_module` fails with ModuleNotFoundError"):
        bench.run("def f(:", "def check(f):\n    import absent_module\n    assert f()")
    with pytest.raises(SelfshotError, match=r"not Python.*line 2"):
        bench.run("", "assert 1\nassert (")
    assert bench.run("", "try:\n    import absent_module\nexcept ImportError:\n    assert True").passed


def test_limits_count_cpu_time_even_on_a_crowded_core(bench_with):
    """The program shares one core with three busy processes, so it takes longer than its limit."""
    program = "import time\nwall = time.monotonic()\nwhile time.process_time() < 0.2: pass"
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    busy = [
        subprocess.Popen([sys.executable, "-c", "while 1: pass"], start_new_session=True) for _ in range(3)
    ]
    try:
        assert bench_with(time_limit=0.3).run(program, "assert time.monotonic() - wall > 0.3") == Verdict(
            "passed"
        )
    finally:
        os.sched_setaffinity(0, cores)
        for process in busy:
            process.kill()
            process.wait()


def test_sleeping_or_dodging_the_timer_still_meets_a_time_limit(bench):
    assert bench.run("import time; time.sleep(999)", time_limit=0.02).result == "time limit"
    dodger = (
        "import signal\nfor s in signal.SIGPROF, signal.SIGXCPU: signal.signal(s, signal.SIG_IGN)\nwhile 1: 0"
    )
    assert bench.run(dodger, time_limit=1).result == "time limit"


@pytest.mark.parametrize(
    "more",
    [
        "if __name__ == '__main__': assert f(2) == 4",
        "def test_two(): assert f(2) == 4",
        "def check(got, want): assert got == want\nfor x in [2]: check(f(x), 4)",
        "def check(candidate): assert candidate(2) == 4\nif __name__ == '__main__': check(f)",
    ],
)
def test_every_test_of_a_script_runs(bench, more):
    tests = f"assert f(1) == 2\n{more}"
    assert bench.run("def f(x): return 2 * x\nif __name__ == '__main__': 1 / 0", tests).passed
    assert bench.run("def f(x): return 2", tests).result == "wrong answer"
