"""Order programs by how many others give the same results on new inputs, as CodeT and MBR-exec do."""

from collections import Counter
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


def by_agreement(
    task: Task, programs: list[Program], greedy: Program | None, time_limit: float | None
) -> Steps[list[Program]]:
    """Ties go to greedy, then to the likeliest for its length, then to the first found."""
    observed = dict(zip(programs, (yield from behaviours(task, programs, time_limit)), strict=True))
    votes = Counter(behaviour for behaviour in observed.values() if any(behaviour))
    return sorted(programs, key=lambda p: (-votes[observed[p]], p is not greedy, -_likelihood(p)))


def _likelihood(program: Program) -> float:
    sample = program.sample
    return sample.logprob / sample.tokens if sample and sample.logprob else 0.0


def behaviours(task: Task, programs: Sequence[Program], time_limit: float | None) -> Steps[list[Behaviour]]:
    """What programs do on new inputs, seen through checks that are written to fail. Empty without inputs."""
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
