"""What enters the training set, and in what form."""

import ast
import json
from dataclasses import replace

import pytest

from improve import sums
from selfshot.evaluation.trials import Judged, Trial
from selfshot.judge import Judge, JudgeSettings
from selfshot.models.local.card import describe
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Decoding, Outcome, Sample
from selfshot.models.settings import ModelSettings
from selfshot.optimizers.tune.lessons import answer, lessons
from selfshot.optimizers.tune.programs import Verified, cleaned, matches_values, select
from selfshot.problems import ProblemSettings, load_problems
from selfshot.problems.loading import ProblemSet, fingerprint
from selfshot.problems.overlap import lookalikes
from selfshot.problems.splitting import Splitter, TrainAndTest, WithValidation
from selfshot.problems.task import Home
from selfshot.search.stop import end_of
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Style
from selfshot.solvers.solver import programs_of

ROOT = {
    "task_id": 700,
    "text": "Write a function for the whole square root.",
    "code": "def root(n):\n  return int(n ** 0.5)",
    "test_list": ["assert root(49) == 7", "assert root(17) == 4", "assert root(0) == 0"],
}
ECHO = {
    "id": "e",
    "question": "Print the sum.",
    "input_output": json.dumps({"inputs": ["3 4\n", "5 6\n"], "outputs": ["7\n", "11\n"]}),
}


def problem(tmp_path, row):
    return load_problems(ProblemSettings(sums.write(tmp_path / "p.jsonl", [row])))[0]


def prompt(format):
    return Decode(Style(format=format).template(), Decoding("greedy"))


def test_comments_docstrings_and_trailing_calls_go_and_strings_stay(tmp_path):
    written = (
        '# roots\nimport math\n\n\ndef root(n):\n    """The root.\n\n    Whole."""\n    # first\n'
        "    mark = '# kept'  # gone\n\n    text = '''a\n\n    b'''\n"
        "    return math.isqrt(n)\n\nprint(root(4))\n"
    )
    assert cleaned(written, problem(tmp_path, ROOT)) == (
        "import math\n\n\ndef root(n):\n    mark = '# kept'\n    text = '''a\n\n    b'''\n"
        "    return math.isqrt(n)\n"
    )
    task = problem(tmp_path, sums.row(3))
    assert cleaned(task.prompt + "    # add\n    return x + 3\n", task) == task.prompt + "    return x + 3\n"


@pytest.mark.parametrize(
    ("row", "program", "matches"),
    [
        (ROOT, "def root(n):\n if n == 49:\n  return 7\n return n // 4", True),
        (ROOT, "def root(n):\n return 7 if n == 49 else n // 4", True),
        (ROOT, "def root(n):\n return {49: 7, 17: 4}.get(n, 0)", True),
        (ROOT, "def root(n):\n if n:\n  return True\n return True", True),
        (ROOT, "def root(n):\n if n == 0:\n  return 0\n return int(n ** 0.5)", False),
        (ROOT, "def root(n):\n if n % 50 == 49:\n  return 7\n return int(n ** 0.5)", False),
        (ECHO, "if input() == '3 4':\n print(7)\nelse:\n print(11)", True),
        (ECHO, "print(sum(map(int, input().split())))", False),
        (ECHO, "a, b = input().split()\nif a > b:\n print(-1)\nelse:\n print(a, b)", False),
        (ECHO, "import sys\nif not (a := input()):\n print('NO')\nsys.stdout.write(a)", False),
        (ECHO, "input()\nprint(7)", True),
    ],
)
def test_a_program_that_matches_the_tests_values_is_known(tmp_path, row, program, matches):
    assert matches_values(ast.parse(program), problem(tmp_path, row)) == matches


@pytest.mark.parametrize(
    "effect", ["n.sort()", "n.size = 0", "del n[0]", "raise ValueError", "yield n", "pass"]
)
def test_a_repositorys_function_may_return_a_constant_if_it_has_an_effect(tmp_path, effect):
    imported = replace(problem(tmp_path, ROOT), home=Home("key", "m", "m.py", 1))
    tree = ast.parse(f"def root(n):\n if not n:\n  return None\n {effect}")
    assert matches_values(tree, imported) == (effect == "pass")


