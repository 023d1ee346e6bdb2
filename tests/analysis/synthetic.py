"""Made-up experiments of every shape that the workflow can produce."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

from selfshot.analysis.metrics import METRICS
from selfshot.evaluation.record import Arm, Attempt, Provenance
from selfshot.evaluation.trials import Score
from selfshot.experiments.fewshot.record import Ablation, Entry, Experiment, Limb, Selection, Trace
from selfshot.models.requests import Decoding

HPB = Decoding(quota=1000)
SAMPLING = replace(HPB, method="sampling")
GREEDY = Decoding("greedy")
TASKS = [f"Toy/{i}" for i in range(60)]
EASE = {task: (0.05 + i % 7 / 12) * (i % 2 == 0) for i, task in enumerate(TASKS)}  # odd ones are never solved
SOLVED = TASKS[::2]
INPUT = tuple(SOLVED[::5])
HELD_OUT = tuple(task for task in SOLVED if task not in INPUT)
OUTSIDE = [task for task in TASKS if task not in INPUT]
MARKUP = "</code></pre><script>document.title = 'ran'</script><img src=x onerror=\"document.title='ran'\">"
CODE = (
    'def double(x: int) -> int:\n    """Return twice x, for $5 or $10.\n    >>> double(2)\n    4\n    """\n'
)


def score(task, samples, correct):
    trace = tuple((25 * (i + 1), i * 7 % samples < correct) for i in range(samples))
    return Score(task, samples, correct, samples, correct, 2, 25 * samples, trace)


def scores(tasks, seed, lift=1.0, samples=40):
    rng = random.Random(seed)
    return tuple(score(t, samples, sum(rng.random() < EASE[t] * lift for _ in range(samples))) for t in tasks)


def arm(role, name, tasks, lift=1.0, decoding=HPB):
    samples = 1 if decoding.method == "greedy" else decoding.quota // 25
    attempts = (
        Attempt("Toy/2", "    return 2 * x\n", CODE + "    return 2 * x\n", "passed"),
        Attempt(
            "Toy/2",
            f"    # {MARKUP}\n",
            f"{CODE}    # {MARKUP}\n",
            "wrong answer",
            "double(2) == 4",
            "4",
            MARKUP,
        ),
    )
    found = scores(tasks, f"{name}{decoding}", lift, samples)
    return Arm(role, name, decoding, found, f"Answer Key:\n\n{CODE}    return x + x  # {MARKUP}\n", attempts)


def entry(name, task, order=0):
    found = scores([t for t in INPUT if t != task], name)
    return Entry(
        name, task, f"{CODE}    return x + x\n\n", found, {m.name: m.mean(found) for m in METRICS}, order
    )


def provenance(**changes):
    base = Provenance(
        "toy/model", "abc", "toy", "d1", dict.fromkeys(TASKS, "h"), "j1", {"seed": 0}, {"selfshot": "0"}
    )
    return replace(base, **changes)


def fewshot(lift=1.5):
    """An extended run whose best prompt multiplies the chance of success by `lift`."""
    entries = [entry(f"{task[4:]}-{n}", task) for task in INPUT for n in range(1, 6)]
    ranking = tuple(sorted(entries, key=lambda e: -e.metrics["pass@1"]))
    ablation = tuple(
        Ablation(n, Counter(next(e.name for e in ranking if e.task_id in s) for s in combinations(INPUT, n)))
        for n in range(1, len(INPUT) + 1)
    )
    unranked = (entry("no prompt", None), *(entry(f"{task[4:]} reference", task) for task in INPUT))
    best = ranking[0].name
    arms = (
        arm("none", "no prompt", OUTSIDE),
        arm("best", best, OUTSIDE, lift),
        arm("second", ranking[1].name, HELD_OUT),
        arm("two-shot", f"0-1+{best}", HELD_OUT),
        arm("reference", "0 reference", HELD_OUT, 2.5),
        arm("worst", ranking[-1].name, HELD_OUT, 0.3),
        arm("first", "0-1", HELD_OUT),
        arm("random", "10-3", HELD_OUT),
        *(
            arm(r, n, OUTSIDE, decoding=d)
            for d in (GREEDY, SAMPLING)
            for r, n in (("none", "no prompt"), ("best", best))
        ),
    )
    strategies = (
        arm("none", "", TASKS),
        arm("none", "", TASKS, 0.5, SAMPLING),
        arm("bare", "b", TASKS, 0.4, SAMPLING),
        arm("bare", "b", TASKS, 1.2, replace(SAMPLING, temperature=0.2)),
    )
    limbs = (
        Limb(0, None, ("\n   ", " return", " x", " *", " 2", "\n"), -1.0, True),
        Limb(2, 0, (" 2", " *", " x", "\n"), -2.0, True),
        Limb(3, 0, (" **", " 2", "\n"), -3.0, False),
        Limb(1, 0, (" for", " $x$", *[" in range"] * 30), -9.0, None),
    )
    selection = Selection(INPUT, HELD_OUT, True, HPB, scores(INPUT, 0), ranking, unranked, ablation)
    return Experiment("extended", provenance(), arms, selection, strategies, Trace("Toy/0", limbs))


def sparse():
    """A served model, no abridging, adaptive selection, one candidate and one other problem."""
    decoding = Decoding("sampling", samples=4)
    arms = (
        arm("none", "no prompt", ["Toy/1"], decoding=decoding),
        arm("best", "0-1", ["Toy/1"], decoding=decoding),
    )
    ranking = (entry("0-1", "Toy/0"),)
    selection = Selection(INPUT, ("Toy/1",), False, decoding, scores(INPUT, 0), ranking, adaptive=True)
    return Experiment("default", provenance(revision=None), arms, selection)


def sweep():
    decodings = [replace(HPB, quota=q, distance=d) for q in (100, 300, 1000) for d in (50, 100)]
    prompts = (("none", "no prompt"), ("best", "0-1"))
    return Experiment(
        "sweep", provenance(), tuple(arm(*p, OUTSIDE, decoding=d) for d in decodings for p in prompts)
    )


def prompts():
    arms = (
        arm("given", "old.txt", TASKS),
        arm("given", "new_$1.txt", TASKS, 1.6),
        arm("none", "no prompt", TASKS),
    )
    return Experiment("prompts", provenance(), arms)


def greedy():
    return Experiment("greedy", provenance(), (arm("bare", "no prompt", TASKS, decoding=GREEDY),))
