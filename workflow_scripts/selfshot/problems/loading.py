"""From the `problems` setting to a list of problems, whatever the format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from human_eval.data import HUMAN_EVAL

from selfshot.errors import SelfshotError
from selfshot.files import digest, file_digest
from selfshot.problems.contests import read_apps, read_codecontests
from selfshot.problems.folders import SHARED_FILES, files_in, folder_row, problem_folders, read_pytest_folder
from selfshot.problems.humaneval import read_humaneval, read_humaneval_plus, read_leetcode
from selfshot.problems.mbpp import read_mbpp
from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row, long_integers, read_rows
from selfshot.problems.settings import ProblemSettings

METHOD_VERSION = 1  # raise it when a reader makes other problems of the same bytes
_HUB = re.compile(r"hf:(?P<path>[^:@]+)(?::(?P<name>[^@]+))?(?:@(?P<revision>.+))?")
_SPLIT_IN_NAME = re.compile(r"(?:^|[-_.])(train|valid|validation|test)(?:$|[-_.])")


def load_problems(settings: ProblemSettings) -> list[Problem]:
    """Read the problems in the order of their file, or of their folders' names."""
    with _reading(), long_integers():
        chosen = _of_split(_read(settings), settings)
        problems: dict[str, tuple[Problem, Row]] = {}
        for problem, row in islice(chosen, None if settings.limit == "auto" else settings.limit):
            if problem.task_id in problems:
                first = problems[problem.task_id][1].place
                raise row.error(f'the id "{problem.task_id}" is already used at {first}; rename one of them')
            problems[problem.task_id] = problem, Row({}, row.place)
    if not problems:
        raise SelfshotError(
            f"{settings.problems} holds no problems: give a file of rows, or folders with a stub.py."
        )
    return [problem for problem, _ in problems.values()]


def fingerprint(settings: ProblemSettings) -> str:
    """Name the problems by their bytes and the settings, without parsing them."""
    if _HUB.fullmatch(settings.problems):
        return digest(METHOD_VERSION, settings)
    root = _path(settings)
    with _reading():
        files = [root]
        if root.is_dir():
            files = [path for folder in problem_folders(root) for path in files_in(folder)]
            files += [root / name for name in SHARED_FILES if (root / name).exists()]
        contents = [(path.relative_to(root).as_posix(), file_digest(path)) for path in files]
    # The name matters only where it gives a split or a lone folder's id.
    name = root.resolve().name if root.is_dir() else _named_split(root)
    return digest(METHOD_VERSION, replace(settings, problems="-"), name, contents)


def _read(settings: ProblemSettings) -> Iterator[tuple[Problem, Row]]:
    if hub := _HUB.fullmatch(settings.problems):
        for split, row in _hub_rows(hub):
            problem = _labelled(_read_row(row, settings), row, split, None)
            # APPS numbers each split from 0.
            yield (
                replace(problem, task_id=f"{split}/{problem.task_id}") if "problem_id" in row else problem,
                row,
            )
        return
    root = _path(settings)
    origin = str(root.resolve())
    if root.is_dir():
        for folder in problem_folders(root):
            row = folder_row(folder, root)
            problem = read_pytest_folder(row, folder, root) if "stub" in row else read_apps(row)
            yield _labelled(problem, row, _named_split(folder.absolute().parent), origin), row
    else:
        for row in read_rows(root):
            yield _labelled(_read_row(row, settings), row, _named_split(root), origin), row


def _read_row(row: Row, settings: ProblemSettings) -> Problem:
    """Tell the format by a field that only it has."""
    if "base_input" in row:
        return read_humaneval_plus(row)
    if "test_list" in row:
        return read_mbpp(row, settings.mbpp_template)
    if "test" in row:
        leetcode = "entry_point" not in row and "class Solution" in row.text("prompt")
        return read_leetcode(row) if leetcode or "prompt_sft" in row else read_humaneval(row)
    if "public_tests" in row or "private_tests" in row:
        return read_codecontests(row)
    if "input_output" in row or "question" in row:
        return read_apps(row)
    # Either names the missing field.
    return read_mbpp(row, settings.mbpp_template) if "code" in row and "text" in row else read_humaneval(row)


def _labelled(problem: Problem, row: Row, split: str | None, origin: str | None) -> Problem:
    """Add the fields that a row of any format may have."""

    def label(name: str, known: str | None) -> str | None:
        value = row.fields.get(name)
        return known or (str(value) if value and isinstance(value, str | int) else None)

    split = label("split", None) or problem.split or split
    tags, time_limit = row.fields.get("tags"), row.fields.get("time_limit")
    rating = row.fields.get("rating")
    return replace(
        problem,
        split=split and _split_name(split),
        source=label("source", problem.source),
        difficulty=label("difficulty", problem.difficulty),
        tags=tuple(map(str, tags)) if isinstance(tags, list) else problem.tags,
        rating=rating if isinstance(rating, int) else problem.rating,
        time_limit=time_limit
        if isinstance(time_limit, int | float) and 0 < time_limit <= 3600
        else problem.time_limit,
        origin=origin,
    )


def _of_split(
    read: Iterator[tuple[Problem, Row]], settings: ProblemSettings
) -> Iterator[tuple[Problem, Row]]:
    wanted, seen = settings.problem_split and _split_name(settings.problem_split), set()
    for problem, row in read:
        seen.add(problem.split)
        if not wanted or problem.split == wanted:
            yield problem, row
    if wanted and seen and wanted not in seen:
        splits = ", ".join(sorted(filter(None, seen))) or "none"
        raise SelfshotError(
            f'{settings.problems} has no split "{wanted}" (it has {splits}): change problem_split.'
        )


def _split_name(name: str) -> str:
    return "validation" if name.lower() == "valid" else name.lower()


def _named_split(path: Path) -> str | None:
    match = _SPLIT_IN_NAME.search(path.name.lower())
    return match[1] if match and (path.is_file() or match[0] == path.name.lower()) else None


def _hub_rows(hub: re.Match[str]) -> Iterator[tuple[str, Row]]:
    try:
        import datasets
    except ImportError as error:
        raise SelfshotError(f"{hub[0]} needs the datasets package: pip install datasets.") from error
    try:
        splits = datasets.load_dataset(**hub.groupdict())
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SelfshotError(f"Cannot load {hub[0]} ({cause}): check the name and the network.") from error
    for split, rows in splits.items():
        for number, fields in enumerate(rows, 1):
            yield split, Row(fields, f"{hub[0]}, {split} row {number}")


def _path(settings: ProblemSettings) -> Path:
    path = Path(HUMAN_EVAL if settings.problems.lower() == "humaneval" else settings.problems).expanduser()
    if not path.exists():
        raise SelfshotError(
            f'There are no problems at {path}: give a file, a folder, "humaneval" or hf:OWNER/NAME.'
        )
    return path


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SelfshotError(f"Cannot read {error.filename} ({error.strerror}): check the path.") from error
