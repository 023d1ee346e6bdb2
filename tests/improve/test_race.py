from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfshot.evaluation.trials import Judged, Trial
from selfshot.experiments.improve.figures import curve
from selfshot.models.backend import Capabilities
from selfshot.models.requests import Cost, Decoding, Outcome
from selfshot.models.settings import ModelSettings
from selfshot.models.tariff import Tariff
from selfshot.optimizers import race
from selfshot.optimizers.prompts import FoundPrompts, Prompt
from selfshot.optimizers.sizing import Priced
from selfshot.problems import Task
from selfshot.solvers.built_in import built_in_recipes
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe import Recipe


def scores(marks, passes=None, costs=None):
    passes = passes or [100] * len(marks)
    rows = enumerate(zip(marks, passes, costs or passes, strict=True))
    return [Priced(str(i), 1, int(m), 1, int(m), 0, p, cost=cost, tokens=p) for i, (m, p, cost) in rows]


def standings(**marks):
    return {name: scores(each) for name, each in marks.items()}


def test_a_narrow_lead_does_not_unseat_an_earlier_recipe_and_a_clear_one_does():
    assert race.winner(standings(greedy="100000", a="110000", b="111100")) == "a"
    assert race.winner(standings(greedy="100000", a="110000", b="111110")) == "b"


def test_a_recipe_must_solve_more_than_the_baseline():
    assert race.winner(standings(greedy="1100", a="0011", b="1000")) == "greedy"
    assert race.winner(standings(greedy="1100", a="1100", b="1110")) == "b"


def test_those_clearly_behind_leave_after_the_pilot_but_never_the_baseline():
    assert race.finalists(standings(greedy="0000", a="1000", b="1111", c="1100")) == ["greedy", "b", "c"]
    assert race.winner(standings(greedy="000000", left="111", b="100000")) == "b"


def test_the_final_is_what_the_rest_of_the_budget_pays_for_at_the_dearest_problem():
    pilot = {"greedy": scores("00", [10, 30]), "a": scores("00", [100, 170]), "out": scores("00", [45, 45])}
    assert [race.final_size(pilot, ["greedy", "a"], budget) for budget in (300, 999, 1000)] == [0, 2, 3]


def test_the_budget_is_charged_the_prompt_of_every_call_that_a_search_made():
    found = Outcome((), forward_passes=50, unfinished=0, prompt_tokens=100)
    billed = Judged(Trial("hpb", "0", None), found, (), (), searches={"only": Cost(900, 60)})
    assert race.tokens([Priced.of_trial(billed, Tariff("tokens"))]) == 960


@given(st.lists(st.integers(1, 300), min_size=2, max_size=200))
def test_the_raised_quota_keeps_the_mean_within_its_bound(spent):
    quota = race.affordable(scores("0" * len(spent), spent), 300)
    assert 300 <= quota <= 1200 and fmean(quota if each == 300 else each for each in spent) <= 300


def test_what_easy_problems_leave_goes_to_the_hard_ones():
    assert race.affordable(scores("01" * 200, [300, 100] * 200), 300) == 479


def test_the_best_hpb_and_the_best_sampling_are_tested_beside_a_winner_that_is_neither():
    recipes = built_in_recipes(Style().template(), Capabilities(logprobs=True, remote=False))
    marks = {"greedy": "00000"} | {recipe.name: "00000" for recipe in recipes}
    marks |= {"repair": "11111", "plain choosing": "10000", "sampling at 1.0": "01000"}
    chosen = race.entrants(recipes, standings(**marks) | {"greedy": scores("00000", [50] * 5)}, 300)
    assert [each.name for each in chosen] == ["repair", "plain choosing", "sampling at 1.0"]
    assert chosen[1].of(recipes).solver.decoding.quota == chosen[1].quota > 300


def test_the_curve_runs_from_greedy_to_the_search():
    greedy, search = scores("100", [10, 20, 30]), scores("110", [10, 80, 300])
    assert curve(search, greedy) == [(20, 1), (20, 1), (170 / 3, 2), (130, 2)]


