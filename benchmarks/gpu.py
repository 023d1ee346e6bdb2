"""Check the engine's 16-bit results against float32, and print its tokens per second beside its peers'.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --model EleutherAI/gpt-j-6b --revision float16
    python benchmarks/gpu.py --device cpu --dtype float32 --shapes default --problems 2 --quota 50

Without `--model` nothing is downloaded: the weights are random, and lie in a temporary folder. The search is
the paper's. Each part runs in a process of its own, with the whole card. The exit status is 1 if the engine's
error exceeds twice that of stock transformers in the same dtype.
"""

import argparse
import dataclasses
import importlib.util
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import numpy as np
import random_models

from selfshot.errors import SelfshotError
from selfshot.models.local import devices
from selfshot.models.local.card import describe
from selfshot.models.local.identity import resolve
from selfshot.models.local.loads import LOADS
from selfshot.models.local.queries import Prefix, Top
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import DEFAULT_HEADER, Decoding, Request
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, load_problems
from selfshot.search.local_model import STORED_CHILDREN, LocalModel
from selfshot.workflow.machine import Allowance
from selfshot.workflow.process import collect_seldom
from selfshot.workflow.run import Running
from selfshot.workflow.workers import side_by_side

PAPER_PASSES = 5_000_000
CHECKED_PROMPTS, CHECKED_STEPS = 8, 16
SAMPLE_TOKENS = 100  # that a peer writes for each sequence
POLL_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class Timed:
    name: str
    tokens: int
    began: float  # on the clock that all processes share
    ended: float = dataclasses.field(default_factory=time.monotonic)
    remark: str = ""
    rows: int = 0  # that the engine computed, with prompts and guesses

    @property
    def rate(self):
        return self.tokens / (self.ended - self.began)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def path_of(engine):
    if engine.device.type == "cpu":
        return "CPU"
    if not getattr(engine.forward, "uses_kernel", False):
        return "masked attention"
    return "kernel and graphs" if engine.forward.uses_graphs else "kernel, no graphs"


def branches(settings, prompts):
    """Follow each prompt's two likeliest branches. Returns their tokens, and the answers on the way."""
    engine, tokenizer = LocalModel(settings).engine(), Vocabulary(describe(settings))
    sequences = [tokenizer.encode(prompt) for prompt in prompts for _ in range(2)]
    answers = [[] for _ in sequences]
    for step in range(CHECKED_STEPS):
        queries, new = [Top(Prefix.of(tokens), STORED_CHILDREN) for tokens in sequences], []
        while len(new) < len(queries):
            new += engine.answer(queries[len(new) :])
        for index, answer in enumerate(new):
            answers[index].append(answer)
            sequences[index].append(answer[0 if step else index % 2][0])
    return sequences, np.array(answers), path_of(engine)  # [sequences, steps, children, token and logprob]


def loaded(settings, attention=None):
    import torch

    from selfshot.models.local.loading import load_weights

    torch.set_num_threads(settings.threads)
    return load_weights(settings, attention, torch.device(devices.claim(settings.device)))


def stock(settings, sequences, children):
    """The log-probabilities of the same children under eager attention, a sequence at a time."""
    import torch

    model = loaded(settings, "eager")
    logprobs = []
    for tokens, wanted in zip(sequences, torch.from_numpy(children), strict=True):
        logits = model(torch.tensor([tokens[:-1]], device=model.device), logits_to_keep=CHECKED_STEPS).logits
        logprobs.append(logits[0].float().log_softmax(-1).cpu().gather(1, wanted).numpy())
    return np.array(logprobs)


def check(settings, prompts, reference_device):
    sequences, answers, path = apart(branches, settings, prompts)
    children, logprobs = answers[..., 0].astype(np.int64), answers[..., 1]
    full = dataclasses.replace(settings, dtype="float32", device=reference_device or settings.device)
    exact = apart(stock, full, sequences, children)
    print(f"\n{exact.size:,} log-probabilities against float32:\n{'':44}    mean largest  same best")
    means = []
    for name, values in {
        f"selfshot, {path}": logprobs,
        "transformers": apart(stock, settings, sequences, children),
    }.items():
        errors, same = np.abs(values - exact), np.mean(values.argmax(-1) == exact.argmax(-1))
        means.append(errors.mean())
        print(f"{name:44}{errors.mean():8.4f}{errors.max():8.4f}{same:11.1%}", flush=True)
    return means[0] <= 2 * means[1] + 1e-4


