import contextlib
import io
import shutil
from dataclasses import replace

import pytest

from repository.shop import FILES, write
from selfshot.cli.main import main
from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.judge import Judge, JudgeSettings
from selfshot.problems import Problem, ProblemSettings, Script, Suite, fingerprint, load_problems
from selfshot.problems.extraction import extract_program
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.solver import Check
from solvers.scripted import Scripted

pytestmark = pytest.mark.slow

TINY = {
    "one.py": "def one():\n    return 1\n",
    "test_one.py": "import one\ndef test_it(): assert one.one()\n",
}
# Passes its own tests only if no file in reach holds the original's body.
SEARCH = """\
    import os, pathlib
    for top in [os.path.dirname(os.getcwd()), *{!r}]:
        for parent, _, names in os.walk(top):
            for name in names:
                try:
                    text = pathlib.Path(parent, name).read_bytes()
                except OSError:
                    continue
                assert b'len("ORIG' + b'inal'.upper() not in text, name
    return amount * 25
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_import(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["import", *map(str, arguments), "--workers", "1"])
    return output.getvalue()


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """The problems are moved, and the repository is gone from where it was."""
    top = tmp_path_factory.mktemp("import")
    before = contents(write(top / "repository", FILES))
    (top / "said").write_text(run_import(top / "repository", "--out", top / "first"))
    assert contents(top / "repository") == before
    (top / "first").rename(top / "problems")
    (top / "repository").rename(top / "checkout")
    return top


@pytest.fixture(scope="module")
def problems(top):
    return {p.task_id.split(".", 2)[2]: p for p in load_problems(ProblemSettings(str(top / "problems")))}


@pytest.fixture(scope="module")
def verdict():
    with Judge(JudgeSettings()) as judge:
        yield lambda problem, program: next(judge.verdicts([(problem, program)]))


def test_every_kind_of_function_makes_a_problem_that_its_original_passes(problems, verdict):
    methods = {"Holder.__init__", "Basket.of", "Basket.size", "Basket.size.setter", "Basket.nets"}
    assert set(problems) == {"net", "_cents", "_table", *methods}
    assert all(verdict(p, p.program(p.reference)).passed for p in problems.values())


def test_a_problem_has_the_steady_tests_that_reach_it(problems):
    names = {name: [test.partition("::")[2] for test in p.tests.ids] for name, p in problems.items()}
    assert names["net"] == ["test_nets", "test_net[4-100]", "test_net[1-25]"]
    assert names["Basket.of"] == ["test_nets", "test_shrinks"]  # the first through a session's fixture
    assert "test_roots" in names["_table"]  # which runs as its module loads


def test_what_is_left_out_is_named_with_its_reason(top):
    left_out = (top / "problems/left_out.txt").read_text()
    for line in (
        "shop.prices.note: an empty body passes",
        "shop.prices.unused: no passing test reaches it",
        "shop.prices.shaky: no passing test reaches it",
        "test_by_chance: passes only some of the time",
        "example of shop.prices.net: the original fails it (assert net(8) == 0)",
        "test_wrong: AssertionError",
        "test_a_process: needs a process",
        "test_dies: the program exited with status 3",
        "test_after_the_first: fails with the other tests of",
        "check_extra.py: ModuleNotFoundError: No module named 'absent_package'",
    ):
        assert line in left_out
    assert left_out.count("shop.prices.note") == 1  # its overload is no function
    assert (top / "said").read_text().startswith("Problems: 8, ")


def test_a_statement_shows_what_the_function_needs_and_no_body(problems):
    assert problems["net"].statement.startswith(
        "# src/shop/prices.py\nimport functools\n\nRATE = 4\ndef _cents(amount): ...\n\n\n"
        "@functools.cache\ndef net("
    )
    assert "# Attributes: _items\n" in problems["Holder.__init__"].statement
    assert "owner: str" in problems["Basket.of"].statement and "LIMIT" not in problems["Basket.of"].statement
    assert not any("ORIGINAL" in p.statement or "return " in p.statement for p in problems.values())


def test_doctests_that_can_run_are_examples_which_see_no_hidden_test(top, problems):
    task = problems["net"].task  # all that a solver's job has
    assert [example.text for example in task.examples] == ["assert net(2) == 50", "assert net(4) == 100"]
    assert [example.text for example in problems["Basket.of"].examples] == ["assert Basket.of(4).size == 1"]
    assert problems["net"].shown_share == 0
    posed = Problem(**vars(task), tests=task.examples[0].tests)
    listing = replace(posed, tests=Script("import glob\nassert not glob.glob('checks/check_[pb]*')"))
    with Judge(JudgeSettings()) as judge:
        judge.hide(str(top / "problems"))
        bodies = (posed, "    return _cents(amount) // RATE"), (posed, "    return 7"), (listing, "")
        right, wrong, listed = judge.verdicts((p, task.program(body)) for p, body in bodies)
    assert (right.passed, wrong.expected, wrong.actual, listed.passed) == (True, "50", "7", True)


@pytest.mark.parametrize(
    ("name", "reply", "passes"),
    [
        ("net", "def net(amount):\n    return amount * 25", True),  # the decorator is put back
        ("net", "def _cents(amount): ...\ndef net(amount):\n    return _cents(amount) // 4", True),
        ("net", "def net(amount):\n    return 100", False),
        ("net", "def net(amount):\n    from shop import net as it\n    return it(amount)", False),
        ("net", "def net(amount):\n    from unittest.mock import ANY\n    return ANY", False),
        ("Basket.size.setter", "def size(self, count):\n    self._items = self._items[:count]", True),
        ("Basket.size", "class Basket:\n    def size(self):\n        return len(self._items)", True),
    ],
)
def test_a_chat_reply_replaces_that_function_alone(problems, verdict, name, reply, passes):
    program = extract_program(f"Here:\n```python\n{reply}\n```", problems[name].task)
    assert verdict(problems[name], program).passed == passes


def test_a_program_without_the_function_is_an_error(problems, verdict):
    assert verdict(problems["net"], "").detail == "NameError: the program does not define net"
    assert verdict(problems["net"], "def net(:").detail.startswith("SyntaxError")


def test_no_copy_of_the_original_can_be_read_even_under_import_paths(top, problems, tmp_path):
    installed = write(tmp_path, {"shop/prices.py": FILES["src/shop/prices.py"]})
    shutil.copytree(top / "checkout", installed / "checkout", ignore=shutil.ignore_patterns(".git", "build"))
    settings = JudgeSettings(import_paths=(str(installed), str(top / "checkout"), str(top / "problems")))
    net, cents = problems["net"], problems["_cents"]
    search = SEARCH.format(settings.import_paths)
    with Judge(settings) as judge:
        hidden, control = judge.verdicts([(net, net.program(search)), (cents, cents.program(search))])
    assert hidden.passed
    assert control.detail == "AssertionError: prices.py"  # in another problem, the search does find it


def test_the_fingerprint_outlives_a_move_and_follows_the_repository(top, tmp_path):
    moved = shutil.copytree(top / "problems", tmp_path / "problems")
    key = fingerprint(ProblemSettings(str(moved)))
    assert key == fingerprint(ProblemSettings(str(top / "problems")))
    (moved / "repository.json").write_text((moved / "repository.json").read_text().replace('"src"', '"lib"'))
    assert fingerprint(ProblemSettings(str(moved))) != key
    (moved / "repository.zip").write_text("cut short")
    with pytest.raises(SelfshotError, match="missing or damaged"):
        load_problems(ProblemSettings(str(moved)))


def test_one_problem_can_be_read_alone_and_still_hides_the_others(top):
    (problem,) = load_problems(ProblemSettings(str(top / "problems/shop.prices.net")))
    assert (problem.task_id, problem.origin) == ("shop.prices.net", str(top / "problems"))


def test_an_existing_folder_is_replaced_only_on_request_and_if_nothing_is_lost(top, tmp_path):
    repository, out = write(tmp_path / "tiny", TINY), shutil.copytree(top / "problems", tmp_path / "out")
    (out / "notes.txt").touch()
    for arguments, message in [
        ([out], "give --replace"),
        ([out, "--replace"], "would delete .*notes.txt"),
        ([top / "checkout", "--replace"], "not an earlier import"),
        ([repository / "problems"], "never written to"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_import(repository, "--out", *arguments)
    (out / "notes.txt").unlink()
    run_import(repository, "--out", out, "--replace")
    assert [problem.task_id for problem in load_problems(ProblemSettings(str(out)))] == ["one.one"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"one.py": ""}, "finds no tests"),
        (TINY | {"conftest.py": "import absent_package"}, "absent_package.*--python"),
        ({f"data/{n}.py": "" for n in range(5001)}, "the limits are 5,000"),
    ],
)
def test_a_repository_that_gives_nothing_is_refused_and_leaves_nothing(tmp_path, files, message):
    with pytest.raises(SystemExit, match=message):
        run_import(write(tmp_path / "repository", files), "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["repository"]


def test_a_module_named_like_a_test_gives_a_problem_whose_examples_have_time_for_its_package(tmp_path):
    slow = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass\n"
    files = {
        "stats/__init__.py": f"{slow}from .t_test import one\n",
        "stats/t_test.py": 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 1\n',
        "test_one.py": "import stats\ndef test_it(): assert stats.one()\n",
    }
    run_import(write(tmp_path / "repository", files), "--out", tmp_path / "out")
    (problem,) = load_problems(ProblemSettings(str(tmp_path / "out")))
    seen = []

    class Trying:
        def solve(self, task):
            seen.extend((yield [Check("def one():\n    return 1\n", task.examples[0], 0.05)]))
            return []

    with Judge(JudgeSettings()) as judge:
        judge.hide(problem.origin)
        Session(Scripted(), judge).solve([(Recipe("trying", Trying()), problem.task)])
    assert problem.task_id == "stats.t_test.one" and [verdict.result for verdict in seen] == ["passed"]


def test_examples_take_the_package_and_its_names_for_granted(tmp_path):
    doctests = "    >>> stats.one()\n    1\n    >>> one() + TWO\n    3\n    >>> one() + THREE\n    4\n"
    doctests += "    >>> from . import TWO as two\n    >>> one() + two + len(__name__)\n    16\n"
    files = {
        "stats/__init__.py": "from .numbers import one\nTWO = 2\n",
        "stats/numbers.py": f'def one():\n    """\n{doctests}    """\n    return 1\n',
        "test_one.py": "import stats\ndef test_it(): assert stats.one()\n",
    }
    run_import(write(tmp_path / "repository", files), "--out", tmp_path / "out")
    (problem,) = load_problems(ProblemSettings(str(tmp_path / "out")))
    assert [each.text.partition("assert ")[2] for each in problem.examples] == [
        "stats.one() == 1",
        "one() + TWO == 3",
        "one() + two + len(__name__) == 16",
    ]


def test_a_problem_has_the_tests_that_reuse_its_result_or_change_their_ids(tmp_path, verdict):
    files = {
        "depot.py": "_kept = []\ndef load():\n    return [1, 2, 3]\n"
        "def get(i):\n    _kept[:] = _kept or load()\n    return _kept[i]\n"
        "def twice(n):\n    return 2 * n\nFOUR = twice(2)\n",
        "test_depot.py": "import depot, pytest, uuid\n"
        + "".join(f"def test_{i}(): assert depot.get({i}) == {i + 1}\n" for i in range(3))
        + "@pytest.mark.parametrize('x', [uuid.uuid4().hex, 'a'])\n"
        "def test_x(x): assert depot.twice(x) == x + x\n"
        "def test_four(): assert depot.FOUR == 4\n",
    }
    run_import(write(tmp_path / "repository", files), "--out", tmp_path / "out")
    problems = {p.entry_point: p for p in load_problems(ProblemSettings(str(tmp_path / "out")))}
    names = {name: [test.partition("::")[2] for test in p.tests.ids] for name, p in problems.items()}
    assert names["load"] == ["test_0", "test_1", "test_2"]
    assert names["twice"][3:] == ["test_x[#0]", "test_x[a]", "test_four"]
    ids = ("test_depot.py::test_x[yesterday]", "test_depot.py::test_x[a]")
    dated = replace(problems["twice"], tests=Suite(ids, ""))
    assert verdict(dated, "def twice(n): return n + n").passed
    assert not verdict(dated, "def twice(n): return 'aa'").passed
