"""Find the problems whose answer lies in a package, where a program can import or read it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from selfshot.judge.instrument import stub_program
from selfshot.judge.interpreter import describe
from selfshot.judge.settings import JudgeSettings
from selfshot.problems import Problem
from selfshot.problems.folders import is_unfinished
from selfshot.problems.modules import Function, Module
from selfshot.problems.tests import Pytest

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")


def exposed(problems: Mapping[str, Problem], settings: JudgeSettings) -> dict[str, Path]:
    """By id, a file with a function of the same name and number of parameters as one that the stub lacks."""
    folders = [*settings.folders(), *_installed(problems.values(), describe(settings.python).sites)]
    asking = defaultdict(list)
    for task_id, problem in problems.items() if folders else ():
        if not problem.home:  # or the judge hides every copy of its package
            for function in Module(stub_program(problem.stub).encode(errors="replace")).functions.values():
                if is_unfinished(function.node):
                    asking[_shape(function)].append(task_id)
    names = {name.rpartition(".")[2].encode() for name, _ in asking}
    found: dict[str, Path] = {}
    for path in _modules(folders if asking else (), {problem.origin for problem in problems.values()}):
        with suppress(OSError):
            if names.intersection(re.findall(rb"\bdef\s+([^\s(\[]+)", code := path.read_bytes())):
                for function in Module(code).functions.values():
                    if not is_unfinished(function.node):
                        found = dict.fromkeys(asking.get(_shape(function), ()), path) | found
    return {task_id: found[task_id] for task_id in problems if task_id in found}


def _installed(problems: Iterable[Problem], sites: Sequence[str]) -> list[Path]:
    """The packages that a hand-made folder's stub or tests import, or that its `module` is in."""
    names = set()
    for problem in problems:
        if isinstance(tests := problem.tests, Pytest):
            texts = (file.decode(errors="replace") for file in tests.files.values())
            names |= {*_IMPORT.findall("\n".join([problem.stub, *texts])), tests.program_path.split("/")[0]}
    places = (Path(site, name + end) for site in sites for name in sorted(names) for end in ("", ".py"))
    return [path for path in places if path.exists()]


def _shape(function: Function) -> tuple[str, int]:
    given = function.node.args
    return function.name, len([*given.posonlyargs, *given.args, *given.kwonlyargs])


def _modules(folders: Sequence[Path], hidden: Collection[str | None]) -> Iterator[Path]:
    yield from filter(Path.is_file, folders)
    for folder in folders:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(child for child in children if not child.startswith("."))
            if parent in hidden:
                children.clear()
            else:
                yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))
