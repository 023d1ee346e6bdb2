"""Run many requests on a server that gives whole replies: each waits for its own in a thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from selfshot.models.requests import Outcome
from selfshot.models.scheduler import Job, Model, Scheduler, Wave


class Asking:
    """`ask` locks and stores for itself: a reply that comes after its request was dropped is paid for."""

    computed = 0

    def __init__(self, ask: Callable[[threading.Event], Outcome]) -> None:
        self.ask, self.stopped = ask, threading.Event()
        self.future: Future[Outcome] | None = None

    def advance(self, pool: Executor, news: threading.Event) -> bool:
        """True once it has ended."""
        if self.future is None:
            self.future = pool.submit(self.ask, self.stopped)
            self.future.add_done_callback(lambda _: news.set())
            return False
        return self.future.done()

    def stop(self) -> None:
        self.stopped.set()
        if self.future:
            self.future.cancel()

    def take_unsaved(self) -> tuple[()]:
        return ()

    def outcome(self) -> Outcome:
        assert self.future
        self.computed = (outcome := self.future.result()).forward_passes
        return outcome


class Calls(Scheduler[Asking]):
    def __init__(self, model: Model[Asking], concurrency: int) -> None:
        super().__init__(model, concurrency)
        self._pool = ThreadPoolExecutor(concurrency)

    def close(self) -> None:
        self._pool.shutdown()
        super().close()

    def _fill(self, wave: Wave[Asking], share: int) -> int:
        for job in self._turns(wave, lambda: len(wave.active) < share):
            if job.work.advance(self._pool, self.news):
                self._end(wave, job)
        return len(wave.active)

    def _stop(self, job: Job[Asking]) -> None:
        job.work.stop()
