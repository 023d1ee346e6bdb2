import json

import msgspec
import pytest

from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.split import SplitRule, choose, parse

POOL = [f"T/{n}" for n in range(37)]


def test_every_fifth_problem_from_the_first_is_input_as_in_the_paper():
    split = choose(POOL, None, None, abridged=True)
    assert split.input == tuple(f"T/{n}" for n in (0, 5, 10, 15, 20, 25, 30, 35))
    assert len(split.held_out) == 29


@pytest.mark.parametrize("size", [2, 3, 36])
@pytest.mark.parametrize("seed", [None, 0, 1])
def test_a_split_of_any_size_has_each_problem_once(size, seed):
    split = choose(POOL, size, seed, abridged=True)
    assert len(split.input) == size
    assert sorted(split.input + split.held_out) == sorted(POOL)


def test_the_seed_decides_a_random_split():
    zero, again, one = (choose(POOL, None, seed, abridged=True) for seed in (0, 0, 1))
    assert zero == again != one
    assert zero != choose(POOL, None, None, abridged=True)


@pytest.mark.parametrize(("count", "size", "needed"), [(5, None, 6), (0, None, 6), (3, 3, 4)])
def test_too_few_problems_are_refused_with_the_number_needed(count, size, needed):
    with pytest.raises(SelfshotError, match=f"{count} were solved and {needed} are needed.*abridge_quota"):
        choose(POOL[:count], size, None, abridged=True)


def test_a_written_split_reads_back_the_same():
    split = choose(POOL, None, None, abridged=True)
    assert parse(msgspec.json.encode(split).decode(), "split.json") == split


def test_a_split_written_by_hand_may_have_integer_ids_and_other_fields():
    split = parse('{"input": [1, 2], "held_out": ["3"], "note": ""}', "mine.json")
    assert (split.input, split.held_out, split.abridged) == (("1", "2"), ("3",), False)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"input": ["a", "b"], "held_out": ["a"]}, "lists a twice"),
        ({"input": ["a"], "held_out": ["b"]}, "too small"),
        ({"input": ["a", "b"]}, "held_out"),
        ({"input": ["a", "b"], "held_out": ["c"], "version": 99}, "newer selfshot"),
    ],
)
def test_an_unusable_split_is_refused_by_cause(written, cause):
    with pytest.raises(SelfshotError, match=f"mine.json.*{cause}"):
        parse(json.dumps(written), "mine.json")


def test_a_split_of_other_problems_names_one():
    with pytest.raises(SelfshotError, match="lists T/35"):
        SplitRule(choose(POOL, None, None, abridged=True)).require_enough(POOL[:35])
