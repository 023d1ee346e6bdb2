import numpy as np
import pytest
import torch

from selfshot.models.local import kernels, layers, logits
from selfshot.models.local.kernels import SparseAttention
from selfshot.models.local.products import Product

SHAPES = [(0, 4, 4), (1, 1, 1), (5, 7, 3), (13, 64, 130), (200, 1536, 48)]  # rows, inputs, outputs


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def layer(rows, inputs, outputs):
    torch.manual_seed(0)
    return torch.randn(rows, inputs), torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)


@pytest.mark.parametrize("published", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_product_is_torchs(shape, published):
    hidden, weight, bias = layer(*shape)
    weight = weight.to(published).float()
    expected = torch.nn.functional.linear(hidden, weight, bias)
    torch.testing.assert_close(Product(weight, bias)(hidden[None]), expected[None], atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_quantised_product_loses_little_more_than_its_weights_rounding(shape):
    hidden, weight, _ = layer(*shape)
    hidden[:1], weight[0] = 0, 0
    scales = (weight.abs().amax(1, keepdim=True) / 127).clamp(min=1e-30)
    expected = hidden @ ((weight / scales).round() * scales).T
    torch.testing.assert_close(Product(weight, None, quantised=True)(hidden), expected, atol=1e-3, rtol=0)


def test_a_quantised_product_of_the_largest_numbers_does_not_overflow():
    product = Product(torch.ones(1, 20_000), None, quantised=True)
    assert product(torch.full((1, 20_000), -3.0)).item() == pytest.approx(-60_000, rel=1e-3)


@pytest.mark.parametrize("quantised", [False, True])
def test_a_rows_product_depends_on_neither_its_batch_nor_the_threads(quantised, threads):
    hidden, weight, bias = layer(*SHAPES[-1])
    product = Product(weight, bias, quantised=quantised)
    threads(2)
    together = product(hidden)
    threads(1)
    assert torch.equal(together, torch.cat([product(row[None]) for row in hidden]))


@pytest.mark.parametrize(
    ("kv_heads", "group", "dim", "dtype"),
    [
        (3, 3, 64, torch.bfloat16),
        (1, 7, 80, torch.float32),
        (2, 1, 6, torch.float32),
        (1, 2, 5, torch.bfloat16),
    ],
)
def test_attention_along_paths_is_torchs(kv_heads, group, dim, dtype):
    torch.manual_seed(0)
    cache = torch.randn(50, 2, kv_heads, dim).to(dtype)
    paths = [np.random.default_rng(0).permutation(50)[:length] for length in (1, 2, 4, 7, 33)]
    queries = torch.randn(len(paths), kv_heads * group, dim) / dim**0.5
    for path, query, found in zip(paths, queries, SparseAttention(paths)(queries, cache), strict=True):
        keys, values = cache[path].float().repeat_interleave(group, 2).permute(1, 2, 0, 3)
        expected = torch.nn.functional.scaled_dot_product_attention(query[:, None], keys, values, scale=1)
        torch.testing.assert_close(found, expected[:, 0].to(dtype))


def test_a_rows_attention_depends_on_neither_its_batch_nor_the_threads(threads):
    torch.manual_seed(0)
    cache, queries = torch.randn(50, 2, 2, 6), torch.randn(9, 2, 6)
    paths = [np.r_[:shared, 50 - own : 50] for shared in (21, 0, 16) for own in (1, 16, 3)]
    threads(1)
    alone = torch.cat(
        [SparseAttention([path])(q[None], cache) for path, q in zip(paths, queries, strict=True)]
    )
    assert torch.equal(SparseAttention(paths)(queries, cache), alone)
    threads(2)
    torch.testing.assert_close(SparseAttention(paths)(queries, cache), alone)
    torch.testing.assert_close(SparseAttention(paths[:1])(queries[:1], cache), alone[:1])


def test_gating_is_torchs_far_from_zero_too():
    gates, out = torch.linspace(-200, 200, 4001)[None], torch.empty(1, 4001)
    kernels.gate(torch.cat([gates, torch.full_like(gates, 3)], 1).numpy(), out.numpy())
    torch.testing.assert_close(out, torch.nn.functional.silu(gates) * 3, atol=1e-30, rtol=1e-5)


def test_a_kernel_with_no_folder_for_its_cache_still_runs(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernels.compiled(lambda x: x + 1)(1) == 2


def test_a_torch_without_the_private_operations_gives_the_same_product(monkeypatch):
    torch.manual_seed(0)
    hidden, weight, bias = (part.bfloat16() for part in layer(3, 16, 8))
    expected, packer = torch.nn.functional.linear(hidden, weight, bias), layers.Packer(torch.bfloat16, 3)
    torch.testing.assert_close(packer.pack(weight, bias)(hidden), expected)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    torch.testing.assert_close(packer.pack(weight, bias)(hidden), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("vocabulary", [5, 64, 1001])
def test_the_highest_logits_are_computed_again_and_the_rest_kept(dtype, vocabulary):
    torch.manual_seed(0)
    hidden, weight = torch.randn(3, 21), torch.randn(vocabulary, 21).to(dtype)
    exact = hidden @ weight.float().T
    rounded, out = (exact + 0.5).round().to(dtype), torch.empty_like(exact)
    logits.refine(kernels.array(rounded), hidden.numpy(), kernels.array(weight), 8, out.numpy())
    is_high = rounded >= rounded.topk(min(8, vocabulary)).values[:, -1:]
    torch.testing.assert_close(out, torch.where(is_high, exact, rounded.float()))


@pytest.mark.parametrize("vocabulary", [1, 5, 128, 50_257])
def test_log_probabilities_are_those_of_float64(vocabulary):
    torch.manual_seed(0)
    given = torch.randn(3, vocabulary) * 5 + torch.tensor([[0], [-300], [300]])
    given[0, 1::3] = -torch.inf
    torch.testing.assert_close(logits.log_softmax(given.clone()), given.double().log_softmax(-1).float())


@pytest.mark.parametrize("fault", [torch.inf, torch.nan])
def test_one_logit_that_overflowed_spoils_its_whole_row_and_no_other(fault):
    given = torch.zeros(36, 35).fill_diagonal_(fault)
    spoilt = logits.log_softmax(given).isnan()
    assert spoilt[:35].all() and not spoilt[35].any()
    assert logits.largest(given, 4)[1].max() < 35


@pytest.mark.parametrize("vocabulary", [5, 130, 50_257])
def test_the_largest_scores_are_those_of_a_stable_sort(vocabulary):
    torch.manual_seed(0)
    scores = torch.randn(4, vocabulary)
    scores[1], scores[2, 3:], scores[3] = scores[1].round(), -torch.inf, torch.arange(vocabulary)
    expected, order = (part[:, :16] for part in scores.sort(descending=True, stable=True))
    values, places = logits.largest(scores, 16)
    assert torch.equal(values, expected)
    assert torch.equal(places[values.isfinite()], order[values.isfinite()])


def test_the_likeliest_tokens_do_not_depend_on_the_threads(threads):
    torch.manual_seed(0)
    given, found = torch.randn(9, 1001), []
    for count in 1, 2:
        threads(count)
        found.append(logits.largest(logits.log_softmax(given.clone()), 16))
    assert all(map(torch.equal, *found))
