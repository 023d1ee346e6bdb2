import venv

import pytest

from selfshot.errors import SelfshotError
from selfshot.judge import JudgeSettings, Verdict
from selfshot.problems import ProblemSettings, load_problems

RIGHT, WRONG = "def double(x):\n    return 2 * x\n", "def double(x):\n    return x + 1\n"
TESTS = """\
import pytest
from solution import double

@pytest.mark.parametrize("x", [1, 2])
def test_doubles(x, factor, offset, tmp_path, capsys, monkeypatch):
    (tmp_path / "x").write_text("x")
    assert double(x) == factor * x + offset

def test_refuses_none():
    with pytest.raises(TypeError):
        double(None)

@pytest.mark.skip
def test_later():
    import not_written_yet
"""
FIXTURE = "import pytest\n@pytest.fixture\ndef {}(): return {}\n"


@pytest.fixture
def judge_folder(bench, tmp_path):
    def judge(program, tests=TESTS, judge=bench.judge, conftest=""):
        (folder := tmp_path / "tasks" / "double").mkdir(parents=True, exist_ok=True)
        (folder / "stub.py").write_text("def double(x):\n    ...\n")
        (folder / "solution.py").write_text(RIGHT)
        (folder / "test_double.py").write_text(tests)
        (folder / "conftest.py").write_text(FIXTURE.format("factor", 2) + conftest)
        (folder.parent / "conftest.py").write_text(FIXTURE.format("offset", 0))
        [problem] = load_problems(ProblemSettings(str(folder.parent)))
        [verdict] = judge.verdicts([(problem, program)])
        return verdict

    return judge


def test_fixtures_and_parameters_work_and_the_first_failure_is_named(judge_folder):
    assert judge_folder(RIGHT) == Verdict("passed")
    assert judge_folder(WRONG) == Verdict("wrong answer", "test_double.py::test_doubles[2]", "4", "3")
    assert judge_folder("double = lambda x: 2 * (x or 0)").test == "test_double.py::test_refuses_none"


@pytest.mark.parametrize(
    ("program", "result", "detail"),
    [
        ("def double(:", "error", "SyntaxError"),
        ("", "error", "ImportError: cannot import name 'double'"),
        ("import absent_module", "error", "ModuleNotFoundError"),
        ("import sys; sys.exit(0)", "error", "pytest stopped"),
        ("import os; double = lambda x: os._exit(0)", "error", "the program exited"),
        (
            "import pytest; double = lambda x: pytest.skip() if x == 2 else 2 * x",
            "error",
            "RuntimeError: the program",
        ),
        (
            "import pytest; double = lambda x: pytest.xfail() if x == 2 else 2 * x",
            "error",
            "RuntimeError: the program",
        ),
        (
            "import pytest; double = lambda x: pytest.exit('', 0) if x == 2 else 2 * x",
            "error",
            "pytest stopped",
        ),
        ("import pytest; pytest.skip(allow_module_level=True)", "error", "Skipped"),
        ("from unittest.mock import ANY; double = lambda x: x + 0 and ANY", "wrong answer", ""),
        ("double = lambda x: bytes(2**31)", "memory limit", ""),
    ],
)
def test_a_program_cannot_pass_by_leaving_or_skipping(judge_folder, program, result, detail):
    verdict = judge_folder(program)
    assert verdict.result == result
    assert (verdict.detail or "").startswith(detail)


@pytest.mark.parametrize(
    "tests",
    ["", "import pytest\ndef test_a(): pytest.skip()", "import pytest\npytest.importorskip('absent')"],
)
def test_none_collected_or_all_skipped_never_passes(judge_folder, tests):
    assert judge_folder(RIGHT, tests).detail.startswith("no test ran")


def test_a_program_that_breaks_conftest_is_the_one_at_fault(judge_folder):
    assert judge_folder("1 / 0", conftest="import solution").detail == "ZeroDivisionError: division by zero"


def test_a_broken_import_or_missing_fixture_is_named(judge_folder):
    with pytest.raises(SelfshotError, match=r"double cannot run .*`from acme import rates`.*import_paths"):
        judge_folder("def double(:", "import solution\nfrom acme import rates\ndef test_a(): assert rates")
    with pytest.raises(SelfshotError, match="no fixture 'mocker'"):
        judge_folder(RIGHT, "def test_a(mocker): assert mocker")


def test_mocks_and_wildcards_of_the_tests_are_left_alone(judge_folder):
    tests = """from unittest.mock import MagicMock
import pytest, solution
class Anything:
    __eq__ = lambda *_: True
def test_a():
    mock = MagicMock()
    assert [solution.double(0.1), 0] == [pytest.approx(0.2), Anything()]
    assert mock.mock_calls == []"""
    assert judge_folder(RIGHT, tests) == Verdict("passed")


