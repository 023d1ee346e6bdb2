"""`selfshot import`: a problem of each function that a repository's tests exercise."""

import argparse
import ast
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from selfshot.cli.flags import add_flags, add_include
from selfshot.host import usable_cores
from selfshot.judge import JudgeSettings
from selfshot.progress import StatusLine
from selfshot.repository.candidates import LeftOut
from selfshot.repository.importing import LEFT_OUT, Imported, Options, import_repository

REASONS = 8  # of each kind, on the console


def main(arguments: Sequence[str]) -> None:
    given = _parser().parse_args(arguments)
    judging = JudgeSettings.of(vars(given))
    options = Options(judging, given.length, given.tests, given.include, given.workers, given.replace)
    with StatusLine() as status:
        imported = import_repository(given.repository, given.out, options, status.show)
    print(*_summary(imported), sep="\n")
    print(
        f"{given.out / LEFT_OUT} names each one."
        if imported.functions or imported.tests or imported.examples
        else "Nothing is left out."
    )
    settings = [f"problems={given.out}", *([f"python={judging.python}"] if judging.python else [])]
    settings += [f"import_paths=[{', '.join(judging.import_paths)}]"] if judging.import_paths else []
    print(f"Next: selfshot check improve --config {shlex.join(settings)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selfshot import",
        description="Make a problem of each function or method that a repository's pytest tests exercise.",
    )
    cores = usable_cores()
    add = parser.add_argument
    add("repository", type=Path, metavar="REPO", help="a checkout or an unpacked source distribution")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder, to give as `problems`")
    add("--replace", action="store_true", help="replace an earlier import in DIR")
    add(
        "--tests",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="only these files or folders of tests",
    )
    add_include(parser)
    add(
        "--length",
        type=_positive,
        default=4000,
        metavar="N",
        help="most characters in a statement (default: 4000)",
    )
    add("--workers", type=int, default=cores, metavar="N", help="runs at a time (default: every core)")
    add_flags(parser, JudgeSettings)
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a positive whole number")
    return int(text)


def _summary(imported: Imported) -> Iterator[str]:
    problems = imported.problems
    tests = {test for problem in problems for test in problem.metadata.repository_tests}
    documented = sum(bool(ast.get_docstring(problem.function.node)) for problem in problems)
    examples = [len(problem.metadata.examples) for problem in problems]
    yield (
        f"Problems: {len(problems)}, on {len(tests)} tests; {documented} have a docstring, "
        f"and {sum(map(bool, examples))} have examples ({sum(examples)} in all)."
    )
    yield from _reasons("Functions", imported.functions)
    yield from _reasons("Tests and test files", imported.tests)
    yield from _reasons("Examples", imported.examples)


def _reasons(what: str, left_out: Sequence[LeftOut]) -> Iterator[str]:
    if left_out:
        yield f"{what} left out: {len(left_out)}"
    counts = Counter(each.reason for each in left_out).most_common()
    yield from (f"{count:7}  {reason}" for reason, count in counts[:REASONS])
    if others := sum(count for _, count in counts[REASONS:]):
        yield f"{others:7}  other reasons"
