"""Run many searches through one local model: each step fills a batch and starts one forward pass.

On a GPU two batches take turns, so that the host fills one while the card computes the other. A search is in
one of them at a time. Each is read in the step after it started, however early it was done.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Protocol

from selfshot.models.local.queries import Explorer, Packed, Query, Started
from selfshot.models.requests import Request
from selfshot.models.scheduler import Job, Memory, Model, Scheduler, Wave, Work

FEW_ROWS = 64  # the host spends about as long on them as a card does on its shortest pass


class Search(Work, Protocol):
    def wanted(self, most: int, *, bold: bool) -> list[Query]:
        """What to ask the model next, most needed first; nothing once finished. `bold`: rows are to spare."""
        ...

    def guesses(self, most: int, wanted: Sequence[Query]) -> list[Query]:
        """What it may come to want besides, for rows that cost next to nothing."""
        ...

    def record(self, query: Query, answer: Packed) -> None: ...


_Batch = dict[Job[Search], tuple[Wave[Search], list[Query]]]


@dataclass(frozen=True)
class _Running:
    batch: _Batch
    started: Started
    stopped: set[Job[Search]]  # meanwhile

    @property
    def is_cut(self) -> bool:
        return self.started.count < _rows(self.batch)


class Batches(Scheduler[Search]):
    def __init__(self, model: Model[Search], load: Callable[[], Explorer], batch_size: int) -> None:
        """`batch_size` holds until the model is loaded, which then says its own."""
        super().__init__(model, batch_size)
        self._load = load  # called only when a search needs the model
        self._explorer: Explorer | None = None
        self._batch: _Batch = {}
        self._running: _Running | None = None
        self._crowded = self._bold = False

    def add(self, asked: Iterable[tuple[Request, Memory]]) -> Wave[Search]:
        if not self._waves:
            self._running, self._crowded, self._bold = None, False, False
        return super().add(asked)

    def step(self) -> bool:
        try:
            return super().step()
        finally:
            self._batch = {}

    def load(self) -> None:
        self._explorer = self._load()
        self._size = self._explorer.batch_size

    def _fill(self, wave: Wave[Search], share: int) -> int:
        rows = promised = 0
        running = self._running.batch if self._running else {}

        def has_room() -> bool:
            return share - rows > promised and not (self._crowded and any(w.active for w in self._waves))

        for job in self._turns(wave, has_room):
            if job in running:
                continue
            try:
                queries = job.work.wanted(share - rows, bold=self._bold)
            except Exception as error:
                self._end(wave, job, error)
                continue
            if queries:
                self._batch[job] = wave, queries
                rows += len(queries)
                promised += 0 if job.work.computed else job.pending.rows
            else:
                self._end(wave, job)
            if rows >= share:
                break
        return rows

    def _stop(self, job: Job[Search]) -> None:
        if self._running:
            self._running.stopped.add(job)

    def _compute(self) -> bool:
        batch, before, self._running = self._batch, self._running, None
        if not (batch or before):
            return False
        if (explorer := self._explorer) is None:
            self._load_for(batch)
            return True
        rows, few = _rows(batch), min(FEW_ROWS, self._size // 4)
        # A few rows are not worth a pass of their own: their searches join those that are running.
        if batch and not (before and rows < few):
            is_all = not any(wave.waiting for wave in self._waves)
            if self._crowded:  # the cache takes the first, so the oldest cannot starve
                batch = dict(sorted(batch.items(), key=lambda item: self._waves.index(item[1][0])))
            elif explorer.overlaps and not before:
                batch = _first_half(batch, few) or (self._with_guesses(batch) if is_all else batch)
            self._running = self._start(explorer, batch, beside=bool(before))
            self._size = explorer.batch_size  # halved, if it ran out of memory
            self._crowded = self._running.is_cut or bool(before and before.is_cut)
            self._bold = is_all and rows + (_rows(before.batch) if before else 0) < self._size // 2
        if not explorer.overlaps:
            before, self._running = self._running, None
        if before:
            self._finish(explorer, before)
        return True

    def _with_guesses(self, batch: _Batch) -> _Batch:
        """More than these would cost the host more time than they save."""
        if (spare := (min(self._size, 2 * FEW_ROWS) - _rows(batch)) // len(batch)) > 0:
            for job, (_, queries) in batch.items():
                queries += job.work.guesses(spare, queries)
        return batch

    def _load_for(self, batch: _Batch) -> None:
        """Loading may wait for a GPU, whose holder may be waiting for one of these searches' locks."""
        for job, (wave, _) in reversed(batch.items()):
            self._release(wave, job)
            wave.waiting.appendleft(job)
        try:
            self.load()
        except Exception as error:
            for job, (wave, _) in batch.items():
                wave.waiting.remove(job)
                wave.fail(job, error)

    def _start(self, explorer: Explorer, batch: _Batch, *, beside: bool = False) -> _Running:
        """A fault is kept until the batch is read, where most of a card's come to light."""
        queries = [query for _, queries in batch.values() for query in queries]
        try:
            return _Running(batch, explorer.start(queries, beside=beside), set())
        except Exception as error:
            fault = error

        def fail() -> list[Packed]:
            raise fault

        return _Running(batch, Started(len(queries), fail), set())

    def _finish(self, explorer: Explorer, running: _Running) -> None:
        """To find whose a fault is, each search goes alone."""
        going = {job: asked for job, asked in running.batch.items() if job not in running.stopped}
        try:
            answers = iter(running.started.read())
        except Exception as error:
            for job, asked in going.items():
                if len(running.batch) > 1:
                    self._finish(explorer, self._start(explorer, {job: asked}))
                else:
                    self._end(asked[0], job, error)
            return
        for job, (_, queries) in running.batch.items():
            for query, answer in zip(queries, answers, strict=False):
                if job in going:
                    job.work.record(query, answer)


def _rows(batch: _Batch) -> int:
    return sum(len(queries) for _, queries in batch.values())


def _first_half(batch: _Batch, few: int) -> _Batch | None:
    """The other searches make the next batch. None if either half would have too few rows."""
    ends = list(accumulate(len(queries) for _, queries in batch.values()))
    middle = min(ends, key=lambda end: abs(2 * end - ends[-1]))
    is_worth = min(middle, ends[-1] - middle) >= max(few, 1)
    return dict(islice(batch.items(), ends.index(middle) + 1)) if is_worth else None
