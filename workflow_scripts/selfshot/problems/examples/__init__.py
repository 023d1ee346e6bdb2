"""The tests that a statement shows. They are read from a Task, which has no hidden tests to leak."""

import re

from selfshot.problems.examples.callee import Callee
from selfshot.problems.examples.doctests import doctests
from selfshot.problems.examples.prose import described_calls
from selfshot.problems.examples.stdin import sample_runs
from selfshot.problems.lexing import OPAQUE
from selfshot.problems.task import Example, Task

_BARE_QUOTE = re.compile(r'(?<![\\"])"(?!"")')


def examples_of(task: Task) -> tuple[Example, ...]:
    """Return the benchmark's public tests, or else whatever can be read in the statement."""
    if task.examples or task.home:  # importing chose those that can run
        return task.examples
    if task.kind == "stdin":
        found = list(sample_runs(task.statement))
    else:
        callees, text = Callee.all_of(task), task.statement
        if task.stub or task.stop == "dedent":
            text = re.sub(rf"(?P<raw>\b[rR])?{OPAQUE}", _as_docstring, text)
        found = list(doctests(text, callees))
        found += [example for callee in callees for example in described_calls(text, callee)]
    return tuple({example.text: example for example in found}.values())


def _as_docstring(lexeme: re.Match[str]) -> str:
    """Undo the escapes that a docstring's source needs. One beside a bare quote is the example's own."""
    if lexeme["raw"] or not lexeme["long"]:
        return lexeme[0]
    lines = lexeme[0].replace("\\\\", "\\").split("\n")
    return "\n".join(line if _BARE_QUOTE.search(line) else line.replace('\\"', '"') for line in lines)