def search(settings, prompts, decoding, ready):
    collect_seldom()  # as a job does
    model = LocalModel(settings)
    model.generate([Request("warm-up", "def f():\n", "dedent", Decoding(quota=2, distance=2))])
    ready.wait()
    engine = model.engine()
    began, warming = time.monotonic(), engine.rows
    outcomes = model.generate([Request(str(n), text, "dedent", decoding) for n, text in enumerate(prompts)])
    lengths = [sample.tokens for outcome in outcomes for sample in outcome.samples]
    remark = f"loaded in {LOADS[-1]:.1f} s; {len(lengths):,} samples of {np.mean(lengths or [0]):.0f} tokens"
    name = f"selfshot, {path_of(engine)}, batch {engine.batch_size}"
    passes = sum(outcome.forward_passes for outcome in outcomes)
    return Timed(name, passes, began, remark=remark, rows=engine.rows - warming)


def ours(settings, prompts, decoding, workers, plain):
    """Counted passes, with a new store, in as many workers as a job would have."""
    if plain:
        os.environ["SELFSHOT_PLAIN_ATTENTION"] = "1"
    ready = multiprocessing.get_context("fork").Barrier(workers)
    with tempfile.TemporaryDirectory() as store:
        stored = dataclasses.replace(settings, store=store)
        parts = side_by_side(
            [partial(search, stored, prompts[n::workers], decoding, ready) for n in range(workers)]
        )
    name = parts[0].name + f", {workers} workers" * (workers > 1)
    began, ended = min(part.began for part in parts), max(part.ended for part in parts)
    passes, rows = sum(part.tokens for part in parts), sum(part.rows for part in parts)
    remark = f"{rows / passes:.2f} rows a pass" + f"; {parts[0].remark}" * (workers == 1)
    return Timed(name, passes, began, ended, remark)


