"""Keep the rows that were published between two days."""

from datetime import date

from selfshot.errors import SelfshotError
from selfshot.problems.rows import Row
from selfshot.problems.settings import ProblemSettings

_FIELDS = ("contest_date", "estimated_date", "date")  # LiveCodeBench's, LeetCodeDataset's and TACO's


class Window:
    """It looks at rows before they are read, since their tests may be large."""

    def __init__(self, settings: ProblemSettings) -> None:
        self._name, self._start, self._end = settings.problems, settings.start_date, settings.end_date
        self._days: set[str] = set()

    def __contains__(self, row: Row) -> bool:
        if not (self._start or self._end):
            return True
        name = next((name for name in _FIELDS if row.fields.get(name)), None)
        if not name:
            return False
        try:
            day = date.fromisoformat(str(row.fields[name])[:10]).isoformat()
        except ValueError as error:
            raise row.error(f'the field "{name}" is not a date; write it as 2024-08-31') from error
        self._days.add(day)
        return (self._start or day) <= day <= (self._end or day)

    def empty(self) -> SelfshotError:
        held = f"{min(self._days)} to {max(self._days)}" if self._days else "no dates"
        return SelfshotError(
            f"{self._name} has nothing from start_date to end_date (it has {held}): change or remove them."
        )
