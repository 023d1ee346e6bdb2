"""`solve` and `api.solve` under a recipe with a confidence."""

from dataclasses import replace

import pytest

from repository.test_call import STUB
from repository.test_lone import ADD
from selfshot import api
from selfshot.solvers.decode import Decode
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.recipe_file import Origin, read_recipe, write_recipe
from server.mock_server import MockServer
from server.test_account import llama
from serving.calling import writing
from solvers.scripted import CHAT
from solvers.test_confidence import SEARCH, WARY

RECIPE = Recipe("search", SEARCH, programs=1, confidence=WARY)
GREEDY = Decode(CHAT, api.Decoding("greedy"))


@pytest.fixture
def recipe(tmp_path):
    write_recipe(path := tmp_path / "rated.json", RECIPE, Origin("chosen", "v2"))
    return path


def test_solve_takes_the_likeliest_program_and_says_how_likely(solve, model, recipe):
    model("a * 2", "a + b")
    ran = solve(f"add.py --recipe {recipe}", ADD)
    assert "Confidence: 88% that it is right" in ran.said and "weak evidence" not in ran.said
    assert "Confidence" not in solve(f"add.py --recipe {recipe} --model other", ADD).said


def test_only_a_passing_program_of_the_recipes_model_has_a_confidence(model, recipe):
    model("a * 2", "a + b")
    solution = api.solve(STUB, recipe=recipe)
    assert "a + b" in solution.program and solution.confidence == pytest.approx(0.88, abs=0.01)
    assert api.solve("def add(a, b): ...", "assert add(1, 2) == 3", recipe=recipe).confidence > 0.8
    two = api.solve(STUB + STUB.replace("add", "plus"), recipe=recipe)
    assert two.confidence == pytest.approx(solution.confidence**2)
    without = [
        api.solve(STUB),
        api.solve(STUB, recipe=recipe, model=api.ModelSettings("other", "v2")),
        api.solve(STUB, recipe=recipe, model=api.ModelSettings("chosen", "v3")),
        api.solve(STUB, "assert add(1, 2) == 9", recipe=recipe),
        api.solve("def add(a, b): ...", recipe=recipe),
    ]
    assert [(each.passed, each.confidence) for each in without] == [
        *[(True, None)] * 3,
        (False, None),
        (None, None),
    ]


def test_a_server_that_answers_to_any_name_must_serve_the_recipes_model(recipe, tmp_path):
    with MockServer(writing("a + b")) as server:
        served = api.ModelSettings("m", base_url=server.url)
        server.pages |= llama()
        account = api.open_generator(replace(served, store=str(tmp_path / "store"))).settings.account
        write_recipe(recipe, replace(RECIPE, solver=GREEDY), Origin("m", served=True, account=account))
        assert api.solve(STUB, recipe=recipe, model=served).confidence > 0.8
        server.pages |= llama(size=2)
        other = api.solve(STUB, recipe=recipe, model=served)
    assert other.passed and other.confidence is None


def test_a_confidence_is_read_as_it_was_written_unless_it_rests_on_nothing(recipe):
    assert read_recipe(recipe)[0] == RECIPE
    write_recipe(recipe, replace(RECIPE, confidence=replace(WARY, passing=0, right=0)), Origin("m"))
    assert read_recipe(recipe)[0].confidence is None
    write_recipe(recipe, RECIPE, None)
    assert read_recipe(recipe)[0].confidence is None


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"unused"', '"unsued"', "no feature `unsued`"),
        ('"doubt"', '"dout"', "confidence has no setting `dout`"),
        ('"right": 6', '"right": 60', "`right` must lie between"),
    ],
)
def test_a_mistake_in_a_confidence_is_named(recipe, before, after, message):
    recipe.write_text(recipe.read_text().replace(before, after))
    with pytest.raises(api.SelfshotError, match=message):
        read_recipe(recipe)
