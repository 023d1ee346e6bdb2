from dataclasses import replace

import pytest

from selfshot.models.requests import Decoding, Message
from selfshot.solvers.nearest import Nearest, NearestSearch, Pool
from selfshot.solvers.prompts import Demonstration, Template
from solvers.scripted import CHAT, TEMPLATE, Scripted, bodies, run, stub_task

STATEMENTS = {
    "1": "Write a function to reverse a string.",
    "2": "Write a function to sort a matrix by its rows.",
    "3": "Write a function to transpose a matrix.",
    "4": "Write a function to count vowels.",
}
POOL = Pool(tuple(Demonstration(n, f"train-1/{n}", text, f"code {n}\n") for n, text in STATEMENTS.items()), 2)


def task(statement, name="new"):
    return replace(stub_task(name=name), statement=statement)


def shown(asked):
    return [shot.name for shot in POOL.nearest(asked)]


def test_the_nearest_are_shown_with_the_very_nearest_last():
    assert shown(task("Write a function to sum the rows of a matrix.")) == ["3", "2"]


def test_a_problem_is_not_shown_its_own_solution_under_another_name_or_in_other_words():
    assert "3" not in shown(task("write a function to  TRANSPOSE a matrix"))
    assert shown(task("Transpose this matrix, please."))[-1] == "3"
    assert "3" not in shown(task("Transpose this matrix, please.", "Mbpp/3"))


@pytest.mark.parametrize("template", [TEMPLATE, CHAT])
@pytest.mark.parametrize(("kind", "method"), [(Nearest, "greedy"), (NearestSearch, "sampling")])
def test_the_model_reads_them_before_the_problem(kind, method, template, judge):
    backend = Scripted(*bodies("a + b"))
    run(kind(template, Decoding(method), pool=POOL), task("Sum the rows of a matrix."), backend, judge)
    context = str(backend.requests[0].context)
    assert context.index("code 3") < context.index("code 2") and "code 1" not in context


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Answer Key:\n\n{problem}", "New the problem.\n\n{problem}"),
        ("{problem}", "New the problem.\n\n{problem}"),
        ("Solve {problem} now", "New the problem.\n\n{problem} now"),
        ("Solve:\n```python\n{problem}\n```", "New the problem.\n```python\n{problem}\n```"),
        ("Solve:\n<task>{problem}</task>", "New the problem.\n<task>{problem}</task>"),
    ],
)
def test_a_new_instruction_leaves_the_problem_in_its_place(before, after):
    assert Template(before).instructed("New {problem}.") == Template(after)
    assert Template((Message("user", before),)).instructed("New {problem}.").context[0].content == after
