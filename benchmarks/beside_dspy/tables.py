"""Judge both sides' programs on the hidden tests, and set them beside their costs."""

import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from beside_dspy.meter import Cost

from selfshot import api
from selfshot.analysis.statistics import compare

RESULTS = Path("results/improve")
LADDER = ["selfshot-greedy", "selfshot-few", "selfshot-many"]  # each goes on from the replies of the last
COLUMNS = "Written | Prompt, sent | Not cached | Without `n` | Server's CPU s | Client's CPU s |"
UNITS = {
    "written": lambda cost: cost.written,
    "sent and written": lambda cost: cost.sent + cost.written,
    "not cached and written": lambda cost: cost.computed + cost.written,
    "without `n`": lambda cost: cost.unshared + cost.written,
}


@dataclass(frozen=True)
class Arm:
    name: str
    programs: dict[str, str]
    cost: Cost


def kept(out: Path, name: str) -> dict:
    record = out / f"{name}.cost.json"
    return json.loads(record.read_text()) if record.exists() else {"done": False, "cost": {}}


def total(costs: Iterable[dict]) -> Cost:
    return Cost(*map(sum, zip(*(astuple(Cost(**cost)) for cost in costs), strict=True)))


def best_of(calls: dict[str, list[dict]], samples: int) -> Arm:
    """BestOfN at a smaller N makes the first of the same calls. Where none passes, greedy's program stays."""
    made = {task_id: own[: 1 + samples] for task_id, own in calls.items()}
    programs = {task_id: own[-1 if own[-1]["passed"] else 0]["program"] for task_id, own in made.items()}
    return Arm(f"DSPy, N = {samples}", programs, total(call["cost"] for own in made.values() for call in own))


def matching(arm: Arm, rivals: list[Arm], unit: str) -> Arm | None:
    """The first rival that costs at least as much."""
    return next((rival for rival in rivals if UNITS[unit](rival.cost) >= UNITS[unit](arm.cost)), None)


def own_arm(out: Path, step: str) -> Arm:
    """A step of the ladder is charged for those before it."""
    steps = LADDER[: LADDER.index(step) + 1] if step in LADDER else [step]
    programs = json.loads((out / step / "programs.json").read_text())
    return Arm(step, programs, total(kept(out, each)["cost"] for each in steps))


def cells(cost: Cost, problems: int = 1) -> str:
    counts = cost.written, cost.sent, cost.computed, cost.unshared
    tokens, digits = (f" {value / problems:,.0f} |" for value in counts), 2 if problems > 1 else 0
    times = cost.server_seconds, cost.client_seconds
    return "".join([*tokens, *(f" {value / problems:.{digits}f} |" if value else " |" for value in times)])


def show(out: Path, test: list[api.Problem], samples: int, steps: list[str], training: list[str]) -> None:
    calls = json.loads((out / "dspy-choosing.json").read_text())
    rivals = [best_of(calls, count) for count in range(samples)]
    whole = best_of(calls, samples)
    rivals.append(Arm(whole.name, whole.programs, Cost(**kept(out, "dspy-choosing")["cost"])))
    arms, passed = [own_arm(out, step) for step in steps if kept(out, step)["done"]], {}
    print(f"| For each test problem | Solved of {len(test)} | {COLUMNS}")
    with api.Judge(api.JudgeSettings(), cache=out / "verdicts") as judge:
        for arm in rivals + arms:
            verdicts = judge.verdicts((problem, arm.programs[problem.task_id]) for problem in test)
            passed[arm.name] = [verdict.passed for verdict in verdicts]
            print(f"| {arm.name} | {sum(passed[arm.name])} |{cells(arm.cost, len(test))}")

    print("\n| This | Tokens | Against | Points (95% interval) | Only this | Only the other |")
    for arm in arms:
        for unit in UNITS:
            rival = matching(arm, rivals, unit)
            found = compare(passed[arm.name], passed[(rival or whole).name])
            points = f"{100 * found.difference:+.1f} ({100 * found.low:+.1f} to {100 * found.high:+.1f})"
            against = rival.name if rival else f"{whole.name}, which takes fewer"
            print(f"| {arm.name} | {unit} | {against} | {points} | {found.better} | {found.worse} |")

    print(f"\n| On training problems, in all | {COLUMNS}")
    for step in training:
        if (record := kept(out, step))["done"]:
            print(f"| {step} |{cells(Cost(**record['cost']))}")
