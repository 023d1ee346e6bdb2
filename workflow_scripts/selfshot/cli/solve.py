"""Write a program for one new problem, with a trained ranker or a found prompt.

The program goes to standard output, and all else to standard error. With tests, it is the first that
passes them; if none does, it is the first written, and the exit status is 1.
"""

import argparse
import builtins
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from selfshot.analysis.words import printable
from selfshot.cli.flags import add_flags
from selfshot.errors import SelfshotError
from selfshot.evaluation.solving import solve
from selfshot.experiments.brainstorm.card import Card
from selfshot.experiments.brainstorm.solver import RankedThoughts
from selfshot.experiments.fewshot.deployed import Deployed
from selfshot.files import read_text, write_text
from selfshot.judge import Judge, JudgeSettings
from selfshot.models.settings import ModelSettings
from selfshot.problems import Problem, ProblemSettings, Pytest, Script, load_problems
from selfshot.problems.contests import read_apps
from selfshot.problems.rows import Row
from selfshot.problems.statements import split
from selfshot.problems.task import fenced_prompt
from selfshot.search.backends import open_generator
from selfshot.solvers.decode import Decode
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.solver import Solver

TRIES = 5


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    problem = read_problem(options.problem, options.tests)
    tested = options.tests is not None or problem.origin is not None
    count = options.programs or (TRIES if tested else 1)
    solver, model = (_with_ranker if options.ranker else _with_prompt)(options, count)
    with Judge(JudgeSettings.of(vars(options))) as judge:
        if tested:
            judge.broken([problem])  # so that a missing sandbox costs no model time
        (solved,) = solve([(Recipe("solve", solver), problem.task)], open_generator(model), judge)
        if not (programs := solved.programs):
            raise SelfshotError(f"The search finished no program: raise `quota` in {options.prompt}.")
        verdicts = list(judge.verdicts((problem, program) for program in programs)) if tested else []
    passing = [i for i, verdict in enumerate(verdicts) if verdict.passed]
    program = programs[passing[0] if passing else 0].rstrip()
    print(printable(program) if sys.stdout.isatty() else program)
    if passing:
        _say(f"This program passes the tests, as {len(passing)} of {len(programs)} did.")
    elif verdicts:
        cause = ": ".join(filter(None, [verdicts[0].result, verdicts[0].test, verdicts[0].detail]))
        _say(f"None of {len(programs)} programs passes the tests. This is the first ({cause}).")
        sys.exit(1)
    else:
        _say("This program was not tested: give --tests to have it judged.")


def read_problem(path: Path, tests: Path | None) -> Problem:
    if path.is_dir():
        problem, *others = load_problems(ProblemSettings(str(path), limit=2))
        if others or tests:
            raise SelfshotError(f"Give the folder of one problem, with its tests inside, instead of {path}.")
        return problem
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path)
    if not text.strip():
        raise SelfshotError(f"{path} is empty: give a statement, or a stub in a .py file.")
    is_stub, source = path.suffix.lower() == ".py", read_text(tests) if tests else ""
    if tests and tests.suffix.lower() == ".json":
        fields = {"id": path.stem, "question": "", "input_output": source}
        return read_apps(Row(fields | {"starter_code" if is_stub else "question": text}, str(tests)))
    problem = _stub(path, text) if is_stub else _statement(path, text.strip(), source)
    if re.search(r"^(?:(?:async )?def test|class Test|class .*\bTestCase\b)", source, re.M):
        return replace(problem, tests=Pytest({"test_solution.py": source.encode()}, "solution.py"))
    return replace(problem, tests=Script(source))


def _stub(path: Path, text: str) -> Problem:
    with tempfile.TemporaryDirectory() as folder:
        write_text(Path(folder, "stub.py"), text)
        try:
            (problem,) = load_problems(ProblemSettings(folder))
        except SelfshotError as error:
            raise SelfshotError(
                str(error).replace(folder, str(path)).replace("stub.py is", "it is")
            ) from error
    return replace(problem, task_id=path.stem, origin=None)


def _statement(path: Path, text: str, tests: str) -> Problem:
    """Only the tests know what the function must be called."""
    own = {name for statement in split(tests) for name in statement.binds} | set(dir(builtins))
    calls = re.findall(r"(?<![\w.])(\w+)\(", "".join(re.findall(r"^\s*assert .*", tests, re.M)))
    imported = re.findall(r"(?:^from solution import [(\s]*|\bsolution\.(?=\w+\())(\w+)", tests, re.M)
    name = next(iter(imported + [name for name in calls if name not in own]), None)
    if name:
        text += f"\n\nWrite a Python function named `{name}`."
    return Problem(path.stem, "function", fenced_prompt(text), "fence", text, Script(""), entry_point=name)


def _with_ranker(options: argparse.Namespace, count: int) -> tuple[Solver, ModelSettings]:
    card = Card.read(options.ranker)
    seed = card.prompting.seed if options.seed is None else options.seed
    prompting = replace(card.prompting, thoughts=options.thoughts or card.prompting.thoughts, seed=seed)
    return RankedThoughts(str(options.ranker), prompting, card.settings.thoughts_kept, count), _model(
        options, card
    )


def _with_prompt(options: argparse.Namespace, count: int) -> tuple[Solver, ModelSettings]:
    deployed = Deployed.read(options.prompt)
    decoding, model = deployed.decoding, _model(options, deployed)
    if decoding.method == "sampling":
        decoding = replace(
            decoding, samples=count, seed=decoding.seed if options.seed is None else options.seed
        )
    elif not open_generator(model).capabilities.logprobs:  # as the prompt's own request body does
        decoding = replace(decoding, method="greedy")
    return Decode(deployed.template, decoding), model


def _model(options: argparse.Namespace, found_with: Card | Deployed) -> ModelSettings:
    given = vars(options)
    if "model" in given:
        return ModelSettings.of(given)
    if found_with.served and "base_url" not in given:
        raise SelfshotError(
            f"{found_with.model} was a served model: give its --base-url, or a local --model."
        )
    return ModelSettings.of({"model": found_with.model, "revision": found_with.revision} | given)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10000:
        raise argparse.ArgumentTypeError("give a whole number from 1 to 10000")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="selfshot solve", description=__doc__)
    add = parser.add_argument
    add(
        "problem",
        type=Path,
        help="a stub (.py), a statement (any other file, or - for stdin), or a problem's folder",
    )
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--ranker", type=Path, metavar="FILE", help="results/brainstorm/ranker.safetensors")
    way.add_argument("--prompt", type=Path, metavar="FILE", help="results/prompt.json")
    add(
        "--tests",
        type=Path,
        metavar="FILE",
        help="asserts or pytest tests (.py), or inputs and outputs (.json)",
    )
    add(
        "--programs",
        type=_count,
        metavar="N",
        help=f"programs to sample (default: {TRIES} with tests, else 1)",
    )
    add("--thoughts", type=_count, metavar="N", help="thoughts to rank (default: as in training)")
    add("--seed", type=int, help="for sampling (default: the run's)")
    add_flags(parser, ModelSettings, "model", "revision", "base_url", "api_key_env")
    add_flags(parser, JudgeSettings, "python", "import_paths", "sandbox")
    return parser
