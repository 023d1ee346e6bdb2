import pytest

from selfshot.errors import SelfshotError
from selfshot.models.requests import Decoding
from selfshot.search.tree import TooLongError
from selfshot.solvers.repair import Repair
from solvers.scripted import TEMPLATE, Scripted, bodies, example, run, stub_task

TASK = stub_task(example("add(2, 3)", 5))


class Narrow(Scripted):
    def __init__(self, characters):
        super().__init__(*bodies("a - b"))
        self.characters = characters

    def room(self, request):
        return max(0, self.characters - len(request.context))

    def outcome(self, request):
        if not self.room(request):
            raise TooLongError("too long")
        return super().outcome(request)


def test_a_repair_that_outgrows_the_context_ends_the_solver_and_not_the_run(judge):
    repair = Repair(TEMPLATE, Decoding("sampling", samples=1))
    assert run(repair, TASK, Narrow(100), judge) == (["a - b"], 10)
    with pytest.raises(TooLongError):
        run(repair, TASK, Narrow(10), judge)


class Raises:
    def solve(self, task):
        return task.tests


class ReturnsText:
    def solve(self, task):
        return ["def add(a, b): ..."]


class YieldsOne:
    def solve(self, task):
        yield TEMPLATE.request(task, Decoding())


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (Raises, r"AttributeError.*'tests'.*test_faults.py, line \d+"),
        (ReturnsText, "a list of Programs"),
        (YieldsOne, "a list of Requests"),
    ],
)
def test_a_mistake_in_a_users_solver_is_named(solver, message, judge):
    with pytest.raises(SelfshotError, match=message):
        run(solver(), TASK, Scripted(), judge)
