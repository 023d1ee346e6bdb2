"""The one loop that answers requests: admit each, lock and read what is stored of it, work on it, save it.

It is open: requests are added or dropped between any two steps, and a fault ends only the job that met it.
A kind of back end supplies the work itself. With one wave, what shares a step depends on the requests and
the store alone, never on time, so that rounding repeats.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, runtime_checkable

from selfshot.models.requests import Outcome, Request
from selfshot.store.journal import Journal

SAVE_SECONDS = 10
LOCK_SECONDS = 0.2  # between tries for a context that another process is writing


class MemoryJournal:
    """Stands in for a journal where there is no store."""

    def __init__(self) -> None:
        self._records: list[Any] = []
        self._lock = threading.Lock()

    def acquire(self, *, wait: bool = True) -> bool:
        return self._lock.acquire(wait)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def read(self) -> list[Any]:
        return list(self._records)

    def append(self, records: Iterable[Any]) -> None:
        self._records += records


class Memory(defaultdict[str, MemoryJournal]):
    """What one task has paid for, by the names that a store would give it."""

    def __init__(self) -> None:
        super().__init__(MemoryJournal)


class Work(Protocol):
    computed: int  # new nodes sent through the model, or tokens that a server wrote

    def take_unsaved(self) -> Iterable[Any]:
        """The records for the store since the last call."""
        ...

    def outcome(self) -> Outcome: ...


@runtime_checkable
class Streaming(Protocol):
    def so_far(self) -> Outcome | None:
        """The samples as far as they are written."""
        ...


W = TypeVar("W", bound=Work)


@dataclass(frozen=True)
class Pending(Generic[W]):
    start: Callable[[list[Any]], W]  # takes the stored records
    journal: Journal[Any] | MemoryJournal | None = None
    rows: int = 0  # of a batch, that it soon widens to if it starts from nothing


class Job(Generic[W]):
    """A request on its way to an outcome or an error."""

    pending: Pending[W]
    work: W  # once it is admitted
    outcome: Outcome

    def __init__(self, index: int, request: Request, memory: Memory) -> None:
        self.index, self.request, self.memory = index, request, memory
        self.error: Exception | None = None


class Wave(Generic[W]):
    """Requests that were added together. Waves share the model evenly; within one, the older go first."""

    def __init__(self, jobs: deque[Job[W]]) -> None:
        self.new = jobs
        self.waiting: deque[Job[W]] = deque()
        self.locked_out: list[Job[W]] = []  # another job, here or elsewhere, is writing the same context
        self.active: list[Job[W]] = []
        self.ended: deque[Job[W]] = deque()  # for whoever added them to take
        self.has_fault = False  # in this step: nothing more is begun, in case the wave is given up
        self.is_hungry = False  # it used all of its share
        self.computed = 0  # by the jobs that are no longer active

    @property
    def is_open(self) -> bool:
        return bool(self.active or self.new or self.waiting or self.locked_out)

    def fail(self, job: Job[W], error: Exception) -> None:
        job.error, self.has_fault = error, True
        self.ended.append(job)


class Model(Protocol[W]):
    def prepare(self, request: Request, memory: Memory) -> Pending[W]: ...

    def count(self, job: Job[W]) -> None:
        """Take note of a job that was admitted, and has ended in any way."""

    def report(self) -> None:
        """Say what the user should know of the jobs counted since the last call."""


class Scheduler(ABC, Generic[W]):
    """For one thread at a time. `size` is the rows of a batch, or the calls in flight."""

    def __init__(self, model: Model[W], size: int) -> None:
        self.news = threading.Event()  # any thread sets it to end `wait`
        self._model, self._size = model, size
        self._waves: list[Wave[W]] = []
        self._saved = time.monotonic()

    def add(self, asked: Iterable[tuple[Request, Memory]]) -> Wave[W]:
        wave: Wave[W] = Wave(deque(Job(index, *each) for index, each in enumerate(asked)))
        self._waves.append(wave)
        return wave

    def step(self) -> bool:
        """False if nothing can be done until there is news."""
        waves, room = [wave for wave in self._waves if wave.is_open][: self._size], self._size
        # Those that need less than their share go first, and leave the rest to the others.
        for place, wave in enumerate(sorted(waves, key=lambda wave: wave.is_hungry)):
            wave.has_fault, share = False, room // (len(waves) - place)
            if not (wave.active or wave.waiting):
                _try_again(wave)
            self._prepare(wave)
            used = self._fill(wave, share)
            wave.is_hungry, room = used >= share, room - min(used, share)
        has_computed = self._compute()
        if time.monotonic() - self._saved > SAVE_SECONDS:
            self._saved = time.monotonic()
            for wave in waves:
                for job in list(wave.active):
                    try:
                        _save(job)
                    except Exception as error:
                        self._end(wave, job, error)
        return has_computed or any(wave.ended for wave in waves)

    def wait(self) -> None:
        self.news.wait(LOCK_SECONDS if self._waves else None)

    def drop(self, wave: Wave[W]) -> None:
        """Every wave ends here. What it has paid for is stored, and it spends no more."""
        self._waves.remove(wave)
        for job in list(wave.active):
            self._end(wave, job, InterruptedError())
        self._model.report()

    def load(self) -> None:
        """Do now what the first request would wait for."""

    def close(self) -> None:
        """Wait for the calls of dropped waves, which are paid for."""
        self._model.report()

    def run(
        self, requests: Sequence[Request], each: Callable[[Job[W]], object] = lambda job: None
    ) -> list[Outcome]:
        """Answer one wave, and close. `each` is given the jobs as they end, and the first fault is raised."""
        wave, outcomes = self.add((request, Memory()) for request in requests), {}
        try:
            while wave.is_open:
                self.news.clear()
                if not self.step():
                    self.wait()
                while wave.ended:
                    if (job := wave.ended.popleft()).error:
                        raise job.error
                    outcomes[job.index] = job.outcome
                    each(job)
        finally:
            self.drop(wave)
            self.close()
        return [outcomes[index] for index in range(len(requests))]

    @abstractmethod
    def _fill(self, wave: Wave[W], share: int) -> int:
        """Give the wave's jobs their turns, end those that are done, and return the share that is used."""

    def _compute(self) -> bool:
        """Do the work that `_fill` has gathered, if it is done in this thread."""
        return False

    def _stop(self, job: Job[W]) -> None:
        """Stop what other threads are doing for the job."""

    def _prepare(self, wave: Wave[W]) -> None:
        """All come before any is admitted, so that a prompt that is refused is known before the rest cost."""
        while wave.new and not wave.has_fault:
            job = wave.new.popleft()
            try:
                job.pending = self._model.prepare(job.request, job.memory)
                wave.waiting.append(job)
            except Exception as error:
                wave.fail(job, error)

    def _turns(self, wave: Wave[W], has_room: Callable[[], bool]) -> Iterator[Job[W]]:
        """The active jobs, oldest first, then new ones while there is room."""
        yield from list(wave.active)
        while wave.waiting and not wave.has_fault and has_room():
            job = wave.waiting.popleft()
            try:
                is_admitted = _admit(job)
            except Exception as error:
                wave.fail(job, error)
            else:
                (wave.active if is_admitted else wave.locked_out).append(job)
                if is_admitted:
                    yield job

    def _end(self, wave: Wave[W], job: Job[W], error: Exception | None = None) -> None:
        try:
            self._release(wave, job)
            if error is None:
                job.outcome = job.work.outcome()
                wave.ended.append(job)
        except Exception as later:
            error = error or later
        if error:
            wave.fail(job, error)
        wave.computed += job.work.computed
        self._model.count(job)

    def _release(self, wave: Wave[W], job: Job[W]) -> None:
        wave.active.remove(job)
        try:
            self._stop(job)
            _save(job)
        finally:
            if journal := job.pending.journal:
                journal.release()
                for each in self._waves:
                    _try_again(each)


def _admit(job: Job[W]) -> bool:
    """It never waits for a lock: with others held, two processes could wait for each other."""
    journal = job.pending.journal
    if journal and not journal.acquire(wait=False):
        return False
    try:
        job.work = job.pending.start(journal.read() if journal else [])
    except BaseException:
        if journal:
            journal.release()
        raise
    return True


def _save(job: Job[W]) -> None:
    records = job.work.take_unsaved()
    if job.pending.journal:
        job.pending.journal.append(records)


def _try_again(wave: Wave[W]) -> None:
    wave.waiting += wave.locked_out
    wave.locked_out.clear()
