"""The share of each stage's time that goes on loading its model. It is kept in the jobs' logs alone."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from selfshot.models.local.loads import LOADS

_NOTE = re.compile(rb"^Loading the model took ([\d.]+) of ([\d.]+) seconds\.\n\Z", re.MULTILINE)


def note_loading(log: Path, seconds: float) -> None:
    """As the last line of a job's log. A full disk must not undo a job that has succeeded."""
    with suppress(OSError), log.open("a") as file:
        print(f"Loading the model took {sum(LOADS):.2f} of {seconds:.2f} seconds.", file=file)


def loading_shares(logs: Iterable[tuple[str, Path]]) -> str:
    """From each job's rule and log, a line on the rules that loaded a model, or else nothing."""
    loading, whole = defaultdict[str, float](float), defaultdict[str, float](float)
    for rule, log in logs:
        with suppress(OSError):
            if note := _NOTE.search(log.read_bytes()):
                loading[rule] += float(note[1])
                whole[rule] += float(note[2])
    shares = [f"{rule} {seconds / whole[rule]:.0%}" for rule, seconds in sorted(loading.items()) if seconds]
    return f"Time spent loading the model: {', '.join(shares)}.\n" if shares else ""
