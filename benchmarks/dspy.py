"""selfshot beside DSPy: one model behind llama-server, the same MBPP problems and the same token budgets.

    python benchmarks/dspy.py sanitized-mbpp.json --gguf smollm2.gguf --out beside [STEP ...]

Each step has a fresh server and is kept in the folder, so the same command resumes. See docs/measurements.md.
DSPy is imported only in beside_dspy/program.py, a process of its own, since here this file would hide it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from beside_dspy import meter, tables
from beside_dspy.tables import LADDER, RESULTS, kept

from selfshot import api
from selfshot.models.backend import Capabilities
from selfshot.models.settings import DEFAULT_MODEL
from selfshot.problems import identity
from selfshot.problems.overlap import Seen
from selfshot.solvers.built_in import built_in_recipes
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.recipe_file import write_recipe

MAX_TOKENS = 256
CLIENTS = Path(__file__).absolute().parent / "beside_dspy"
SLOTS = 32
TRAINING_STEPS = ["dspy-adapters", "dspy-optimise", "selfshot-prompts", "selfshot-race"]
OWN_STEPS = ["selfshot-prompt", *LADDER, "selfshot-pruned"]
STEPS = [*TRAINING_STEPS, "dspy-choosing", *OWN_STEPS, "tables"]
NEEDS = {
    "selfshot-prompt": ["selfshot-prompts"],
    "selfshot-few": ["selfshot-greedy"],
    "selfshot-many": ["selfshot-few"],
    "tables": ["dspy-choosing"],
}


def load(path: Path) -> list[api.Problem]:
    return api.load_problems(api.ProblemSettings(str(path)))


def divide(source: Path, out: Path) -> None:
    """Write the files that both sides read. A race must end in a test, and gets one spare problem for it."""
    problems = load(source)
    rows = {str(row["task_id"]): row for row in json.loads(source.read_text())}
    test = [problem for problem in problems if problem.split == "test"]
    seen = Seen()
    seen.add((identity(problem), problem.statement) for problem in test)
    training = [
        p for p in problems if p.split in ("train", "validation") and not seen.has(identity(p), p.statement)
    ]
    spare = [problem for problem in problems if problem.split == "prompt"][:1]
    for name, some in {"training": training, "test": test, "spare": spare}.items():
        (out / f"{name}.json").write_text(json.dumps([rows[problem.task_id] for problem in some]))


def dspy_command(step: str, server: meter.Server, arguments: argparse.Namespace) -> list[str]:
    """Until its optimiser has run, DSPy has the plain prompt."""
    flags = {
        "problems": "training.json" if step in TRAINING_STEPS else "test.json",
        "out": f"{step}.json",
        "template": api.ProblemSettings.mbpp_template,
        "url": server.url,
        "budget": arguments.budget,
        "samples": arguments.samples,
        "max-tokens": MAX_TOKENS,
        "threads": server.slots,
    } | ({"program": "dspy-program.json"} if kept(arguments.out, "dspy-optimise")["done"] else {})
    options = (f"--{name}={value}" for name, value in flags.items())
    return [arguments.dspy_python, str(CLIENTS / "program.py"), step.removeprefix("dspy-"), *options]


def selfshot_command(step: str, server: meter.Server, arguments: argparse.Namespace) -> list[str]:
    """A race and the test of its winner are two runs, so that each has its own cost."""
    out, folder = arguments.out, arguments.out / step
    making = arguments.budget * 3 // 5  # the defaults' proportion
    racing = {"problems": str(out / "spare.json"), "train_problems": str(out / "training.json")}
    testing = {"problems": str(out / "test.json")}
    own = {
        "selfshot-prompts": racing
        | {"race": "prompts", "shots": 2, "making_tokens": making, "race_tokens": arguments.budget - making},
        "selfshot-race": racing
        | {"race_tokens": arguments.budget, "mean_cost": arguments.cost, "confidence_tokens": 0},
        "selfshot-greedy": testing | {"recipe": str(out / "greedy.json")},
        "selfshot-prompt": testing | {"recipe": str(out / "selfshot-prompts" / RESULTS / "recipe.json")},
        "selfshot-few": testing | {"recipe": str(out / "few.json")},
        "selfshot-many": testing | {"recipe": str(out / "many.json")},
        "selfshot-pruned": testing | {"recipe": str(out / "pruned.json"), "server": "llamacpp"},
    }[step]
    shared = {
        "model": DEFAULT_MODEL,  # llama-server answers to any name
        "base_url": server.url,
        "concurrency": server.slots,
        "request_timeout": 3600,
        "max_tokens": MAX_TOKENS,
        "shards": 1,
        "store": str(out / "store" if step in LADDER else folder / "store"),
    }
    (folder / "run.json").write_text(json.dumps(shared | own, indent=1))
    if step in OWN_STEPS:
        return [sys.executable, str(CLIENTS / "apply.py")]
    return [sys.executable, "-m", "selfshot", "run", "improve", "--cores", "1", "--configfile", "run.json"]


def run(step: str, arguments: argparse.Namespace) -> None:
    stored = kept(arguments.out, step)
    if stored["done"]:
        return
    # Steps can run at once, but for the ladder's, which find each other's replies under their address.
    port = arguments.port + STEPS.index(LADDER[0] if step in LADDER else step)
    server = meter.Server(arguments.server, str(arguments.gguf.absolute()), SLOTS, port)
    folder = arguments.out / ("" if step.startswith("dspy") else step)
    folder.mkdir(exist_ok=True)
    command = (dspy_command if step.startswith("dspy") else selfshot_command)(step, server, arguments)
    cost, done = meter.Cost(**stored["cost"]), False
    try:
        meter.run(command, server, folder, cost)
        done = True
    except subprocess.CalledProcessError:
        sys.exit(f"The step {step} failed. The same command resumes it.")
    finally:
        (arguments.out / f"{step}.cost.json").write_text(json.dumps({"done": done, "cost": asdict(cost)}))


def has_prompt(out: Path) -> bool:
    return json.loads((out / "selfshot-prompts" / RESULTS / "recipe.json").read_text())["name"] != "greedy"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", type=Path, help="sanitized-mbpp.json")
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"default: {' '.join(STEPS)}")
    parser.add_argument("--gguf", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--dspy-python", default=sys.executable, help="one that imports dspy and selfshot")
    parser.add_argument("--port", type=int, default=23910, help="the first of ten, on loopback")
    parser.add_argument("--budget", type=int, default=60_000, help="tokens on training problems")
    parser.add_argument("--samples", type=int, default=11, help="BestOfN's largest N")
    parser.add_argument("--cost", type=int, default=1000, help="the race's `mean_cost`, in tokens")
    parser.add_argument("--few", type=int, default=150, help="the quota of selfshot-few and selfshot-pruned")
    parser.add_argument("--many", type=int, default=1000, help="and of selfshot-many")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"{min(unknown)} is no step: choose from {', '.join(STEPS)}.")
    for path in arguments.problems, arguments.gguf:
        if not path.is_file():
            parser.error(f"{path} is not a file.")
    if not (server := shutil.which(arguments.server)):
        parser.error(f"{arguments.server} was not found: give its path with --server.")
    arguments.server, arguments.out = str(Path(server).absolute()), arguments.out.absolute()
    return arguments


def prepare(arguments: argparse.Namespace) -> None:
    """Once for a folder, whose steps must all have the same settings."""
    settings = {
        name: getattr(arguments, name) for name in ("port", "budget", "samples", "cost", "few", "many")
    }
    settings["gguf"], record = arguments.gguf.name, arguments.out / "settings.json"
    if record.exists():
        if (stored := json.loads(record.read_text())) != settings:
            sys.exit(f"{arguments.out} was begun with {stored}: give those, or another --out.")
        return
    arguments.out.mkdir(parents=True, exist_ok=True)
    divide(arguments.problems, arguments.out)
    greedy = Decode(Style().template(), api.Decoding("greedy", max_tokens=MAX_TOKENS))
    write_recipe(arguments.out / "greedy.json", Recipe("greedy", greedy), None)
    for file, name, quota in [
        ("few.json", "search", arguments.few),
        ("many.json", "search", arguments.many),
        ("pruned.json", "pruned HPB", arguments.few),
    ]:
        limits = api.Decoding(quota=quota, max_tokens=MAX_TOKENS)
        recipes = built_in_recipes(greedy.template, Capabilities(logprobs=True, remote=True), limits)
        write_recipe(arguments.out / file, next(each for each in recipes if each.name == name), None)
    record.write_text(json.dumps(settings))


def main() -> None:
    arguments = parse()
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or DSPy fetches a list of prices
    try:
        prepare(arguments)
        for step in arguments.steps or STEPS:
            if missing := [name for name in NEEDS.get(step, ()) if not kept(arguments.out, name)["done"]]:
                sys.exit(f"The step {step} needs {missing[0]} first.")
            if step == "tables":
                test = load(arguments.out / "test.json")
                tables.show(arguments.out, test, arguments.samples, OWN_STEPS, TRAINING_STEPS)
            elif step != "selfshot-prompt" or has_prompt(arguments.out):
                run(step, arguments)
    except (api.SelfshotError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
