"""Every way of attending, against eager attention. What a GPU would run is run here on the CPU."""

import logging
import sys
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from engine.oracle import Oracle, assert_same, request, save_model
from selfshot.models.local import attention, layers
from selfshot.models.local.padded import Inputs, PaddedPass, size_for
from selfshot.models.local.queries import Prefix, Top

MODELS = {
    "gptj": ("gptj", {}),
    "gemma2": ("gemma2", {}),
    "gemma3": ("gemma3_text", {}),
    "mistral": ("mistral", {"sliding_window": 5}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
    "a window that Llama ignores": ("llama", {"sliding_window": 5}),
}
HOST_READS = {"item", "_local_scalar_dense", "is_nonzero", "nonzero"}


@pytest.fixture(scope="module", params=MODELS)
def reference(request, tmp_path_factory):
    architecture, overrides = MODELS[request.param]
    folder = save_model(tmp_path_factory.mktemp("model"), architecture, **overrides)
    return folder, Oracle(folder)


def by_definition(query, cache, slots, bounds, scale, window, cap):
    out = []
    for row, (start, end) in enumerate(zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)):
        seen = cache[slots[start:end][-window:]].repeat_interleave(query.shape[1] // cache.shape[2], 2)
        scores = torch.einsum("hd,shd->hs", query[row].float(), seen[:, 0].float()) * scale
        scores = cap * (scores / cap).tanh() if cap else scores
        out.append(torch.einsum("hs,shd->hd", scores.softmax(-1), seen[:, 1].float()))
    return torch.stack(out).to(cache.dtype)


class Card(TorchDispatchMode):
    """Stands in for CUDA. As there, a graph repeats its operations on the tensors that it captured."""

    def __init__(self):
        super().__init__()
        self.kernel, self.graph, self.sync_mode, self.replays = by_definition, None, 0, 0

    def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
        if self.sync_mode and operation.overloadpacket.__name__ in HOST_READS:
            raise RuntimeError("called a synchronizing CUDA operation")
        return self.launch(operation, *arguments, **options or {})

    def launch(self, operation, *arguments, **options):
        with _disable_current_modes():
            result = operation(*arguments, **options)
        if self.graph is not None:
            self.graph.steps.append((operation, arguments, options, result))
        return result

    @contextmanager
    def capture(self, graph, *_, **__):
        self.graph = graph
        yield
        self.graph = None


@pytest.fixture
def card(monkeypatch):
    card = Card()

    class Graph:
        def __init__(self):
            self.steps = []

        def replay(self):
            card.replays += 1
            for operation, arguments, options, result in self.steps:
                fresh = operation(*arguments, **options)
                pairs = [(result, fresh)] if torch.is_tensor(result) else zip(result, fresh, strict=True)
                for kept, new in pairs:
                    if kept.data_ptr() != new.data_ptr():
                        kept.copy_(new)

    def read(tree, query, cache, *options):
        return card.launch(card.kernel, query, cache, tree._inputs.slots, tree._inputs.bounds, *options)

    monkeypatch.setattr(PaddedPass, "read", read)
    for name, stand_in in {
        "Stream": nullcontext,
        "graph_pool_handle": tuple,
        "synchronize": tuple,
        "stream": lambda _: card,
        "CUDAGraph": Graph,
        "graph": card.capture,
        "get_sync_debug_mode": lambda: card.sync_mode,
        "set_sync_debug_mode": lambda mode: setattr(card, "sync_mode", mode),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return card


@pytest.fixture
def plain(new_model, monkeypatch):
    """Makes a model with the stock layers and masked attention, as a GPU's starts out."""
    monkeypatch.setattr(layers.Packer, "gains_on", lambda *_: False)

    def make(folder, **settings):
        local = new_model(model=folder, kv_memory_mb=1, **settings)
        local.engine()._compiled = False
        return local

    return make


@pytest.fixture
def kernels():
    pytest.importorskip("triton")
    from selfshot.models.local import triton_attention

    return triton_attention


@pytest.fixture
def interpreted(kernels, monkeypatch):
    """What TRITON_INTERPRET=1 does, which is too late to set once torch has imported Triton."""
    from triton.runtime import JITFunction, interpreter

    def call(function, *arguments, **options):
        patches = interpreter._patch_lang(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*arguments, **options)
        finally:
            patches.restore()

    monkeypatch.setattr(JITFunction, "__call__", call)
    monkeypatch.setattr(kernels, "kernel", interpreter.InterpretedFunction(kernels.kernel.fn))
    return kernels


def assert_searches_alike(local, oracle):
    asked = request("ab#" * 6 + "\n", "none", quota=30, distance=6, max_tokens=6)
    outcome = local.generate([asked])[0]
    assert_same(outcome, oracle.hpb(asked))
    assert_answers_alike(local.engine(), oracle)


def assert_answers_alike(engine, oracle):
    stem = (5, 6, 1, 2, 3, 4, 7, 3)
    sequences = [(*stem, 9, 2), stem[:3], (*stem, 4)]
    answers = engine.answer([Top(Prefix.of(tokens), 14) for tokens in sequences])
    for tokens, answer in zip(sequences, answers, strict=True):
        assert max(abs(logprob - oracle.logprobs(tokens)[token]) for token, logprob in answer) < 1e-4


def test_compiled_attention_equals_eager(reference, new_model):
    assert_searches_alike(new_model(model=reference[0]), reference[1])


def test_masked_attention_equals_eager(reference, plain):
    assert_searches_alike(plain(reference[0]), reference[1])


def test_replayed_graphs_equal_eager(reference, plain, card):
    local = plain(reference[0], batch_size=8)
    padded = local.engine().pad()
    assert_searches_alike(local, reference[1])
    assert padded.uses_graphs and card.replays > 5


@pytest.mark.parametrize("reference", ["gemma2", "gemma3", "mistral"], indirect=True)
def test_the_kernel_equals_eager(reference, plain, interpreted):
    engine = plain(reference[0]).engine()
    padded = engine.pad()
    padded.uses_graphs = False
    assert_answers_alike(engine, reference[1])
    assert padded.uses_kernel


@pytest.mark.parametrize(
    ("heads", "kv_heads", "dim", "dtype", "window", "cap"),
    [(2, 2, 256, torch.float16, 0, 0), (34, 2, 20, torch.float32, 70, 2), (3, 1, 64, torch.float32, 0, 50)],
)
def test_the_kernel_reads_long_scattered_paths(interpreted, heads, kv_heads, dim, dtype, window, cap):
    torch.manual_seed(0)
    query, cache = 3 * torch.randn(3, heads, dim).to(dtype), torch.randn(300, 2, kv_heads, dim).to(dtype)
    cache[0] = torch.nan  # an unused slot may hold anything
    slots, bounds = torch.randint(1, 300, (215,), dtype=torch.int32), torch.tensor([0, 150, 151, 215])
    arguments = query, cache, slots, bounds, dim**-0.5, window, cap
    tolerance = 1e-4 if dtype == torch.float32 else 3e-3
    torch.testing.assert_close(
        interpreted.attend(*arguments), by_definition(*arguments), atol=tolerance, rtol=0
    )


def test_the_kernel_compiles_for_an_h100_at_gptjs_shape(kernels, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    cache = torch.empty(1, 2, 16, 256, dtype=torch.float16)
    fixed = kernels.constants(cache[:, 0], cache) | {"SCALE": 1 / 16, "WINDOW": 1024, "CAP": 50.0}
    types = {"queries": "*fp16", "cache": "*fp16", "slots": "*i32", "bounds": "*i64", "out": "*fp16"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    source = triton.compiler.ASTSource(
        kernels.kernel, types | dict.fromkeys(fixed, "constexpr"), fixed, aligned
    )
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), kernels.LAUNCH)
    assert compiled.asm["cubin"] and compiled.metadata.shared <= 64 * 1024


@pytest.mark.parametrize("architecture", ["gptj", "llama", "gemma2"])
def test_a_16_bit_pass_at_real_width_reads_no_tensor_on_the_host(architecture, monkeypatch):
    """Tensors on the meta device have no values, so any such read raises."""
    config = transformers.AutoConfig.for_model(architecture, num_hidden_layers=2)
    with torch.device("meta"):
        options = {"dtype": torch.float16, "attn_implementation": attention.register()}
        model = transformers.AutoModelForCausalLM.from_config(config, **options).eval().requires_grad_(False)
    layers.Packer(torch.float16, 128).prepare(model)
    monkeypatch.setattr(PaddedPass, "read", lambda _, query, *__: query.contiguous())
    inputs = Inputs(192, 128, torch.empty(1, device="meta"), spare=0)
    tree = PaddedPass(attention.Cache(10), inputs)
    logits = attention.run_stock(model, inputs.tokens[None], inputs.positions[None], inputs.wanted, tree)
    assert (logits.shape, logits.dtype) == ((1, 128, config.vocab_size), torch.float32)


def test_passes_are_padded_to_a_few_sizes():
    rows = np.arange(1, 3073)
    sizes = np.array([size_for(int(count)) for count in rows])
    assert sorted(set(sizes))[:10] == [16, 32, 48, 64, 96, 128, 192, 256, 320, 384] and len(set(sizes)) == 32
    assert (sizes <= 1.125 * rows)[512:].all()
    assert (rows <= sizes).all() and (sizes <= np.maximum(1.5 * rows, rows + 15)).all()


def warnings_of(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def test_a_model_that_reads_tensors_on_the_host_runs_without_graphs(plain, card, tmp_path, caplog):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    folder = save_model(tmp_path, "llama", rope_parameters=rope)
    local = plain(folder)
    padded = local.engine().pad()
    assert_searches_alike(local, Oracle(folder))
    [warning] = warnings_of(caplog)
    assert "cannot run as a CUDA graph (called a synchronizing" in warning
    assert padded.uses_kernel and not card.sync_mode


def test_a_graph_that_computes_nothing_is_dropped(toy, oracle, plain, card, caplog, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda _: None)
    local = plain(toy)
    local.engine().pad()
    assert_searches_alike(local, oracle)
    [warning] = warnings_of(caplog)
    assert "cannot run as a CUDA graph (its logits differ" in warning


def test_a_kernel_that_is_wrong_gives_way_to_masked_attention(toy, oracle, plain, card, caplog):
    card.kernel = lambda *arguments: by_definition(*arguments[:5], 3, 0)
    local = plain(toy)
    local.engine().pad()
    assert_searches_alike(local, oracle)
    [warning] = warnings_of(caplog)
    assert "kernel cannot run here (its logits differ" in warning


def test_without_triton_attention_is_masked(toy, oracle, plain, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "selfshot.models.local.triton_attention", None)
    monkeypatch.delattr("selfshot.models.local.triton_attention", raising=False)
    local = plain(toy)
    local.engine().pad()
    assert_searches_alike(local, oracle)
    [warning] = warnings_of(caplog)
    assert "kernel cannot run here" in warning


def test_masked_attention_never_lets_torch_choose_cudnn(toy, plain, monkeypatch):
    allowed, sdpa = [], torch.nn.functional.scaled_dot_product_attention

    def watched(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return sdpa(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    plain(toy).engine().answer([Top(Prefix.of([1, 2]), 1)])
    assert allowed == [False, False]
