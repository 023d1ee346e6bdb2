"""Fill in the stubs of a file or folder: search until each passes its docstring's examples and its tests.

The file goes to standard output, and all else to standard error. A function for which no program passes
gets the one that passes most, and the exit status is 1. --write and --diff take only those that pass.
"""

import argparse
import os
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from selfshot.analysis.words import count
from selfshot.cli.flags import add_flags, add_include
from selfshot.cli.search_flags import add_search_flags, method_and_model
from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.files import read_text
from selfshot.judge import JudgeSettings, Verdict
from selfshot.judge.sandbox import shorten
from selfshot.models.settings import ModelSettings
from selfshot.progress import StatusLine, printable
from selfshot.repository.applying import patch, require_writable, write
from selfshot.repository.choosing import Solution
from selfshot.repository.filling import Filled, fill
from selfshot.repository.lone import LoneFile
from selfshot.repository.method import Method, model_for
from selfshot.repository.opening import open_workspace
from selfshot.repository.prompted import TRIES, Prompted
from selfshot.repository.workspace import NoStub
from selfshot.solvers.given import Given, read
from selfshot.solvers.prompts import Style
from selfshot.solvers.thoughts.card import Card

SHOWN_FAILURES = 3  # of the examples, and of the tests
SHOWN_TESTS = 10  # of those that checked a function, and of those that are set aside
WEAK = "One example is weak evidence: add more, or tests."


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    given, is_search = vars(options), not (options.prompt or options.ranker)
    for key in ("programs", "thoughts") if is_search else ("quota", "format", "max_tokens"):
        if given.get(key) is not None:
            use = "only with --prompt or --ranker" if is_search else "with neither --prompt nor --ranker"
            raise SelfshotError(f"--{key.replace('_', '-')} goes {use}: leave it out.")
    method, model = _method(options)
    changes_files = options.write or options.diff
    with StatusLine() as status:
        status.show(f"Reading {options.problem}")
        workspace, judging = open_workspace(
            options.problem,
            options.tests,
            options.include,
            JudgeSettings.of(given),
            changes_files=changes_files,
        )
        paths = {target.path: workspace.root / target.path for target in workspace.targets}
        if changes_files and ("" in paths or options.problem == "-"):
            raise SelfshotError("--write and --diff need a file with a function to fill in: leave them out.")
        if changes_files and isinstance(workspace, LoneFile) and workspace.lacks_stub:
            raise NoStub(options.problem)
        for path in paths.values() if options.write else ():
            require_writable(path)
        with Session.open(model, judging, model.threads) as session:
            filled = fill(workspace, method, session, status.show, guess=not changes_files)
    files = filled.verified if changes_files else filled.best
    changes = {paths[n]: (workspace.files[n], files[n]) for n in paths if files[n] != workspace.files[n]}
    if not options.write:
        is_patch = options.diff or len(paths) > 1
        _print(patch(changes, workspace.root) if is_patch else files[workspace.targets[0].path])
    is_alone = len(workspace.targets) == 1 and not workspace.is_project
    unit = "passes" if session.backend.capabilities.logprobs else "tokens"
    _say(*_report(filled, unit, is_search=is_search, is_alone=is_alone))
    if options.write:
        write(changes)
        _say(f"Wrote {', '.join(map(os.path.relpath, changes)) or 'nothing'}.")
    verdicts = {isinstance(result, Solution) and result.passed for result in filled.results.values()}
    if verdicts not in ({True}, {None}):
        sys.exit(1)


def _method(options: argparse.Namespace) -> tuple[Method | Prompted, ModelSettings]:
    given = vars(options)
    if path := options.ranker or options.prompt:
        found = Card.read(path) if options.ranker else _prompt(path, is_served="base_url" in given)
        model = model_for(given, found if isinstance(found, Card) else found.exported)
        return Prompted(path, found, options.programs, options.thoughts, options.seed), model
    return method_and_model(given)


def _prompt(path: Path, *, is_served: bool) -> Given:
    prompt = read(read_text(path), str(path), Style("chat" if is_served else "completion"))
    prompt.warn_of_options()
    return prompt


def _report(filled: Filled, unit: str, *, is_search: bool, is_alone: bool) -> Iterator[str]:
    if filled.set_aside:
        yield f"Set aside, as failing for another reason: {count(len(filled.set_aside), 'test')}"
        yield from _listed([f"{test}: {why.partition(chr(10))[0]}" for test, why in filled.set_aside.items()])
    for target, solution in filled.results.items():
        if isinstance(solution, str):
            yield f"{target.name} is not written: {solution}."
            continue
        spent = f"{solution.forward_passes} {unit}"
        yield _account(solution, None if is_alone else target.name, spent, is_search=is_search)
        if solution.passed and not is_alone:
            yield from _listed(
                list(
                    dict.fromkeys(test.partition("[")[0] if "::" in test else test for test in solution.tests)
                )
            )
        if solution.confidence is not None:
            yield f"  Confidence: {solution.confidence:.0%} that it is right, on problems like the recipe's."
        elif solution.passed and len(solution.examples) == 1 and not solution.tests:
            yield f"  {WEAK}"
        if solution.disputed:
            yield "The model's first program fails only some examples. If they are wrong, so is this one:"
            yield from (_failure(*each) for each in list(solution.disputed.items())[:SHOWN_FAILURES])


