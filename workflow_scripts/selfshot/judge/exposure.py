"""Find the problems whose answer lies under `import_paths`, where a program can import or read it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from selfshot.judge.instrument import stub_program
from selfshot.problems import Problem
from selfshot.problems.folders import is_unfinished
from selfshot.problems.modules import Function, Module


def exposed(problems: Mapping[str, Problem], folders: Sequence[Path]) -> dict[str, Path]:
    """By id, a file with a function of the same name and number of parameters as one that the stub lacks."""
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


def _shape(function: Function) -> tuple[str, int]:
    given = function.node.args
    return function.name, len([*given.posonlyargs, *given.args, *given.kwonlyargs])


def _modules(folders: Sequence[Path], hidden: Collection[str | None]) -> Iterator[Path]:
    for folder in folders:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(child for child in children if not child.startswith("."))
            if parent in hidden:
                children.clear()
            else:
                yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))
