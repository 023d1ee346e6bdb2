"""Problems that `selfshot import` made: one function of a repository, and the tests that reach it."""

import ast
from dataclasses import dataclass
from pathlib import Path

from selfshot.files import digest, read_text
from selfshot.problems.folders import REFERENCE, as_completion, opening_of
from selfshot.problems.modules import functions_in
from selfshot.problems.problem import Problem
from selfshot.problems.rows import Row
from selfshot.problems.snapshot import ARCHIVE, Snapshot, read_snapshot, snapshot_above
from selfshot.problems.statements import parse
from selfshot.problems.task import Example, Home
from selfshot.problems.tests import Script, Suite

TIME_LIMIT = 10.0  # CPU seconds for one test, or for loading a file of them


@dataclass(frozen=True)
class StoredExample:
    text: str
    script: str
    input: str | None = None


@dataclass(frozen=True)
class Metadata:
    """What an imported problem's metadata.json holds besides the fields of any row."""

    module: str
    path: str
    line: int
    repository_tests: tuple[str, ...]
    examples: tuple[StoredExample, ...] = ()


def is_imported(row: Row) -> bool:
    return "stub" in row and "repository_tests" in row


def read_imported(row: Row, folder: Path) -> Problem:
    if not (above := snapshot_above(folder)):
        raise row.error(f"there is no {ARCHIVE} beside this imported problem; keep the imported folder whole")
    snapshot, stub = read_snapshot(above), row.text("stub")
    metadata = Row({"metadata.json": row.fields}, row.place).get("metadata.json", Metadata)
    functions = list(functions_in((parse(stub) or ast.Module([], [])).body))
    if not functions or metadata.path not in snapshot.files:
        raise row.error("its stub or its file is not the one that was imported; restore it, or import again")
    opening = opening_of(stub, functions[-1].node)
    reference = as_completion(read_text(path), opening) if (path := folder / REFERENCE).exists() else None
    return imported_problem(
        row.identifier("task_id"), functions[-1].node.name, opening, reference, metadata, snapshot
    )


def imported_problem(
    task_id: str, name: str, opening: str, reference: str | None, metadata: Metadata, snapshot: Snapshot
) -> Problem:
    ids = metadata.repository_tests
    paths = sorted({test.partition("::")[0] for test in ids})
    return Problem(
        task_id=task_id,
        kind="function",
        prompt=opening,
        stop="dedent",
        statement=opening,
        tests=Suite(ids, digest([snapshot.files.get(path) for path in paths])),
        stub=opening,
        entry_point=name,
        time_limit=TIME_LIMIT,
        reference=reference,
        examples=tuple(Example(each.text, Script(each.script), each.input) for each in metadata.examples),
        home=Home(snapshot.key, metadata.module, metadata.path, metadata.line),
    )
