"""Choose among one function's programs by its examples and tests, and say what the chosen one passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfshot.judge import Verdict
from selfshot.problems import Example, Script
from selfshot.repository.workspace import Programs, Target, Test, Workspace, merged

# A program that loops costs a time limit for each example, so more tests than this reach a solver as one.
FEW_TESTS = 10
_STOPS = ("NotImplementedError", "ModuleNotFoundError", "PermissionError")


@dataclass(frozen=True)
class Solution:
    program: str
    examples: Mapping[str, Verdict]  # by each one's text
    tests: Mapping[str, Verdict]  # by text or pytest id; one entry where they were run only as a whole
    programs: int  # that it was chosen from
    forward_passes: int
    disputed: Mapping[
        str, Verdict
    ]  # examples that alone ruled out the model's first program, with its verdicts
    confidence: float | None = None  # that a program which passes is right, where the recipe can tell

    @property
    def passed(self) -> bool | None:
        """None where there was nothing to run."""
        verdicts = [*self.examples.values(), *self.tests.values()]
        return all(verdict.passed for verdict in verdicts) if verdicts else None


class Choice:
    """The tests decide as a whole: their parts only order the programs that fail."""

    def __init__(self, workspace: Workspace, others: Programs, target: Target, tests: Sequence[Test]) -> None:
        self._space, self._others, self._target = workspace, others, target
        self.files = workspace.filled(others, vetted=True)
        self._examples = [test.example for test in tests if test.is_example]
        self._runs = [(example, each) for _, example, each in merged([t for t in tests if not t.is_example])]
        self._whole = [example for example, _ in self._runs]
        self._few = [part for test in tests for part in workspace.parts(test, FEW_TESTS)]

    def for_solver(self) -> tuple[Example, ...]:
        return (*self._examples, *self._few, *self._whole)

    def whole_file(self, program: str) -> str | None:
        """None if it does not parse, or lacks the function."""
        try:
            files = self._space.filled({**self._others, self._target: program}, vetted=True)
        except ValueError:
            return None
        return self._space.program(self._target, files)

    def passes(self, program: str) -> bool:
        return all(verdict.passed for verdict in self._run(program, [*self._examples, *self._whole]))

    def is_stopped(self, program: str) -> bool:
        """Whether the tests fail on it in a way that need not be its fault."""
        details = (verdict.detail or "" for verdict in self._run(program, self._whole))
        return any(detail.startswith(_STOPS) for detail in details)

    def first_passing(self, programs: Sequence[str]) -> str:
        return next(filter(self.passes, programs), programs[0])

    def best(self, programs: Sequence[str]) -> str:
        """The tests outrank the examples, which may be wrong. Ties go to the solver's order."""
        if passing := next(filter(self.passes, programs), None):
            return passing
        if tested := [p for p in programs if self._passed(p, self._whole) == len(self._whole)]:
            return max(tested, key=lambda program: self._passed(program, self._examples))
        tests = [*self._whole, *(part for _, each in self._runs for part in self._space.parts(each[0]))]
        ending = [p for p in programs if all(v.result != "time limit" for v in self._run(p, self._whole))]
        return max(
            ending or programs[:1], key=lambda p: (self._passed(p, tests), self._passed(p, self._examples))
        )

    def verdicts(self, program: str | None) -> tuple[dict[str, Verdict], dict[str, Verdict]]:
        """Of the examples and of the tests. With no program the function is as it was."""
        tests: dict[str, Verdict] = {}
        for (example, each), whole in zip(self._runs, self._run(program, self._whole), strict=True):
            is_source = (
                isinstance(example.tests, Script)
                and example.text == example.tests.source
                and not example.input
            )
            if whole.passed:
                few = self._space.parts(each[0], FEW_TESTS)
                names = [part.text for part in few] or [
                    "the tests" if is_source else t.example.text for t in each
                ]
                tests |= dict.fromkeys(names, whole)
            else:
                parts = self._by_text(program, self._space.parts(each[0]))
                tests |= (
                    {whole.test or "the tests": whole} if all(v.passed for v in parts.values()) else parts
                )
        return self._by_text(program, self._examples), tests

    def disputed(self, first: str | None, chosen: str | None) -> dict[str, Verdict]:
        """Such an example may be wrong. A first program that passes none, or fails a test, is wrong."""
        if not (first and chosen and self.whole_file(first) and self._passed(first, self._examples)):
            return {}
        if self._passed(first, self._whole) < len(self._whole):
            return {}
        its, others = (self._by_text(program, self._examples) for program in (first, chosen))
        return {text: verdict for text, verdict in its.items() if others[text].passed and not verdict.passed}

    def _by_text(self, program: str | None, examples: Sequence[Example]) -> dict[str, Verdict]:
        return {e.text: verdict for e, verdict in zip(examples, self._run(program, examples), strict=True)}

    def _passed(self, program: str, examples: Sequence[Example]) -> int:
        return sum(verdict.passed for verdict in self._run(program, examples))

    def _run(self, program: str | None, examples: Sequence[Example]) -> list[Verdict]:
        """The judge remembers what the solver has had run."""
        programs = self._others if program is None else {**self._others, self._target: program}
        return self._space.run((programs, self._target, example) for example in examples)
