"""Run many searches through one model: fill a batch, step, save."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from selfshot.journal import Journal
from selfshot.models.local.queries import Answer, Explorer, Query
from selfshot.models.requests import Outcome

SAVE_SECONDS = 10


class Search(Protocol):
    computed: int  # new nodes sent through the model

    def wanted(self, most: int, *, bold: bool) -> list[Query]:
        """What to ask the model next, most needed first; nothing once finished. `bold`: rows are to spare."""
        ...

    def record(self, query: Query, answer: Answer) -> None: ...

    def take_unsaved(self) -> Sequence[Any]:
        """The records for the store since the last call."""
        ...

    def outcome(self) -> Outcome: ...


@dataclass(frozen=True)
class Pending:
    start: Callable[[list[Any]], Search]  # takes the stored records
    journal: Journal[Any] | None
    rows: int  # that it soon widens to, if it starts from nothing


class Scheduler:
    """Batches depend on the jobs and the store alone, never on time, so that rounding repeats."""

    def __init__(self, jobs: Sequence[Pending], explorer: Callable[[], Explorer], batch_size: int) -> None:
        self._jobs = jobs
        self._explorer = explorer  # called only when a search needs the model
        self._batch_size = batch_size
        self._waiting = deque(range(len(jobs)))
        self._locked_out: list[int] = []  # another search, here or elsewhere, is writing the same context
        self._active: dict[int, Search] = {}

    def run(self) -> Iterator[tuple[int, Search]]:
        """Yield each job's index and search as it finishes."""
        saved, crowded, bold = time.monotonic(), False, False
        explorer: Explorer | None = None
        try:
            while self._active or self._waiting or self._locked_out:
                batch: list[tuple[Search, Query]] = []
                older, promised = deque(self._active), 0
                while (room := self._batch_size - len(batch)) > 0:
                    may_admit = room > promised and not (crowded and batch)
                    index = older.popleft() if older else self._admit() if may_admit else None
                    if index is None:
                        break
                    search = self._active[index]
                    if queries := search.wanted(room, bold=bold):
                        batch += [(search, query) for query in queries]
                        promised += 0 if search.computed else self._jobs[index].rows
                    else:
                        self._close(index)
                        yield index, search
                if batch and explorer is None:
                    # Loading may wait for a GPU, whose holder may be waiting for one of these locks.
                    for index in reversed(list(self._active)):
                        self._close(index)
                        self._waiting.appendleft(index)
                    explorer = self._explorer()
                elif batch and explorer:
                    answers = explorer.answer([query for _, query in batch])
                    for (search, query), answer in zip(batch, answers, strict=False):
                        search.record(query, answer)
                    crowded = len(answers) < len(batch)
                    bold = not self._waiting and len(batch) < self._batch_size // 2
                if time.monotonic() - saved > SAVE_SECONDS:
                    saved = time.monotonic()
                    for index in self._active:
                        self._save(index)
        finally:
            for index in list(self._active):
                self._close(index)

    def _admit(self) -> int | None:
        while self._waiting or (self._locked_out and not self._active):
            # Waiting for a lock while holding another could deadlock two jobs.
            wait = not self._waiting
            index = self._locked_out.pop(0) if wait else self._waiting.popleft()
            job = self._jobs[index]
            if job.journal is None or job.journal.acquire(wait=wait):
                self._active[index] = job.start(job.journal.read() if job.journal else [])
                return index
            self._locked_out.append(index)
        return None

    def _save(self, index: int) -> None:
        records = self._active[index].take_unsaved()
        if journal := self._jobs[index].journal:
            journal.append(records)

    def _close(self, index: int) -> None:
        try:
            self._save(index)
        finally:
            del self._active[index]
            if journal := self._jobs[index].journal:
                journal.release()
                self._waiting.extend(self._locked_out)
                self._locked_out.clear()
