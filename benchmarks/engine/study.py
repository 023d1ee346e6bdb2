"""The engine's other figures, from one single-threaded process: python benchmarks/engine/study.py NAME."""

import collections
import resource
import sys
import tempfile
import time

from selfshot.models.requests import DEFAULT_HEADER, Decoding, Request
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, load_problems
from selfshot.search.local_model import LocalModel

PROBLEMS = load_problems(ProblemSettings())


def requests(problems, quota, distance=100):
    return [
        Request(p.task_id, DEFAULT_HEADER + p.prompt, p.stop, Decoding("hpb", quota, distance))
        for p in problems
    ]


def warm(**settings):
    model = LocalModel(ModelSettings(**settings))
    model.generate([Request("warm-up", "def f():\n", "dedent", Decoding(quota=2, distance=2))])
    return model


def breakdown():
    """Where HPB's CPU time goes."""
    from selfshot.models.local import engine, kernels, layers, products

    seconds = collections.Counter()

    def timed(name, function):
        def wrapper(*arguments, **options):
            began = time.process_time()
            result = function(*arguments, **options)
            seconds[name] += time.process_time() - began
            return result

        return wrapper

    one_dnn = layers.one_dnn
    layers.one_dnn = lambda *arguments: (linear := one_dnn(*arguments)) and timed("products", linear)
    products.Product.__call__ = timed("products", products.Product.__call__)
    kernels.SparseAttention.__call__ = timed("attention", kernels.SparseAttention.__call__)
    engine.Engine._forward = timed("forward", engine.Engine._forward)
    engine.Engine.start = timed("engine", engine.Engine.start)
    engine.Engine._read = timed("engine", engine.Engine._read)
    model = warm()
    seconds.clear()
    outcomes = timed("all", model.generate)(requests(PROBLEMS[:20], 1000))
    rows = model.engine().rows
    for name, part in {
        "matrix products": seconds["products"],
        "attention": seconds["attention"],
        "norms, rotation, gating, float32 logits": seconds["forward"]
        - seconds["products"]
        - seconds["attention"],
        "choosing tokens and cache slots": seconds["engine"] - seconds["forward"],
        "the searches": seconds["all"] - seconds["engine"],
    }.items():
        print(f"{name:42}{part / seconds['all']:5.0%}{part / rows * 1e6:7.0f} microseconds a row")
    counted = sum(outcome.forward_passes for outcome in outcomes)
    unused = model.stats.computed - counted
    print(f"{rows} rows: {counted} counted, {unused} unused, the rest prompts")


def scaling():
    """Time per counted node at Q = 1,000 and 10,000, with a cache far smaller than the larger tree."""
    for quota in (1000, 10_000):
        model = warm(kv_memory_mb=128)
        began = time.perf_counter()
        passes = sum(model.generate([one])[0].forward_passes for one in requests(PROBLEMS[58:59], quota))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        each = (time.perf_counter() - began) / passes
        print(f"Q = {quota}: {each * 1e3:.1f} ms a node, peak {peak} MB, {model.stats}")
        del model


def store():
    """What changing Q and L costs, against a fresh run."""
    with tempfile.TemporaryDirectory() as folder:
        for name, quota, distance in [
            ("first", 500, 100),
            ("fresh", 1000, 100),
            ("raised", 1000, 100),
            ("lowered", 300, 100),
            ("other L", 1000, 50),
        ]:
            model = LocalModel(ModelSettings(store=None if name == "fresh" else folder))
            model.generate(requests(PROBLEMS[56:60], quota, distance))
            print(f"{name:8} Q = {quota:4}, L = {distance:3}: {model.stats}")


def rounding():
    """How far bfloat16's samples are from float32's, and from its own when raised from a store."""
    asked = requests(PROBLEMS[48:60], 300)
    with tempfile.TemporaryDirectory() as folder:
        stored = LocalModel(ModelSettings(dtype="bfloat16", store=folder))
        stored.generate(requests(PROBLEMS[48:60], 150))
        others = {"bfloat16 raised from Q = 150": stored.generate(asked)}
    others["float32"] = LocalModel(ModelSettings(dtype="float32")).generate(asked)
    fresh = LocalModel(ModelSettings(dtype="bfloat16")).generate(asked)
    for name, outcomes in others.items():
        same = shared = total = 0
        for ours, theirs in zip(fresh, outcomes, strict=True):
            a, b = ([sample.completion for sample in outcome.samples] for outcome in (ours, theirs))
            same += a == b
            shared += (collections.Counter(a) & collections.Counter(b)).total()
            total += len(a)
        print(f"{name}: {same} of {len(asked)} searches, {shared} of {total} samples as in fresh bfloat16")


def fill():
    """The passes that GPT-2's samples took, against their tokens: what they would take without the fill."""
    passes = tokens = 0
    with tempfile.TemporaryDirectory() as folder:
        model = LocalModel(ModelSettings("openai-community/gpt2", store=folder))
        asked = requests(PROBLEMS[48:60], 500)
        for request, outcome in zip(asked, model.generate(asked), strict=True):
            finished = [branch for branch in model.tree(request) if branch.completion is not None]
            for branch, sample in zip(finished, outcome.samples, strict=True):
                if sample.completion.strip():
                    passes += sample.tokens
                    tokens += branch.start + len(branch.tokens)
    print(f"Samples that are not blank: {tokens} tokens in {passes} passes, {1 - passes / tokens:.0%} saved")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (breakdown, scaling, store, rounding, fill)}
    if len(sys.argv) != 2 or sys.argv[1] not in studies:
        sys.exit("\n".join([__doc__, *(f"  {name:11}{study.__doc__}" for name, study in studies.items())]))
    studies[sys.argv[1]]()
