from dataclasses import replace

import pytest

from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.models.backend import Capabilities
from selfshot.models.requests import Decoding
from selfshot.models.served.bodies import sample_count
from selfshot.models.settings import ModelSettings
from selfshot.problems import Example, Problem
from selfshot.problems.tests import Script
from selfshot.search.local_model import LocalModel
from selfshot.solvers.built_in import built_in_recipes, default_recipe
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from solvers.scripted import CHAT, COST, TEMPLATE, Scripted, bodies, example, prose_task, run, stub_task

SEARCH = Searcher(TEMPLATE, Decoding(quota=100), step=COST)
FIVE = example("add(2, 3)", 5)
WRONG = bodies(*(f"a - b - {number}" for number in range(50)))
VARIANTS = ("signature", "docstring", "chat")


def test_an_easy_problem_costs_one_greedy_decode(judge):
    assert run(SEARCH, stub_task(FIVE), Scripted(*bodies("a + b", "b + a")), judge) == (["a + b"], COST)


def test_the_search_stops_at_the_first_passer(judge):
    backend = Scripted(*bodies("a - b", "a * b", "a + b", "b + a"))
    assert run(SEARCH, stub_task(FIVE), backend, judge) == (["a + b", "a - b", "a * b"], 3 * COST)


def test_an_unsolved_problem_spends_the_quota_and_keeps_greedy(judge):
    programs, passes = run(SEARCH, stub_task(FIVE), Scripted(*WRONG), judge)
    assert (programs[0], passes) == ("a - b - 0", 100)


def test_an_exhausted_tree_ends_the_search(judge):
    assert run(SEARCH, stub_task(FIVE), Scripted(*WRONG[:2]), judge)[1] == 2 * COST


def test_poses_share_one_quota_with_greedy(judge):
    backend = Scripted(*WRONG)
    assert run(replace(SEARCH, poses=VARIANTS, pruned=True), prose_task(FIVE), backend, judge)[1] == 100
    assert [request.decoding.quota for request in backend.batches[-1]] == [30, 30, 30]


def test_greedy_is_the_first_branch_where_a_pose_is_the_prompt_itself(judge):
    backend = Scripted(*WRONG)
    run(replace(SEARCH, poses=VARIANTS, pruned=True), stub_task(FIVE), backend, judge)
    assert {(r.decoding.method, r.pruning) for r in backend.requests} == {("hpb", "later"), ("hpb", "all")}


def test_the_program_that_passes_most_wins(judge):
    task = stub_task(example("add(2, 2)", 4), FIVE, example("add(1, 1)", 99))
    assert run(SEARCH, task, Scripted(*bodies("a * b", "a - b", "a + b")), judge)[0][0] == "a + b"


@pytest.mark.parametrize(
    "wrong",
    [
        [example("add(3, 3)", 9)],
        [example("add(3, 3)", 9), example("add(4, 4)", 16)],
        [Example("add(x) gives y", Script("assert add(x) == y"))],
    ],
)
def test_wrong_examples_do_not_cost_what_greedy_solves(judge, wrong):
    assert run(SEARCH, stub_task(FIVE, *wrong), Scripted(*bodies("a + b", "a * b")), judge)[0][0] == "a + b"


def test_copying_a_wrong_example_does_not_pass_it(judge):
    task = stub_task(example("add(2, 3)", 7))
    assert run(SEARCH, task, Scripted(*bodies("a + b", "7")), judge)[0] == ["a + b"]


def test_empty_and_broken_programs_are_dropped(judge):
    backend = Scripted("", "    pass\n", "    return (a\n", "    break\n", *bodies("a + b"))
    assert run(SEARCH, stub_task(), backend, judge)[0] == ["a + b"]


def test_only_greedy_has_the_whole_time_limit(judge):
    slow = "    import time\n    while time.process_time() < 0.2: pass\n    return a + b\n"
    search = replace(SEARCH, time_limit=0.05)
    assert run(search, stub_task(FIVE), Scripted(slow, *bodies("b + a")), judge)[0] == ["a + b"]
    assert run(search, stub_task(FIVE), Scripted(WRONG[0], slow), judge)[0][0] == "a - b - 0"


@pytest.mark.parametrize("imports", ["import time, msgspec", "import time; from msgspec import json"])
def test_a_program_that_imports_a_package_has_the_whole_time_limit(imports, judge):
    slow = f"    {imports}\n    while time.process_time() < 0.3: pass\n    return a + b\n"
    search = replace(SEARCH, time_limit=0.05)
    assert run(search, stub_task(FIVE), Scripted(WRONG[0], slow), judge)[0][0] == "a + b"


def test_a_greedy_program_longer_than_a_branch_is_still_the_first(judge):
    class Long(Scripted):
        def outcome(self, request):
            outcome = super().outcome(request)
            return (
                replace(outcome, samples=outcome.samples[1:]) if request.decoding.method == "hpb" else outcome
            )

    assert run(SEARCH, stub_task(FIVE), Long(*bodies("a + b", "a + 3")), judge) == (["a + b"], 2 * COST)