def _listed(lines: Sequence[str]) -> Iterator[str]:
    yield from (textwrap.indent(shorten(line), "  ") for line in lines[:SHOWN_TESTS])
    if lines[SHOWN_TESTS:]:
        yield f"  and {len(lines) - SHOWN_TESTS} more"


def _account(solution: Solution, name: str | None, spent: str, *, is_search: bool) -> str:
    cost = f"{count(solution.programs, 'program')}, {spent}" if solution.programs else "as it stands"
    subject, of = (name, f" for {name}") if name else ("This program", "")
    if solution.passed is None:
        remedy = "put examples in the docstring, or give --tests" if is_search else "give --tests"
        return f"{subject} was not tested ({cost}): {remedy}."
    kinds = {"example": solution.examples, "test": solution.tests}
    failed = {noun: {text: v for text, v in each.items() if not v.passed} for noun, each in kinds.items()}
    score = " and ".join(_score(noun, each, len(failed[noun])) for noun, each in kinds.items() if each)
    score = f"passes {score}".replace("passes fails", "fails")
    if solution.passed:
        return f"{subject} {score} ({cost})."
    if is_search:
        lines = [f"No program{of} passes everything ({cost}). The best {score}."]
    else:
        lines = [f"None of {solution.programs} programs{of} passes the tests ({spent}). The first {score}."]
    for each in failed.values():
        lines += [_failure(text, verdict) for text, verdict in list(each.items())[:SHOWN_FAILURES]]
    if solution.tests and not failed["test"]:
        return "\n".join([*lines, "It passes the tests, so check that the examples are right."])
    return "\n".join(
        [*lines, f"A larger {'--quota' if is_search else '--programs'} or --model may find one."]
    )


def _score(noun: str, verdicts: Mapping[str, Verdict], failed: int) -> str:
    if noun == "test" and len(verdicts) == 1:  # which may stand for many
        return "fails the tests" if failed else "the tests"
    return f"{len(verdicts) - failed} of {count(len(verdicts), noun)}"


def _failure(text: str, verdict: Verdict) -> str:
    result = ": ".join(filter(None, [verdict.result, verdict.detail]))
    if verdict.actual is not None:
        expected = "" if verdict.expected is None else f", not {verdict.expected.strip()}"
        result = f"gives {verdict.actual.strip() or 'nothing'}{expected}"
    return f"{textwrap.indent(shorten(text.strip()), '  ')}\n{textwrap.indent(result, '    ')}"


def _print(code: bytes) -> None:
    if sys.stdout.isatty():
        code = printable(code.decode(errors="replace").replace("\r\n", "\n")).encode()
    sys.stdout.buffer.write(code)
    sys.stdout.flush()


def _say(*lines: str) -> None:
    print(printable("\n".join(lines)), file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10000:
        raise argparse.ArgumentTypeError("give a whole number from 1 to 10000")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selfshot solve",
        usage="selfshot solve PATH[::NAME] [--write | --diff] [--tests PATH] [--quota Q] [options]",
        description=__doc__,
    )
    add = parser.add_argument
    add(
        "problem",
        metavar="PATH[::NAME]",
        help="a .py file or one function of it, a folder, a statement (any other file), or - for stdin",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--write", action="store_true", help="put the functions that pass into their files")
    output.add_argument("--diff", action="store_true", help="print them as a patch for `git apply`")
    add(
        "--tests",
        type=Path,
        metavar="PATH",
        help="asserts or pytest tests, or inputs and outputs in .json (default: the project's)",
    )
    add_include(parser)
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--recipe", type=Path, metavar="FILE", help="results/improve/recipe.json")
    way.add_argument(
        "--prompt",
        type=Path,
        metavar="FILE",
        help="a prompt file, such as results/prompt.json, instead of a search",
    )
    way.add_argument(
        "--ranker", type=Path, metavar="FILE", help="results/brainstorm/ranker.safetensors, likewise"
    )
    add(
        "--programs",
        type=_count,
        metavar="N",
        help=f"programs from a prompt or ranker (default where they sample: {TRIES} with tests, else 1)",
    )
    add("--thoughts", type=_count, metavar="N", help="thoughts to rank (default: as in training)")
    add_search_flags(parser)
    add_flags(parser, JudgeSettings, "sandbox")
    return parser
