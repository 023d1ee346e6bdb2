import collections

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from engine.oracle import assert_same, found, request
from selfshot.models.local.choice import choose, largest
from selfshot.models.local.queries import Draw, Prefix, Top, unpack


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(1, 150), st.sampled_from([3, 20]))
def test_samples_depend_on_the_seed_and_not_on_the_batch(model, seed, quota, distance):
    asked = request(method="sampling", seed=seed, quota=quota, distance=distance)
    [alone] = model(batch_size=1).generate([asked])
    [_, batched] = model().generate([request(quota=30), asked])
    assert_same(batched, found(alone))
    assert batched.unfinished == alone.unfinished
    assert quota <= alone.forward_passes < quota + distance


def test_another_seed_or_problem_gives_other_samples(model):
    requests = [request(method="sampling", **other) for other in ({}, {"seed": 1}, {"name": "other"})]
    assert len({outcome.samples for outcome in model().generate(requests)}) == 3


def test_whole_samples_follow_the_models_distribution(model, oracle):
    count = 3000
    [outcome] = model().generate([request(stop="none", method="sampling", samples=count, max_tokens=2)])
    context = tuple(oracle.tokenizer.encode(request().context)[:-1])
    firsts = [token for token, text in enumerate(oracle.texts) if text.startswith("\n")]
    expected = collections.Counter()
    for first, share in zip(firsts, oracle.logprobs(context)[firsts].double().softmax(0), strict=True):
        for second, then in enumerate(oracle.logprobs((*context, first)).double().softmax(0)):
            expected[oracle.texts[first][1:] + (oracle.texts[second] if second else "")] += float(
                count * share * then
            )
    seen = collections.Counter(sample.completion for sample in outcome.samples)
    assert set(seen) <= set(expected)
    common = [text for text in expected if expected[text] > 5]
    table = [[tally[text] for text in common] for tally in (seen, expected)]
    assert chisquare(*([*row, count - sum(row)] for row in table)).pvalue > 0.001


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (0.8, 0.95), (1.5, 0.3)])
def test_a_draw_follows_the_tempered_nucleus(temperature, top_p):
    count = 4000
    logprobs = torch.randn(150, generator=torch.Generator().manual_seed(0)).log_softmax(0)
    values, order = (logprobs.double() / temperature).softmax(0).sort(descending=True)
    kept = values.cumsum(0) - values < top_p
    draws = [Draw(Prefix.of([0]), temperature, top_p, str(seed)) for seed in range(count)]
    answers = choose(logprobs.repeat(count, 1), draws)()
    seen = torch.tensor([unpack(answer)[0][0] for answer in answers]).bincount(minlength=150)
    assert seen[order[~kept]].sum() == 0
    assert chisquare(seen[order[kept]], values[kept] / values[kept].sum() * count).pvalue > 0.001


@pytest.mark.parametrize("compiled", [False, True])
def test_ties_go_to_the_lowest_token_and_what_is_ruled_out_is_left_out(compiled):
    logits, root = torch.tensor([0.0, 2, 1, 2, 1, 2]).repeat(3, 1), Prefix.of([0])
    queries = [Top(root, 5), Top(root, 5, allowed=(4, 2, 3), known=[3]), Top(root, 1, known=[1])]
    found = [
        [token for token, _ in unpack(answer)] for answer in choose(logits, queries, compiled=compiled)()
    ]
    assert found == [[1, 3, 5, 2, 4], [2, 4], [3]]


@pytest.mark.parametrize("size", [5, 4096, 5003])
def test_the_quick_top_k_equals_torchs(size):
    scores = torch.randn(7, size, generator=torch.Generator().manual_seed(0))
    scores[0, -1] = 9
    assert torch.equal(largest(scores, 16)[1], scores.topk(min(16, size)).indices)


def test_greedy_is_hpbs_first_branch(model, oracle):
    [greedy] = model().generate([request(method="greedy")])
    assert_same(greedy, oracle.hpb(request(quota=1)))


def test_cut_off_sequences_are_samples_only_when_the_count_is_fixed(model):
    by_quota, by_count = model().generate(
        [
            request(stop="none", method="sampling", quota=40, distance=2),
            request(stop="none", method="sampling", samples=20, max_tokens=2),
        ]
    )
    assert by_quota.unfinished == sum(sample.truncated for sample in by_count.samples) > 0
    assert len(by_count.samples) == len(by_quota.samples) + by_quota.unfinished == 20