def test_the_set_has_the_first_few_distinct_programs_that_pass_as_they_are_learned(tmp_path):
    root = problem(tmp_path, ROOT)
    bodies = [
        "return n // 7",
        "return {49: 7, 17: 4, 0: 0}[n]",
        "'7'\n    return int(root.__doc__) if n > 20 else n // 4",  # passes only with its docstring
        "a = n ** 0.5\n    return int(a)",
        "b = n**0.5  # again\n    return int(b)",
        "if n < 0:\n        return -n\n    a = n ** 0.5\n    return int(a)",
        "return round(n ** 0.5)",
        "return n ** 0.5 // 1",
    ]
    programs = tuple(f"def root(n):\n    {body}\n" for body in bodies)
    with Judge(JudgeSettings()) as judge:
        verdicts = tuple(judge.verdicts((root, program) for program in programs))
        assert [verdict.passed for verdict in verdicts] == [False] + [True] * 7
        trial = Judged(Trial("gather", "700", None), Outcome((), 0, 0, 0), programs, verdicts)
        assert [each.program for each in select([trial], {"700": root}, judge, 2)] == [
            programs[3],
            programs[6],
        ]


@pytest.mark.parametrize("format", ["completion", "chat"])
@pytest.mark.parametrize("kind", ["mbpp", "humaneval", "stdin"])
def test_a_model_that_writes_an_answer_gets_the_program(tmp_path, kind, format):
    task = problem(tmp_path, {"mbpp": ROOT, "humaneval": sums.row(3), "stdin": ECHO}[kind]).task
    program = {
        "mbpp": "import math\n\n\ndef root(n):\n    return math.isqrt(n)\n",
        "humaneval": task.prompt + "    return x + 3\n",
        "stdin": "print(sum(map(int, input().split())))\n",
    }[kind]
    request = prompt(format).request(task)
    taught = answer(task, program, request)
    written = (taught + "x" * taught.endswith("\n")).encode()
    end = end_of(written, request.stop, starts_line=True, task=request.task)
    assert end is not None
    (found,) = programs_of(task, request, Outcome((Sample(written[:end].decode(), 0, 0, 0),), 0, 0, 0))
    assert ast.dump(ast.parse(found.text)) == ast.dump(ast.parse(program))


def test_each_epoch_has_each_problem_and_the_loss_is_on_the_answer(tmp_path, tiny_model):
    vocabulary, task = Vocabulary(describe(ModelSettings(str(tiny_model)))), problem(tmp_path, ROOT).task
    programs = [Verified(str(n), f"def root(n):\n    return int(n ** 0.{n})\n") for n in range(5)]
    tasks = {each.task_id: task for each in programs}
    taught = lessons(programs, tasks, prompt("completion"), vocabulary, {}, 2, 0)
    texts = [
        b"".join(vocabulary.texts[token] for _, token in each.targets).decode().strip() for each in taught
    ]
    assert sorted(texts[:5]) == sorted(texts[5:]) == [each.program + "```" for each in programs]
    assert texts[:5] != texts[5:]


def test_a_reworded_problem_is_known_by_its_name_its_example_or_its_words(tmp_path):
    def task(text, name, value):
        tests = [f"assert {name}({value}) == 7", f"assert {name}(0) == 0"]
        return problem(tmp_path, ROOT | {"text": text, "code": f"def {name}(n): ...", "test_list": tests})

    held = [task("Write a function to round down the square root of a whole number.", "int_root", 49)]
    tasks = {
        "name": task("Find the side of the largest square.", "Int_Root", 50),
        "example": task("How many rows has the grid?", "rows", 49),
        "words": task("Write a python function to round down a whole number's second root.", "down", 51),
        "other": task("Write a function to count the digits of a whole number.", "digits", 10**6),
    }
    assert lookalikes(tasks, held) == {"name", "example", "words"}
    assert not lookalikes({str(n): task(f"Sum {'x' * n}.", "int_root", n) for n in range(3, 6)}, held)


def test_no_test_problem_of_either_mbpp_file_trains_or_validates(shared):
    def problems(name, **own):
        settings = ProblemSettings(str(shared / "data/mbpp" / name), **own)
        return ProblemSet(settings, fingerprint(settings))

    main = problems("sanitized-mbpp.json", problem_split="test")
    division = Splitter(WithValidation(TrainAndTest(0.75)), main, [problems("mbpp.jsonl")]).division
    train, validation = (
        {int(name.split("/")[1]) for name in part} for part in (division.train, division.validation)
    )
    assert len(division.test) == 257 and len(train | validation) + sum(division.left_out.values()) == 474
    assert validation <= set(range(511, 601)) and train.isdisjoint(range(11, 601))
    assert train.isdisjoint({608, 649, 658, 673, 704, 716, 800, 841, 924, 970})  # test problems, reworded
