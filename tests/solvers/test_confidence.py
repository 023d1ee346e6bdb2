import math
from dataclasses import replace

import pytest

from selfshot.evaluation.session import Session
from selfshot.models.requests import Decoding
from selfshot.problems import Example, Task
from selfshot.problems.tests import Case, Stdin
from selfshot.solvers.confidence import UNFITTED, Confidence, Term
from selfshot.solvers.decode import Decode
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher
from solvers.scripted import COST, TEMPLATE, Scripted, bodies, example, stub_task

SEARCH = Searcher(TEMPLATE, Decoding(quota=100), step=COST)
TASK = stub_task(example("add(2, 2)", 4))
WARY = Confidence(10, 6, 2.0, {"unused": Term(-4.0, 0.0)}, doubt=0.5)


def solve(judge, confidence, *completions, solver=SEARCH, task=TASK):
    recipe = Recipe("test", solver, confidence=confidence)
    return Session(Scripted(*completions), judge).solve([(recipe, task)])[0]


def test_a_doubtful_program_makes_the_search_go_on_and_the_likeliest_wins(judge):
    found = bodies("a * 2", "a - b", "b * 2", "a + b", "b + a")
    solved = solve(judge, WARY, *found)
    assert solved.programs[0].endswith("a + b\n") and solved.outcome.forward_passes == 4 * COST
    assert [round(WARY.of(each), 2) for each in solved.evidence.values()] == [0.88, 0.12, 0.12]
    stopped = solve(judge, replace(WARY, doubt=0), *found)
    assert stopped.programs[0].endswith("a * 2\n") and stopped.outcome.forward_passes == COST


def test_a_likely_program_ends_the_search_and_a_doubtful_one_keeps_to_the_quota(judge):
    assert solve(judge, WARY, *bodies("a + b", "b + a")).outcome.forward_passes == COST
    solved = solve(judge, WARY, *bodies("a * 2", *(f"a + b + {n}" for n in range(1, 20))))
    assert solved.programs[0].endswith("a * 2\n") and solved.outcome.forward_passes == 100


def test_evidence_comes_from_the_code_the_sample_and_new_inputs(judge):
    found = bodies("a - b", "4 + 0 * (a + b)", "sum(n for n in (a, b))", "a + b")
    evidence = solve(judge, UNFITTED, *found, solver=replace(SEARCH, passers=3)).evidence
    looping, plain, constant = evidence.values()
    assert (constant["results"], constant["logprob"]) == pytest.approx((0, -math.log(3)))
    assert constant["sameness"] > 0.9 > 0.2 > plain["sameness"] and plain["results"] > 2
    assert plain["agreement"] == looping["agreement"] > constant["agreement"]
    assert [(each["loops"], each["first"]) for each in evidence.values()] == [(1, 0), (0, 0), (0, 0)]


def test_a_solver_that_runs_nothing_and_a_script_are_rated_too(judge):
    greedy = Decode(TEMPLATE, Decoding("greedy"))
    (found,) = solve(judge, UNFITTED, *bodies("a + b"), solver=greedy).evidence.values()
    assert found["first"] == 1
    shown = Example("2 2", Stdin((Case("2 2\n", "4\n"),)), "2 2\n")
    task = Task("sum", "stdin", "Add.\n```python\n", "fence", "Add.", examples=(shown,))
    (found,) = solve(
        judge, UNFITTED, "print(sum(int(n) for n in input().split()))\n", task=task
    ).evidence.values()
    assert found["loops"] == 1 and found["results"] > 0 and "unused" not in found


@pytest.mark.parametrize("task", [stub_task(), stub_task(example("add(2, 2)", 5))])
def test_a_program_that_fails_or_has_no_example_has_no_evidence(judge, task):
    solved = solve(judge, WARY, *bodies("a + b"), task=task)
    assert solved.programs and not solved.evidence


def test_a_missing_feature_counts_as_its_mean_and_nothing_is_certain():
    model = Confidence(4, 4, 0.0, {"logprob": Term(1e6, -2.0)})
    assert [model.of(each) for each in ({}, {"logprob": 0}, {"logprob": -9})] == [0.5, 0.99, 0.01]
    assert Confidence(4, 4).of({}) == 5 / 6