def test_conftest_may_prepare_imports_and_name_plugins(judge_folder, bench_with, tmp_path):
    (library := tmp_path / "tasks" / "library").mkdir(parents=True)
    (library / "acme.py").write_text("import os\nos.environ['MODE']\n" + FIXTURE.format("rate", 2))
    judge, tests = bench_with(import_paths=(str(library),)).judge, "def test_a(rate): assert rate == 2"
    conftest = "import os\nos.environ['MODE'] = 'test'\npytest_plugins = ['acme']"
    assert judge_folder(RIGHT, tests, judge, conftest) == Verdict("passed")
    with pytest.raises(SelfshotError, match="`import acmee` fails"):
        judge_folder(RIGHT, tests, judge, conftest.replace("acme", "acmee"))


def test_import_paths_are_importable_and_their_code_is_in_the_key(judge_folder, bench_with, tmp_path):
    (tmp_path / "acme.py").write_text("TWO = 2")
    settings = {"import_paths": (str(tmp_path),)}
    tests = "import acme, solution\ndef test_a(): assert solution.double(1) == acme.TWO"
    assert judge_folder(RIGHT, tests, bench_with(**settings).judge).passed
    assert (
        "PermissionError"
        in judge_folder("from tasks.double.solution import *", tests, bench_with(**settings).judge).detail
    )
    key = JudgeSettings(**settings).key()
    (tmp_path / "acme.py").write_text("TWO = 3")
    assert len({key, JudgeSettings(**settings).key(), JudgeSettings().key()}) == 3


def test_another_interpreter_needs_none_of_our_packages(judge_folder, bench_with, tmp_path):
    venv.create(tmp_path / "own env", symlinks=True)
    python = str(tmp_path / "own env/bin/python")
    [site] = tmp_path.glob("own env/lib/*/site-packages")
    (site / "acme.py").write_text("TWO = 2")
    bench = bench_with(python=python)
    assert bench.run("from acme import TWO", "assert TWO == 2").passed
    assert bench.run("import msgspec").detail.startswith("ModuleNotFoundError")
    with pytest.raises(SelfshotError, match="`import pytest` fails"):
        judge_folder(RIGHT, judge=bench.judge)
    key = JudgeSettings(python=python).key()
    (site / "acme-2.dist-info").mkdir()
    assert len({key, JudgeSettings(python=python).key(), JudgeSettings().key()}) == 3
    with pytest.raises(SelfshotError, match="no interpreter at"):
        JudgeSettings(python=python + "9").key()


def task(folder, **files):
    files = {"stub": "def double(x):\n    ...\n"} | files
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return load_problems(ProblemSettings(str(folder)))[0]


def test_a_stub_may_import_its_neighbour_and_an_unused_script_may_be_broken(bench, tmp_path):
    problem = task(
        tmp_path,
        stub="from shapes import TWO\ndef double(x):\n    ...\n",
        shapes="TWO = 2",
        make_data="import absent_package",
        test_it="from solution import double\ndef test_it(): assert double(2) == 4",
    )
    assert list(bench.judge.verdicts([(problem, problem.program("    return TWO * x"))])) == [
        Verdict("passed")
    ]


def test_a_helpers_missing_package_is_named(bench, tmp_path):
    problem = task(tmp_path, helper="import absent_package", test_it="import helper\ndef test_it(): assert 1")
    with pytest.raises(SelfshotError, match="absent_package"):
        bench.judge.broken([problem], refuse_unusable=True)


@pytest.mark.parametrize("line", ["from helper import absent", "open('absent.txt')"])
def test_tests_that_no_program_can_pass_are_flagged_without_a_reference(bench, tmp_path, line):
    problem = task(tmp_path, helper="", test_it=f"{line}\ndef test_it(): assert 1")
    assert "absent" in bench.judge.broken([problem])[problem.task_id].detail


def test_async_tests_without_a_plugin_are_named(judge_folder):
    with pytest.raises(SelfshotError, match="async"):
        judge_folder(RIGHT, "async def test_a(): assert 1")


def test_editing_the_configuration_keeps_the_key_where_the_working_folder_is_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = JudgeSettings(import_paths=(".",))
    before = settings.key()
    (tmp_path / "config.yaml").write_text("quota: 5")
    assert settings.key() == before
    (tmp_path / "acme.py").touch()
    assert settings.key() != before


def test_data_under_import_paths_enters_the_key_and_results_do_not(tmp_path):
    settings, data = JudgeSettings(import_paths=(str(tmp_path),)), tmp_path / "want.txt"
    data.write_text("1")
    before = settings.key()
    (tmp_path / "results").mkdir()
    for name in "summary.json", "report.html":
        (tmp_path / "results" / name).touch()
    assert settings.key() == before
    data.write_text("22")
    assert settings.key() != before
