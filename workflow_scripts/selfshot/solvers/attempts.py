"""The programs tried for one task, what the examples say of each, and their order."""

import ast
from collections.abc import Sequence

from selfshot.judge import Verdict
from selfshot.problems import Task
from selfshot.problems.replies.definitions import definition, is_written, parameters
from selfshot.problems.statements import FUNCTIONS, FunctionNode, Statement, compiles, split
from selfshot.solvers.solver import Program, Steps, check


class Attempts:
    """The first program to be added is the greedy one. It has the task's whole time, and wins ties."""

    def __init__(self, task: Task, time_limit: float | None) -> None:
        self.verdicts: dict[Program, list[Verdict]] = {}  # in the order found
        self.greedy: Program | None = None
        self._task, self._time_limit = task, time_limit
        self._seen: set[str] = set()
        self._asked = _asked(task)

    def add(self, programs: list[Program]) -> Steps[None]:
        if programs and self.greedy is None:
            self.greedy = programs[0]
            yield from self._run(programs[:1], None)
        yield from self._run(programs, self._time_limit)

    @property
    def passing(self) -> list[Program]:
        """Those that pass every example. Where there are none, all do."""
        return [program for program, verdicts in self.verdicts.items() if all(v.passed for v in verdicts)]

    def ranked(self) -> list[Program]:
        """By examples passed, but a program that fails one that greedy passes comes after greedy.

        A wrong example fails a right program, and a wrong program that passes it seldom passes the rest too.
        """
        passed = {p: {i for i, v in enumerate(each) if v.passed} for p, each in self.verdicts.items()}
        floor = passed.get(self.greedy, set()) if self.greedy else set()
        return sorted(passed, key=lambda program: (not passed[program] >= floor, -len(passed[program])))

    def _run(self, programs: list[Program], time_limit: float | None) -> Steps[None]:
        new = []
        for program in programs:
            if program.text not in self._seen and self._is_sound(program):
                new.append(program)
            self._seen.add(program.text)
        self.verdicts.update(zip(new, (yield from check(new, self._task.examples, time_limit)), strict=True))

    def _is_sound(self, program: Program) -> bool:
        if not compiles(program.text) or not (statements := split(program.text)):
            return False
        return all(self._defines(program, statements, name) for name in self._asked)

    def _defines(self, program: Program, statements: Sequence[Statement], name: str) -> bool:
        for statement in reversed(statements):
            if node := definition(statement, name):
                is_trusted = program is self.greedy or not _ignores_arguments(node)
                return is_trusted and is_written(node, statement.text)
        return True


def _asked(task: Task) -> list[str]:
    """The entry point, or else the functions that the stub leaves unwritten."""
    if task.entry_point:
        return [task.entry_point.rpartition(".")[2]]
    return [
        s.node.name
        for s in split(task.stub)
        if isinstance(s.node, FUNCTIONS) and not is_written(s.node, s.text)
    ]


def _ignores_arguments(node: ast.AST) -> bool:
    """Such a function passes an example by copying its answer."""
    if not isinstance(node, FUNCTIONS) or not parameters(node) - {"self"}:
        return False
    return _unread(node) == parameters(node)


def unused_parameters(node: FunctionNode) -> set[str]:
    return _unread(node) - {"self", "cls"}


def _unread(node: FunctionNode) -> set[str]:
    return set(parameters(node)) - {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
