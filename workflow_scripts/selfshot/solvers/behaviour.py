"""What programs do on new inputs, observed through checks that are written to fail."""

from collections.abc import Sequence

from selfshot.problems import Example, Task
from selfshot.problems.tests import Case, Script, Stdin
from selfshot.solvers.inputs import varied_arguments, varied_stdin
from selfshot.solvers.solver import Program, Steps, check

CALLS, RUNS = 24, 4  # inputs for a function, and for a script, which needs a process for each
Behaviour = tuple[str | None, ...]  # a mark of each input's result; None where there was none

_PROBE = """
def __probe():
    import re, zlib
    def plain(value):
        if isinstance(value, (list, tuple)):
            return [plain(item) for item in value]
        return round(value + 0.0, 6) if isinstance(value, (int, float)) and abs(value) < 1e15 else value
    function = Solution().{name} if hasattr(globals().get("Solution"), "{name}") else globals()["{name}"]
    marks = []
    for call in [{calls}]:
        try:
            text = re.sub(" at 0x[0-9a-f]+", "", ascii(plain(call())))
            marks.append("%04x" % (zlib.crc32(text.encode()) % 65536))
        except Exception:
            marks.append("-")
    return " ".join(marks)
assert __probe() == ""
"""


def behaviours(task: Task, programs: Sequence[Program], time_limit: float | None) -> Steps[list[Behaviour]]:
    """Empty where no input can be made."""
    if task.kind == "stdin":
        runs = [Example(text, Stdin((Case(text, "\0"),))) for text in varied_stdin(task, RUNS)]
        outputs = yield from check(programs, runs, time_limit)
        return [tuple(" ".join((v.actual or "").split()) or None for v in each) for each in outputs]
    name = (task.entry_point or "").rpartition(".")[2]
    if not (arguments := varied_arguments(task, name, CALLS)):
        return [() for _ in programs]
    source = _PROBE.format(name=name, calls=", ".join(f"lambda: function({each})" for each in arguments))
    verdicts = yield from check(programs, [Example("", Script(source))], time_limit)
    marks = [(verdict.actual or "").strip("'").split() or ["-"] * len(arguments) for (verdict,) in verdicts]
    return [tuple(None if mark == "-" else mark for mark in each) for each in marks]
