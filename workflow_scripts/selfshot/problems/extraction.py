"""From a chat model's reply to a whole program. Replies are parsed here, never run."""

from selfshot.problems.replies.blocks import find_blocks
from selfshot.problems.replies.functions import FunctionReader, scaffold
from selfshot.problems.replies.readings import Reading
from selfshot.problems.replies.reasoning import without_reasoning
from selfshot.problems.replies.scripts import script_readings
from selfshot.problems.statements import bound_by, joined
from selfshot.problems.task import Task

METHOD_VERSION = 2  # raise it when the same reply could give another program, or end elsewhere


def extract_program(reply: str, task: Task) -> str:
    """Return the whole program. A reply with no usable code gives a program that fails."""
    answer = without_reasoning(reply)
    if readings := _readings(answer, task):
        return max(reversed(readings)).text
    code = max((joined(block.statements) for block in find_blocks(answer)), key=len, default="")
    return f"{joined(scaffold(task.stub))}\n\n{code}".lstrip("\n")


def holds_program(reply: str, task: Task) -> bool:
    """Has the reply so far all that is asked? A mere body may be a snippet of what is to come."""
    readings = _readings(without_reasoning(reply), task)
    return any(reading.whole and (reading.standalone or task.kind == "stdin") for reading in readings)


def _readings(answer: str, task: Task) -> list[Reading]:
    blocks, given = find_blocks(answer), bound_by(scaffold(task.preamble))
    if task.kind == "stdin":
        return list(script_readings(blocks, given))
    entry = task.entry_point and task.entry_point.rpartition(".")[2]
    return list(FunctionReader(blocks, task.stub, entry or None, given).readings())
