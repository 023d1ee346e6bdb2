"""Judge both sides' programs on the hidden tests, and set them beside their costs."""

import json
import math
from dataclasses import astuple
from pathlib import Path

from beside_dspy.meter import Cost

from selfshot import api
from selfshot.analysis.statistics import compare

RESULTS = Path("results/improve")
PAIRS = [
    ("DSPy, prompt alone", "Plain prompt"),
    ("selfshot, prompt alone", "Plain prompt"),
    ("selfshot, prompt alone", "DSPy, prompt alone"),
    ("DSPy, with choosing", "Plain prompt"),
    ("selfshot, with choosing", "Plain prompt"),
    ("selfshot, with choosing", "DSPy, with choosing"),
    ("selfshot, with choosing", "DSPy, at selfshot's tokens"),
]
COLUMNS = "Written | Prompt, sent | Prompt, computed | Server's CPU s | Client's CPU s |"


def kept(out: Path, name: str) -> dict:
    record = out / f"{name}.cost.json"
    return json.loads(record.read_text()) if record.exists() else {"done": False, "cost": {}}


def recipe(out: Path, race: str) -> str:
    return json.loads((out / race / RESULTS / "recipe.json").read_text())["name"]


def has_prompt(out: Path) -> bool:
    return recipe(out, "selfshot-prompts") != "greedy"


def arms(out: Path) -> dict[str, list[str]]:
    """The steps that each pays for. DSPy's choosing finds its greedy replies in the cache."""
    return {
        "Plain prompt": ["baseline"],
        "DSPy, prompt alone": ["dspy-prompt"],
        "selfshot, prompt alone": ["selfshot-prompt" if has_prompt(out) else "baseline"],
        "DSPy, with choosing": ["dspy-prompt", "dspy-choosing"],
        "selfshot, with choosing": ["selfshot-choosing"],
        "DSPy, at selfshot's tokens": ["dspy-prompt", "dspy-choosing", "dspy-matching"],
    }


def matching_samples(out: Path, part: str) -> int:
    """The N at which DSPy sends and writes as many tokens as selfshot's search did, rounded up."""
    costs = (totals(out, [step + part]) for step in ("selfshot-choosing", "dspy-prompt", "dspy-choosing"))
    target, greedy, sampled = (cost.sent + cost.written for cost in costs)
    samples = json.loads((out / "dspy-optimise.json").read_text())["samples"]
    return max(samples, math.ceil(samples * (target - greedy) / max(sampled, 1)))


def gathered(out: Path, steps: list[str]) -> tuple[dict[str, str], list[str]]:
    """The last step's programs from its finished parts, and the runs that they cost."""
    programs, runs = {}, []
    for record in sorted(out.glob(f"{steps[-1]}*.cost.json")):
        name = record.name.removesuffix(".cost.json")
        part = name.removeprefix(steps[-1])
        if not kept(out, name)["done"] or (part and not part.startswith("-")):
            continue
        path = out / f"{name}.json" if name.startswith("dspy") else out / name / "programs.json"
        own = json.loads(path.read_text())
        if own.keys() & programs.keys():
            raise api.SelfshotError(f"{name} repeats another part's problems: remove {record}.")
        programs |= own
        runs += [step + part for step in steps]
    if not programs:
        raise api.SelfshotError(f"The tables need the step {steps[-1]} first.")
    return programs, runs


def totals(out: Path, runs: list[str]) -> Cost:
    costs = (astuple(Cost(**kept(out, name)["cost"])) for name in runs)
    return Cost(*map(sum, zip(*costs, strict=True)))


def cells(cost: Cost, problems: int = 1) -> str:
    tokens = (f" {value / problems:,.0f} |" for value in (cost.written, cost.sent, cost.computed))
    digits = 2 if problems > 1 else 0
    seconds = (f" {value / problems:.{digits}f} |" for value in (cost.server_seconds, cost.client_seconds))
    return "".join([*tokens, *seconds])


def show(out: Path, test: list[api.Problem]) -> None:
    passed = {}
    print(f"| For each test problem | Solved | {COLUMNS}")
    with api.Judge(api.JudgeSettings(), cache=out / "verdicts") as judge:
        for name, steps in arms(out).items():
            programs, runs = gathered(out, steps)
            own = [problem for problem in test if problem.task_id in programs]
            verdicts = list(judge.verdicts((problem, programs[problem.task_id]) for problem in own))
            passed[name] = {p.task_id: verdict.passed for p, verdict in zip(own, verdicts, strict=True)}
            solved = f"{sum(passed[name].values())} of {len(own)}"
            print(f"| {name} | {solved} |{cells(totals(out, runs), len(own))}")

    print("\n| This | Against | Solved | Points (95% interval) | Only this | Only the other |")
    for name, other in PAIRS:
        shared = [key for key in passed[name] if key in passed[other]]
        this, that = ([passed[each][key] for key in shared] for each in (name, other))
        found, solved = compare(this, that), f"{sum(this)} and {sum(that)} of {len(shared)}"
        points = f"{100 * found.difference:+.1f} ({100 * found.low:+.1f} to {100 * found.high:+.1f})"
        print(f"| {name} | {other} | {solved} | {points} | {found.better} | {found.worse} |")

    optimised = json.loads((out / "dspy-optimise.json").read_text())
    print(f"\n| On training problems, in all | Chose | {COLUMNS}")
    for step, chose in {
        "dspy-optimise": f"candidate {optimised['chosen']}, N = {optimised['samples']}",
        "selfshot-prompts": recipe(out, "selfshot-prompts"),
        "selfshot-race": recipe(out, "selfshot-race"),
    }.items():
        print(f"| {step} | {chose} |{cells(totals(out, [step]))}")
