"""`selfshot judge`: verdicts and pass@k for a file of samples, or for the problems' own references."""

import argparse
import json
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import tee
from pathlib import Path
from statistics import fmean

from selfshot.cli.flags import add_flags
from selfshot.errors import SelfshotError
from selfshot.evaluation.trials import pass_at_k
from selfshot.files import spooled
from selfshot.host import usable_cores
from selfshot.judge import Judge, JudgeSettings, Verdict
from selfshot.judge.unusable import Unusable, unusable_tests
from selfshot.problems import Problem, ProblemSettings
from selfshot.problems.loading import read_problems
from selfshot.problems.rows import long_integers
from selfshot.problems.samples import Submission, read_submissions

log = logging.getLogger(__name__)

_REMEDY = "correct them, or install what they need, or give --python or --import-path to find it"


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    settings, source = JudgeSettings.of(vars(options)), ProblemSettings.of(vars(options))
    problems = read_problems(source)
    if options.references:
        references = _references(problems, source.problems)
        submissions, total, out = iter(references), len(references), options.out
    else:
        submissions, total = read_submissions(options.samples, problems), _count(options.samples, problems)
        out = options.out or Path(f"{options.samples}_results.jsonl")
    if out:
        _check_out(out, {options.samples, *(problem.origin for problem in problems)})

    tally, unjudged = _Tally(), {}
    with ExitStack() as stack:
        file = out and stack.enter_context(spooled(out))
        judge = stack.enter_context(Judge(settings, options.workers, options.cache))
        for submission, verdict in _with_bar(_judged(judge, submissions), total):
            if isinstance(verdict, Unusable):
                unjudged[submission.problem.task_id] = verdict
                continue
            tally.add(submission.problem, verdict)
            if file:
                file.write(_line(submission, verdict).encode())
            if options.references and not verdict.passed:
                cause = f" ({verdict.detail.splitlines()[0]!r})" if verdict.detail else ""
                _print_above_bar(f"{submission.problem.task_id}: {verdict.result}{cause}")
        if not tally.samples:
            raise SelfshotError(f"{unusable_tests(unjudged)}: {_REMEDY}.")
    print(*tally.summary(len(problems), options.k), sep="\n")
    if out:
        log.info("The verdicts are in %s.", out)
    if unjudged:
        raise SelfshotError(f"{unusable_tests(unjudged)}, so the scores leave them out: {_REMEDY}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="selfshot judge", description="Judge programs in the sandbox.")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("samples", nargs="?", type=Path, help="lines of task_id and completion, or solution")
    what.add_argument("--references", action="store_true", help="judge each problem's own solution")
    workers = usable_cores() + 1  # the spare one runs while another's program is being handed over
    add = parser.add_argument
    add_flags(parser, ProblemSettings, "problems", "problem_split", "start_date", "end_date")
    add("--out", type=Path, metavar="FILE", help="where verdicts go (default: SAMPLES_results.jsonl)")
    add("--k", type=_numbers, default=[1, 10, 100], metavar="K,...", help="for pass@k (default: 1,10,100)")
    add("--workers", type=int, default=workers, metavar="N", help="programs at a time (default: cores + 1)")
    add("--cache", type=Path, metavar="DIR", help="keep verdicts between runs")
    add_flags(parser, JudgeSettings)
    return parser


def _numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() and int(part) for part in text.split(",")):
        raise argparse.ArgumentTypeError("give positive whole numbers, such as 1,10,100")
    return list(map(int, text.split(",")))


def _check_out(out: Path, inputs: Iterable[Path | str | None]) -> None:
    if not out.exists():
        return
    if not out.is_file():
        raise SelfshotError(f"--out would replace {out}: give the path of a new file.")
    for source in filter(None, inputs):
        in_folder = out.resolve().is_relative_to(source) and not _holds_verdicts(out)
        if out.samefile(source) or in_folder:
            raise SelfshotError(f"--out would replace {out}, which is an input: give the path of a new file.")


def _holds_verdicts(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b'"verdict": {' in file.readline()
    return False


def _references(problems: Sequence[Problem], name: str) -> list[Submission]:
    references = [
        Submission({"task_id": p.task_id, "completion": p.reference}, p, p.reference)
        for p in problems
        if p.reference is not None
    ]
    if not references:
        raise SelfshotError(f"No problem in {name} has a reference solution: add some, or judge samples.")
    return references


def _count(path: Path, problems: Sequence[Problem]) -> int:
    """Read the whole file once, so that a bad line is named before any time is spent."""
    if path.exists() and not path.is_file():
        raise SelfshotError(f"{path} is not a regular file: save the samples in one.")
    if not (count := sum(1 for _ in read_submissions(path, problems))):
        raise SelfshotError(f"{path} holds no samples: give lines with task_id and completion.")
    return count


def _judged(judge: Judge, submissions: Iterable[Submission]) -> Iterator[tuple[Submission, Verdict]]:
    behind, ahead = tee(submissions)
    return zip(behind, judge.attempts((s.problem, s.program()) for s in ahead), strict=True)


def _with_bar(
    judged: Iterable[tuple[Submission, Verdict]], total: int
) -> Iterable[tuple[Submission, Verdict]]:
    if not sys.stderr.isatty():
        return judged
    from tqdm import tqdm  # slow to import

    return tqdm(judged, total=total, leave=False)


def _print_above_bar(line: str) -> None:
    from tqdm import tqdm

    tqdm.write(line)


def _line(submission: Submission, verdict: Verdict) -> str:
    details = dict(vars(verdict))
    fields = submission.fields | {"passed": verdict.passed, "result": details.pop("result")}
    # Under a key of their own, since a sample may have a `test` field.
    fields["verdict"] = {name: value for name, value in details.items() if value is not None}
    with long_integers():
        return json.dumps(fields) + "\n"


class _Tally:
    def __init__(self) -> None:
        self.results: Counter[str] = Counter()
        self.samples: Counter[str] = Counter()
        self.correct: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by set of tests

    def add(self, problem: Problem, verdict: Verdict) -> None:
        self.results[verdict.result] += 1
        self.samples[problem.task_id] += 1
        if verdict.base_passed is not None:
            self.correct[" (base)"][problem.task_id] += verdict.base_passed
        self.correct[""][problem.task_id] += verdict.passed

    def summary(self, problems: int, ks: Sequence[int]) -> Iterator[str]:
        failures = "".join(
            f", {n} {result}" for result, n in sorted(self.results.items()) if result != "passed"
        )
        yield f"{self.results['passed']} of {self.results.total()} passed{failures}"
        if len(self.samples) < problems:
            yield f"pass@k covers the {len(self.samples)} of {problems} problems that have verdicts"
        for tests, correct in sorted(self.correct.items(), reverse=True):
            label = tests or (" (base + plus)" if len(self.correct) > 1 else "")
            for k in ks:
                if k <= min(self.samples.values()):  # as in human-eval: beyond that it would be biased
                    score = fmean(pass_at_k(n, correct[task_id], k) for task_id, n in self.samples.items())
                    yield f"pass@{k}{label}: {score:.4f}"