def sequences_of(decoding):
    """How many a peer samples for each prompt, and of what length."""
    length = min(decoding.distance, SAMPLE_TOKENS)
    return max(decoding.quota // length, 1), length


def generate(settings, prompts, decoding):
    """One batch of `transformers.generate`, at the best size that fits. It is credited with every token."""
    import torch

    model, (count, length) = loaded(settings), sequences_of(decoding)
    encoded = list(map(Vocabulary(describe(settings)).encode, prompts))

    def timed(size, length):
        rows = list(itertools.islice(itertools.cycle(encoded), size))
        width = max(map(len, rows))
        tokens = torch.tensor([[-1] * (width - len(row)) + row for row in rows], device=model.device)
        options = {"do_sample": True, "top_k": 0, "min_new_tokens": length, "max_new_tokens": length}
        began = time.monotonic()
        model.generate(
            tokens.clamp(min=0), attention_mask=(tokens >= 0).long(), pad_token_id=0, **options
        ).cpu()
        return Timed(f"transformers.generate, batch {size}", size * length, began)

    runs = [timed(1, 2)]
    with suppress(torch.OutOfMemoryError):
        for size in sorted({min(2**power, count * len(prompts)) for power in range(4, 11)}):
            runs.append(timed(size, length))
    return max(runs[1:] or runs, key=lambda run: run.rate)


def vllm(settings, prompts, decoding):
    """As many sampled tokens, with as many children each. It is credited with every one."""
    from vllm import LLM, SamplingParams

    revision = None if os.path.isdir(settings.model) else settings.revision  # noqa: PTH112
    model = LLM(settings.model, revision=revision, dtype=settings.dtype, enable_prefix_caching=True)
    count, length = sequences_of(decoding)
    options = {"max_tokens": length, "ignore_eos": True, "logprobs": STORED_CHILDREN, "detokenize": False}
    model.generate(["def f():\n"], SamplingParams(**options), use_tqdm=False)
    began = time.monotonic()
    replies = model.generate(prompts, SamplingParams(n=count, **options), use_tqdm=False)
    return Timed(
        "vLLM, sampling", sum(len(one.token_ids) for reply in replies for one in reply.outputs), began
    )


def matrix_limit(settings):
    """The rows that the model's linear layers would take at the speed of one large product."""
    import torch

    model = loaded(settings)
    layers = [m for m in model.modules() if type(m).__name__ in ("Linear", "Conv1D")]
    weights, side = sum(layer.weight.numel() for layer in layers), 512 if settings.device == "cpu" else 8192
    square = torch.randn(side, side, dtype=model.dtype, device=model.device)
    (square @ square.T)[0, 0].item()
    began, products = time.monotonic(), 0
    while time.monotonic() - began < (0.2 if square.is_cpu else 3):  # long enough to meet the power limit
        for _ in range(10):
            product = square @ square.T
        product[0, 0].item()
        products += 10
    teraflops = 2 * products * side**3 / (time.monotonic() - began) / 1e12
    return Timed("the matrix limit", products * side**3 / weights, began, remark=f"{teraflops:.2f} TFLOPS")


def emptiest_card():
    """The one that the engine takes: as CUDA_VISIBLE_DEVICES names it, its UUID, and its name."""
    import torch

    index = int(devices.claim("cuda").removeprefix("cuda:"))
    card = torch.cuda.get_device_properties(index)
    return devices.visible_name(index), f"GPU-{card.uuid}", card.name


def watched(card, *work):
    """Its result, and the share of the timed part in which a kernel ran on the card, by nvidia-smi."""
    readings = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(apart, *work)
        while card and not wait([running], POLL_SECONDS).done:
            shares = dict(devices._query("uuid", "utilization.gpu"))
            readings += [(time.monotonic(), int(shares[card]))] if shares.get(card, "").isdigit() else []
    run = running.result()
    within = [share for at, share in readings if run.began < at < run.ended]
    return run, f"{statistics.mean(within):.0f}%" if within else "-"


def race(settings, prompts, card, options):
    decoding = Decoding("hpb", options.quota, options.distance)
    work, limit = (settings, prompts, decoding), apart(matrix_limit, settings)
    workers = Allowance().workers(settings, 1, Running.job_memory_mb) if card and devices.can_share() else 1
    contenders = [
        (ours, dataclasses.replace(settings, batch_size=size), prompts, decoding, count, False)
        for size in options.batch_sizes
        for count in sorted({1, min(workers, len(prompts))})
    ]
    contenders += [(ours, *work, 1, True)] * options.masked + [(generate, *work)]
    contenders += [(vllm, *work)] * (has_vllm := bool(importlib.util.find_spec("vllm")))

    def show(run, busy):
        figures = f"{run.rate:9.0f}{run.rate / limit.rate:10.0%}{busy:>6}{PAPER_PASSES / run.rate / 60:9.1f}"
        print(f"{run.name:52}{figures}  {run.remark}".rstrip(), flush=True)

    print(f"\nHPB at Q = {options.quota:,} and L = {options.distance}, on {len(prompts)} problems:")
    print(f"{'':52} tokens/s  of limit  busy  minutes for {PAPER_PASSES:,}")
    show(limit, "-")
    for contender in contenders:
        show(*watched(card, *contender))
    if not has_vllm:
        print("vLLM is not installed.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    shapes, add = list(random_models.SHAPES), parser.add_argument
    add("--shapes", nargs="+", choices=shapes, default=shapes, help="of the random models")
    add("--model", help="a real one, in their place")
    add("--revision")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--dtype", choices=["float16", "bfloat16", "float32"], default="float16")
    add("--reference-device", choices=["cuda", "cpu"], help="cpu, if float32 exceeds the card")
    add("--problems", type=int, default=16, help="how many of HumanEval, from the first")
    add("--quota", type=int, default=10_000)
    add("--distance", type=int, default=500)
    add("--batch-sizes", type=int, nargs="+", default=[None], help="by default, the engine's choice")
    add("--masked", action="store_true", help="time masked attention too")
    options = parser.parse_args()
    if any(
        n is not None and n < 1
        for n in [options.problems, options.quota, options.distance, *options.batch_sizes]
    ):
        parser.error("counts must be at least 1")

    card, place, sound = None, "the CPU", True
    if options.device == "cuda":
        os.environ["CUDA_VISIBLE_DEVICES"], card, place = apart(emptiest_card)
    prompts = [DEFAULT_HEADER + p.prompt for p in load_problems(ProblemSettings(limit=options.problems))]
    for shape in [None] if options.model else options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            print(
                f"\n{options.model or f'Random weights ({shape})'} on {place} in {options.dtype}", flush=True
            )
            if shape:
                apart(random_models.save, random_models.SHAPES[shape], folder, options.device, options.dtype)
            model = (folder, None) if shape else (options.model, options.revision)
            settings = resolve(ModelSettings(*model, device=options.device, dtype=options.dtype))
            sound &= check(settings, prompts[:CHECKED_PROMPTS], options.reference_device)
            race(settings, prompts, card, options)
    if not sound:
        sys.exit("The engine's error exceeds twice that of transformers: do not trust its results here.")


if __name__ == "__main__":
    try:
        main()
    except SelfshotError as error:
        sys.exit(str(error))