def test_the_winners_own_prompt_is_the_one_that_is_exported():
    template = Style().template()
    made = FoundPrompts(tuple(Prompt(name, template) for name in ("instruction", "instruction + shots")))
    searches = built_in_recipes(template, Capabilities(logprobs=True, remote=False))[:1]
    recipes = made.joining([Recipe("greedy", Decode(template, Decoding("greedy"))), *searches])
    for winner in "instruction + shots", f"instruction + shots + {searches[0].name}":
        marks = {recipe.name: "00000" for recipe in recipes} | {winner: "11111"}
        chosen = [each.of(recipes) for each in race.entrants(recipes, standings(**marks), 300)]
        assert [each.name for each in chosen if type(each.solver) is Decode] == ["instruction + shots"]


@pytest.mark.parametrize(
    ("values", "unit", "cost"),
    [
        ({}, "passes", 500),
        ({"price_input": 1, "price_output": 4}, "passes", 500),
        ({"base_url": "http://x"}, "tokens", 1100),
        ({"base_url": "http://x", "price_input": 0, "price_output": 0}, "tokens", 1100),
        ({"base_url": "http://x", "price_input": 1, "price_output": 4}, "money", 1400e-6),
        (
            {"base_url": "http://x", "price_input": 1, "price_output": 4, "price_cache_read": 0.1},
            "money",
            680e-6,
        ),
    ],
)
def test_cost_is_money_or_else_a_servers_tokens_or_else_time(values, unit, cost):
    tariff = Tariff.of(ModelSettings(**values))
    assert (tariff.unit, tariff.cost(Cost(1000, 100, cache_read=800))) == (unit, pytest.approx(cost))


def served_race(**costs):
    """Greedy solves none of 40 problems for 100 each. A recipe solves so many, and all cost it the same."""
    served = built_in_recipes(Style().template(), Capabilities(logprobs=True, remote=True))
    recipes = [Recipe("greedy", Decode(Style().template(), Decoding("greedy"))), *served]
    given = {name.replace("_", " "): value for name, value in costs.items()}
    rows = {r.name: given.get(r.name, (0, 100 if r.name == "greedy" else 300)) for r in recipes}
    return recipes, {n: scores("1" * won + "0" * (40 - won), costs=[c] * 40) for n, (won, c) in rows.items()}


def test_the_pilot_is_smaller_where_each_branch_pays_for_the_prompt():
    recipes, _ = served_race()
    tasks = [Task(str(n), "function", "x" * 900, "dedent", "x" * 900) for n in range(50)]

    def problems(unit, recipes):
        return len(race.Race(200_000, 300, 800, Tariff(unit)).pilot(recipes, tasks)) // len(recipes)

    sampling = [each for each in recipes if each.name in ("search", "sampling at 0.7")]
    assert problems("tokens", sampling) == problems("passes", sampling)
    assert 0 < problems("tokens", recipes) <= problems("passes", recipes) / 2


def test_a_lead_that_was_bought_does_not_win():
    assert race.entrants(*served_race(search=(10, 300), pruned_HPB=(20, 900)), 300)[0].name == "search"
    assert race.entrants(*served_race(search=(10, 300), pruned_HPB=(20, 300)), 300)[0].name == "pruned HPB"


def test_the_rivals_are_sized_to_cost_what_the_search_does():
    recipes, marks = served_race(search=(10, 500), pruned_HPB=(0, 900), plain_choosing=(0, 900))
    search, hpb, sampling = race.entrants(recipes, marks, 300)
    assert (search.quota, hpb.quota, sampling.name, sampling.quota) == (None, 150, "sampling at 0.7", 600)
    assert sampling.of(recipes).solver.decoding.samples == 12


def test_mean_cost_sizes_the_winner_and_bars_what_cannot_be_made_cheaper():
    recipes, marks = served_race(search=(10, 300), repair=(30, 700))
    assert race.entrants(recipes, marks, 300)[0].name == "repair"
    assert race.entrants(recipes, marks, 300, 600)[0] == race.Entrant("search", 900)
    assert race.entrants(recipes, marks, 300, 100)[0].name == "greedy"
