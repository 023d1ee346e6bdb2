from dataclasses import replace
from types import SimpleNamespace

import pytest

from fewshot.fakes import STYLE, candidate, judged, problem, score
from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot import ablation, held_out, ranking, stages
from selfshot.experiments.fewshot.candidates import Pool, Rule, choose_candidates, short_names
from selfshot.experiments.fewshot.split import Split
from selfshot.models.requests import Decoding
from selfshot.search.branches import Branch

PROBLEMS = {f"T/{n}": problem(n) for n in range(1, 7)}
TASKS = list(PROBLEMS.values())
INPUTS = ["T/1", "T/2", "T/3"]
# Correct samples in ten, by candidate and target. T/1 is the easy problem.
CELLS = {"1-1": {2: 1, 3: 1}, "1-2": {2: 4, 3: 2}, "2-1": {1: 9, 3: 0}, "3-1": {1: 7, 2: 1}}
CANDIDATES = [candidate(name) for name in CELLS]


def scores(cells):
    return {name: [score(*cell) for cell in row.items()] for name, row in cells.items()}


def pool_of(*found, rule="first", seed=0, broken=()):
    generated = [judged(PROBLEMS["T/1"], *found)]
    return choose_candidates(generated, PROBLEMS, STYLE, Rule(2, rule, seed), broken, lambda _: True)


def met(pairs, role=""):
    return [task.task_id for recipe, task in pairs if recipe.name.startswith(role)]


FOUND = [
    ("    return 9\n", False),
    ("    return 1\n", True, -8.0),
    ("    return 1\n\n", True, -1.0),
    ("    return 2\n", True, -6.0),
    ("    return 3\n", True, -2.0),
]


def test_candidates_are_the_first_distinct_correct_samples_named_by_their_place():
    assert [one.name for one in pool_of(*FOUND).candidates] == ["1-2", "1-4"]


def test_the_other_rule_keeps_the_highest_mean_log_probability():
    pool = pool_of(*FOUND, rule="logprob")
    assert [one.name for one in pool.candidates] == ["1-4", "1-5"]
    assert pool.first.name == "1-2"


def test_the_random_baseline_is_drawn_from_all_correct_samples():
    assert {pool_of(*FOUND, seed=seed).random.name for seed in range(20)} == {"1-2", "1-4", "1-5"}


def test_a_failing_reference_is_never_a_demonstration():
    assert [one.name for one in pool_of(*FOUND).references] == ["1 reference"]
    assert pool_of(*FOUND, broken={"T/1"}).references == ()


def test_no_correct_sample_at_all_is_an_error_with_a_remedy():
    with pytest.raises(SelfshotError, match=r"solved none.*raise `quota`"):
        pool_of(("    return 9\n", False))


def test_names_keep_the_whole_id_where_the_end_is_ambiguous():
    assert short_names(["a/1", "b/1"]) == {"a/1": "a/1", "b/1": "b/1"}


def test_a_candidate_is_tried_on_every_input_problem_but_its_own():
    trials = ranking.pairwise(CANDIDATES, [PROBLEMS[task] for task in INPUTS], STYLE, Decoding())
    assert [(r.name, t.task_id) for r, t in trials] == [
        (n, f"T/{p}") for n, row in CELLS.items() for p in row
    ]


def test_a_candidate_is_not_tried_on_its_own_problem_under_another_id():
    inputs = [PROBLEMS["T/1"], replace(PROBLEMS["T/1"], task_id="twin"), PROBLEMS["T/2"]]
    assert met(ranking.pairwise([candidate("1-1")], inputs, STYLE, Decoding())) == ["T/2"]


def test_a_candidates_own_cell_is_its_problems_mean_over_the_others():
    ranked = ranking.rank(CANDIDATES, scores(CELLS), INPUTS)
    expected = {
        "1-2": 0.8 + 0.4 + 0.2,
        "2-1": 0.9 + 0.2 + 0.0,
        "1-1": 0.8 + 0.1 + 0.1,
        "3-1": 0.7 + 0.1 + 0.1,
    }
    assert [entry.name for entry in ranked] == list(expected)
    assert [3 * entry.metrics["pass@1"] for entry in ranked] == pytest.approx(list(expected.values()))


def test_ties_go_to_the_earlier_candidate_whatever_the_rounding():
    tied = {"1-1": {2: 3, 3: 0}, "1-2": {2: 1, 3: 2}}  # 0.1 + 0.2 > 0.3
    assert [entry.name for entry in ranking.rank(CANDIDATES[:2], scores(tied), INPUTS)] == ["1-1", "1-2"]


def test_references_and_no_prompt_enter_no_imputed_mean():
    reference = replace(candidate("1-0"), name="1 reference")
    cells = CELLS | {"no prompt": {1: 0, 2: 0, 3: 0}, "1 reference": {2: 10, 3: 10}}
    none, unranked = ranking.entries([None, reference], CANDIDATES, scores(cells), INPUTS)
    assert none.metrics["pass@1"] == 0
    assert unranked.metrics["pass@1"] == pytest.approx((0.8 + 1 + 1) / 3)


