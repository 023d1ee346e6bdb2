"""Ways to put one task to a model. Each makes other programs likely, so several shallow searches beat one."""

import ast
import re
import textwrap
from dataclasses import dataclass, replace
from typing import Literal

from selfshot.models.requests import DEFAULT_HEADER, Decoding, Message, Outcome, Request
from selfshot.problems import Example, Task
from selfshot.problems.extraction import extract_program
from selfshot.problems.statements import parse
from selfshot.problems.task import OPEN_FENCE, with_stub
from selfshot.solvers.imports import with_imports
from selfshot.solvers.prompts import Template
from selfshot.solvers.solver import Program, programs_of

#   given      the template as it is
#   signature  the answer opens with the stub's signature
#   docstring  the answer opens with the stub, and the statement is its docstring
#   chat       the statement is a user's turn, and the reply opens with the signature
VariantName = Literal["given", "signature", "docstring", "chat"]

_SIGNATURE = re.compile(r".*^[ \t]*(?:async )?def \w+\(.*?:[ \t]*(?:#[^\n]*)?\n", re.M | re.S)


@dataclass(frozen=True)
class Variant:
    request: Request
    start: str | None = None  # of the task's completion, before the samples; None leaves them as they are

    def programs(self, task: Task, outcome: Outcome) -> list[Program]:
        if self.start is None:
            return programs_of(task, self.request, outcome)
        texts = (
            extract_program(s.completion, task) if s.whole else task.program(self.start + s.completion)
            for s in outcome.samples
        )
        return list(map(Program, map(with_imports, texts), outcome.samples))


def variant(name: VariantName, task: Task, template: Template, decoding: Decoding) -> Variant:
    """Where a task leaves two variants no difference, they are equal."""
    request = template.request(task, decoding)
    if name == "given":
        return Variant(request)
    signature = documented = start = ""
    if task.stop == "dedent":
        signature = found[0] if (found := _SIGNATURE.match(task.prompt)) else task.prompt
        documented = task.prompt
    elif task.stub.rstrip().endswith(":"):
        signature = start = f"{task.stub.rstrip()}\n"
        documented = signature + _docstring(task)
    request = replace(request, stop="dedent" if signature else "fence")
    if not isinstance(template.context, str):
        opening = documented if name == "docstring" else signature
        return Variant(replace(request, opening=OPEN_FENCE + opening), start)
    if name == "chat":
        bare = task.statement == task.prompt
        statement = with_stub("Complete this function.", task.prompt) if bare else task.statement
        question = template.context.removeprefix(DEFAULT_HEADER).replace(template.placeholder, statement)
        return Variant(
            replace(request, context=(Message("user", question),), opening=OPEN_FENCE + signature), start
        )
    prompt = documented if name == "docstring" and documented else task.prompt + start
    return Variant(replace(request, context=template.context.replace(template.placeholder, prompt)), start)


def _docstring(task: Task) -> str:
    """The statement, with its asserts as doctests, and without the line that gives the signature."""
    last = task.stub.rstrip().rpartition("\n")[2]
    doctests = {example.text: doctest for example in task.examples if (doctest := _doctest(example))}
    signature = last.strip().removeprefix("def ").removesuffix(":")
    lines = [doctests.get(line, line) for line in task.statement.split("\n") if signature not in line]
    text = "\n".join(lines).strip().replace('"""', "'''")
    return textwrap.indent(f'""" {text}\n"""\n', last[: len(last) - len(last.lstrip())] + "    ")


def _doctest(example: Example) -> str | None:
    match parse(example.text):
        case ast.Module([ast.Assert(ast.Compare(call, [ast.Eq()], [value]))]):
            return f">>> {ast.unparse(call)}\n{ast.unparse(value)}"
        case ast.Module([ast.Assert(test)]):
            return f">>> {ast.unparse(test)}\nTrue"
    return None
