"""A user's file of samples: `task_id` with human-eval's `completion` or EvalPlus's `solution`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfshot.problems.problem import Problem
from selfshot.problems.rows import read_rows

MAX_LINE_CHARACTERS = 2**26


@dataclass(frozen=True)
class Submission:
    fields: dict[str, Any]  # the line as given
    problem: Problem
    text: str
    is_whole: bool = False  # a solution, and not a completion

    def program(self) -> str:
        return (self.text if self.is_whole else self.problem.program(self.text)).removeprefix("\ufeff")


def read_submissions(path: Path, problems: Iterable[Problem]) -> Iterator[Submission]:
    by_id = {problem.task_id: problem for problem in problems}
    by_id = {alias: problem for problem in by_id.values() for alias in problem.aliases} | by_id
    # APPS's folder 0033 is its row 33.
    by_id = {name.lstrip("0") or "0": problem for name, problem in by_id.items() if name.isdecimal()} | by_id
    for row in read_rows(path, MAX_LINE_CHARACTERS):
        task_id = row.identifier("task_id")
        if not (problem := by_id.get(task_id)):
            raise row.error(
                f'there is no problem "{task_id}"; correct the id, or give its file with --problems'
            )
        is_whole = "solution" in row
        yield Submission(row.fields, problem, row.text("solution" if is_whole else "completion"), is_whole)