def test_halving_gives_the_full_quota_to_the_survivors_alone():
    many = [candidate(f"1-{n}") for n in range(9)]
    asked = []

    def evaluate(survivors, decoding):
        asked.append((len(survivors), decoding.quota))
        return scores({one.name: {2: int(one.name[2:]), 3: 0} for one in survivors})

    ranked = ranking.rank_adaptively(many, INPUTS, Decoding(quota=900), evaluate)
    assert asked == [(9, 100), (3, 300), (2, 900)]
    assert [entry.order for entry in ranked] == list(range(9))[::-1]


def test_halvings_winner_is_shown_on_every_input_problem_though_its_rivals_dropped_out():
    cells = {"1-1": {2: 4, 3: 4}, "1-2": {2: 3, 3: 3}, "2-1": {1: 1, 3: 0}, "3-1": {1: 1, 2: 0}}
    many = [candidate(name) for name in cells]
    winner, *_ = ranking.rank_adaptively(many, INPUTS, Decoding(quota=900), lambda *_: scores(cells))
    assert (winner.name, winner.metrics["pass@1"]) == ("1-1", pytest.approx(0.3))


def test_a_subset_uses_only_its_own_candidates_and_columns():
    one, two, three = ablation.ablate(ranking.rank(CANDIDATES, scores(CELLS), INPUTS), INPUTS)
    assert one.winners == {"1-1": 1, "2-1": 1, "3-1": 1}
    assert two.winners == {"1-2": 2, "2-1": 1}
    assert (three.winners, three.sampled) == ({"1-2": 1}, False)


def test_a_subset_without_candidates_picks_no_prompt():
    first, *_ = ablation.ablate(ranking.rank(CANDIDATES[:2], scores(CELLS), INPUTS), INPUTS)
    assert first.winners == {"1-1": 1, "no prompt": 2}


def test_too_many_subsets_are_sampled(monkeypatch):
    monkeypatch.setattr(ablation, "MAX_SUBSETS", 2)
    sizes = ablation.ablate(ranking.rank(CANDIDATES, scores(CELLS), INPUTS), INPUTS)
    assert [(sum(size.winners.values()), size.sampled) for size in sizes] == [
        (2, True),
        (2, True),
        (1, False),
    ]


def finalists_of(candidates, cells):
    references = (replace(candidate("1-0"), name="1 reference"),)
    pool = Pool(tuple(candidates), references, candidates[0], candidates[0], ())
    return held_out.name_finalists(pool, ranking.rank(candidates, scores(cells), INPUTS))


def test_two_shot_is_the_best_of_two_problems_with_the_best_last():
    shown = finalists_of(CANDIDATES, CELLS | {"1-1": {2: 4, 3: 1}})
    assert {role: [one.name for one in shown[role]] for role in held_out.PAPER} == {
        "none": [],
        "best": ["1-2"],
        "second": ["1-1"],
        "two-shot": ["2-1", "1-2"],
        "reference": ["1 reference"],
        "worst": ["3-1"],
    }


def test_a_lone_candidate_has_no_rivals():
    assert not {"second", "two-shot", "worst"} & set(finalists_of(CANDIDATES[:1], CELLS))


def test_only_the_primary_pair_meets_the_unsolved_problems_and_nothing_meets_the_input_set():
    split = Split(tuple(INPUTS), ("T/4",), abridged=True)
    trials = held_out.trials(held_out.PAPER, finalists_of(CANDIDATES, CELLS), split, TASKS, STYLE, Decoding())
    for role in held_out.PAPER:
        assert met(trials, role) == (["T/4", "T/5", "T/6"] if role in ("none", "best") else ["T/4"])


def test_an_input_problem_under_another_id_is_not_tested():
    problems = PROBLEMS | {"twin": replace(PROBLEMS["T/1"], task_id="twin")}
    split = Split(tuple(INPUTS), ("T/4", "twin"), abridged=True)
    trials = held_out.trials(
        held_out.PAPER, finalists_of(CANDIDATES, CELLS), split, list(problems.values()), STYLE, Decoding()
    )
    assert set(met(trials)) == {"T/4", "T/5", "T/6"}


def test_the_dropped_problems_complete_a_rivals_scores_outside_the_input_set():
    arguments = (
        ["worst"],
        finalists_of(CANDIDATES, CELLS),
        Split(tuple(INPUTS), ("T/4",), abridged=True),
        TASKS,
        STYLE,
        Decoding(),
    )
    trials = held_out.trials(*arguments) + held_out.trials(*arguments, dropped=True)
    assert met(trials) == ["T/4", "T/5", "T/6"]


def test_the_tree_takes_a_verdict_only_from_the_same_sample():
    branches = [Branch(0, None, (), 0.0, text) for text in ("    return 1\n", "    return 7\n", None)]
    found = judged(PROBLEMS["T/1"], ("    return 9\n", False), ("    return 1\n", True))
    selection = SimpleNamespace(ranking=[candidate("1-2")])
    (trace,) = stages.tree([found], selection, SimpleNamespace(tree=lambda _: branches))
    assert [limb.passed for limb in trace.limbs] == [True, None, None]