def test_without_an_entry_point_each_of_the_stubs_functions_must_be_written(judge):
    stub = "def add(a, b):\n    pass\n\n\ndef less(a, b):\n    pass\n"
    task = replace(prose_task(), stub=stub, entry_point=None)
    half = stub.replace("pass", "return a + b", 1)
    assert run(SEARCH, task, Scripted(stub, half, half.replace("pass", "return a - b")), judge)[0] == [
        "a - b"
    ]


def test_the_menu_takes_the_distance_for_hpb_and_lets_a_sample_be_as_long_as_greedy():
    recipes = built_in_recipes(TEMPLATE, Scripted().capabilities, Decoding(distance=7, max_tokens=99))
    searches = [recipe.solver.decoding for recipe in recipes if isinstance(recipe.solver, Searcher)]
    assert {(each.method, each.distance) for each in searches} == {("hpb", 7), ("sampling", 99)}


def test_counted_samples_double_up_to_their_number(judge):
    backend = Scripted(*(f"Here:\n```python\ndef add(a, b):\n{body}```" for body in WRONG))
    run(Searcher(CHAT, Decoding("sampling", samples=6)), stub_task(FIVE), backend, judge)
    assert [request.decoding.samples for request in backend.requests] == [None, 2, 4, 6]


def test_a_caller_may_supply_the_context(judge):
    backend = Scripted(*bodies("a - b", "a + b"))
    search = replace(SEARCH, template=Template("# Use the plus sign.\n{problem}"), poses=VARIANTS)
    assert run(search, stub_task(FIVE), backend, judge)[0][0] == "a + b"
    assert all("plus sign" in str(request.context) for request in backend.requests)


def test_only_as_many_searches_go_on_as_the_cache_holds(judge):
    backend = Scripted(*WRONG[:3], cache_tokens=300)
    tasks = [stub_task(FIVE, name=f"{n}", stub=f"# {n}\ndef add(a, b):\n") for n in range(5)]
    solved = Session(backend, judge).solve([(Recipe("test", SEARCH), task) for task in tasks])
    first, *later = map(len, backend.batches)
    assert (first, max(later)) == (5, 2)
    assert [len(each.programs) for each in solved] == [3] * 5


def test_a_search_with_greedy_decoding_is_refused():
    with pytest.raises(SelfshotError, match="HPB or sampling"):
        Searcher(TEMPLATE, Decoding("greedy"))


@pytest.mark.parametrize("template", [TEMPLATE, CHAT])
def test_repair_shows_the_failing_example_and_its_result(judge, template):
    class Teachable(Scripted):
        def outcome(self, request):
            told = all(part in str(request.context) for part in ("a * b", FIVE.text, "The result is 6"))
            self.completions = bodies("a + b" if told else "a * b")
            return super().outcome(request)

    task = stub_task(example("add(2, 2)", 4), FIVE)
    assert run(Repair(template, Decoding("greedy")), task, Teachable(), judge) == (
        ["a + b", "a * b"],
        2 * COST,
    )


def test_repair_gives_up_after_its_rounds(judge):
    backend = Scripted(*WRONG)
    assert run(Repair(TEMPLATE, Decoding("greedy"), rounds=2), stub_task(FIVE), backend, judge)[0] == [
        "a - b - 0"
    ]
    assert len(backend.requests) == 3


def test_a_server_is_asked_only_what_it_can_answer(judge):
    served, backend = Capabilities(logprobs=False, remote=True), Scripted(*WRONG)
    recipes = [*built_in_recipes(CHAT, served), default_recipe(CHAT, served)]
    Session(backend, judge).solve([(recipe, stub_task(FIVE)) for recipe in recipes])
    assert all(sample_count(r.decoding) for r in backend.requests)


@pytest.mark.real_model
def test_the_default_recipe_solves_what_greedy_does_not(judge, tmp_path):
    model = LocalModel(ModelSettings(store=str(tmp_path), dtype="float32"))
    stub = (
        'def add(a, b):\n    """Join a list and a tuple.\n    >>> add([1], (2, 3))\n    [1, 2, 3]\n    """\n'
    )
    task = stub_task(example("add([1], (2, 3))", [1, 2, 3]), stub=stub)
    recipes = [
        Recipe("greedy", Decode(TEMPLATE, Decoding("greedy"))),
        default_recipe(TEMPLATE, model.capabilities, 300),
    ]
    hidden = Problem(**vars(task), tests=Script("assert add([4, 5], (6,)) == [4, 5, 6]"))
    programs = [each.programs[0] for each in Session(model, judge).solve([(r, task) for r in recipes])]
    assert [verdict.passed for verdict in judge.attempts([(hidden, p) for p in programs])] == [False, True]
