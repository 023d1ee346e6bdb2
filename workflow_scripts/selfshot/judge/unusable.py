"""Tests that cannot run whatever the program, as for want of a package. No score may count them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from selfshot.judge.verdict import Verdict

NAMED = 8  # causes in a message
_PREFIX = "the tests cannot run: "


@dataclass(frozen=True)
class Unusable(Verdict):
    @staticmethod
    def because(cause: object) -> "Unusable":
        return Unusable("error", detail=f"{_PREFIX}{cause}")


def unusable_tests(verdicts: Mapping[str, Verdict]) -> str | None:
    """Half a sentence that names each cause once, if any of these problems' tests cannot run."""
    by_cause = defaultdict(list)
    for task_id, verdict in verdicts.items():
        if isinstance(verdict, Unusable):
            by_cause[(verdict.detail or "").removeprefix(_PREFIX)].append(task_id)
    if not by_cause:
        return None
    count = sum(map(len, by_cause.values()))
    if count == 1:
        ((cause, (task_id,)),) = by_cause.items()
        return f"The tests of {task_id} cannot run ({cause})"
    causes = [
        f"in {first}{f' and {len(others)} more' if others else ''}, {cause}"
        for cause, (first, *others) in by_cause.items()
    ]
    shown = [*causes[:NAMED], "..."] if len(causes) > NAMED else causes
    return f"The tests of {count} problems cannot run ({'; '.join(shown)})"
