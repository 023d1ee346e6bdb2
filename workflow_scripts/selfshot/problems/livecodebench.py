"""LiveCodeBench's code generation rows."""

import base64
import pickletools
import zlib

from selfshot.problems.contests import READS_STDIN
from selfshot.problems.examples.stdin import sample_run
from selfshot.problems.problem import Problem
from selfshot.problems.rows import MAX_ROW_CHARACTERS, Row, parse_json, unix
from selfshot.problems.task import Example, fenced_prompt, with_stub
from selfshot.problems.tests import Case, ExactCalls, Stdin

# What the benchmark's runner puts in scope. A later name hides an earlier one.
_MODULES = [
    *("string", "re", "datetime", "collections", "heapq", "bisect", "copy", "math", "random"),
    *("statistics", "itertools", "functools", "operator", "io", "sys", "json"),
]
_IN_SCOPE = (
    "".join(f"from {name} import *\n" for name in [*_MODULES, "builtins", "typing"])
    + f"import {', '.join(_MODULES)}\nsys.setrecursionlimit(50_000)\n"
)
_FRAMING = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "STOP"}


def read_livecodebench(row: Row) -> Problem:
    function = Row(row.nested("metadata", dict, {}), row.place).get("func_name", str, None)
    stub, text = row.text("starter_code", ""), row.text("question_content").strip()
    statement = with_stub(text, stub) if function else f"{text}\n\n{READS_STDIN}"
    public, private = (
        _cases(row, f"{name}_test_cases", calls=bool(function)) for name in ("public", "private")
    )
    return Problem(
        task_id=row.identifier("task_id", "question_id"),
        kind="call" if function else "stdin",
        prompt=fenced_prompt(statement),
        stop="fence",
        statement=statement,
        tests=(ExactCalls if function else Stdin)(public + private),
        examples=tuple(_shown_call(function, case) if function else sample_run(case) for case in public),
        stub=stub,
        entry_point=function,
        source=row.get("platform", str, None),
        preamble=_IN_SCOPE,
        time_limit=6.0,
    )


def _cases(row: Row, name: str, *, calls: bool) -> tuple[Case, ...]:
    value = row.get(name, str | list[object])
    if isinstance(value, str) and value.strip() and not value.lstrip().startswith("["):
        row = Row({name: _unpacked(row, name, value)}, row.place)
    cases = [Case(unix(case.input), unix(case.output)) for case in row.nested(name, list[Case], [])]
    if calls:  # each argument is a line of JSON
        cases = [Case("[" + case.input.strip().replace("\n", ", ") + "]", case.output) for case in cases]
        for case in cases:
            parse_json(f"[{case.input}, {case.output}]", f'{row.place}, a test in "{name}"')
    return tuple(cases)


def _unpacked(row: Row, name: str, text: str) -> str:
    """Read the one string in base64 of zlib of a pickle. Unpickling would run whatever the file says."""
    try:
        pickled = zlib.decompressobj().decompress(base64.b64decode(text), MAX_ROW_CHARACTERS)
        content = [
            (op.name, value) for op, value, _ in pickletools.genops(pickled) if op.name not in _FRAMING
        ]
    except (ValueError, zlib.error):
        content = []
    match content:
        case [(kind, str(value))] if "UNICODE" in kind:
            return value
    raise row.error(f'the field "{name}" is neither JSON nor one packed string; fetch the file again')


def _shown_call(function: str, case: Case) -> Example:
    arguments, value = (parse_json(text, function) for text in (case.input, case.output))
    call = f"Solution().{function}({', '.join(map(repr, arguments))})"
    return Example(f"assert {call} == {value!r}", ExactCalls((case,)), call)
