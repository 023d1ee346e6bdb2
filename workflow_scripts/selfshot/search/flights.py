"""Run many searches on a server. Each branch is a call in flight, whose tokens are taken as they come.

A search asks for nodes as it does of the engine. A flight goes on for as long as the search asks for the
node that it will bring next, so the stop rules, fill and pruning need no say on the server.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

from selfshot.models.local.queries import Answer, Prefix, Query, Top
from selfshot.models.served.continuations import Reached
from selfshot.search.scheduler import SAVE_SECONDS, Pending, Search

MOST_FILLED = 3  # spaces, which a flight may well write of its own accord
LOCK_SECONDS = 0.2  # between tries for a context that another search is writing

Follow = Callable[[Query, threading.Event], Iterator[Reached]]  # runs in a thread of its own
_Lane = int | str


def _lane(query: Query) -> _Lane:
    """What tells apart the queries for one prefix: the children already known, or the sample."""
    return len(query.known) if isinstance(query, Top) else query.seed.rpartition("/")[0]


class _Flight:
    def __init__(self, query: Query, follow: Follow, pool: Executor, news: threading.Event) -> None:
        self.lane = _lane(query)
        self.next: Prefix | None = query.prefix
        self.arrived: deque[Reached] = deque()
        self.stopped = threading.Event()

        def fly() -> None:
            for reached in () if self.stopped.is_set() else follow(query, self.stopped):
                self.arrived.append(reached)
                news.set()

        self.future = pool.submit(fly)
        self.future.add_done_callback(lambda _: news.set())


class _Flying:
    """One search and its flights."""

    def __init__(self, job: Pending, start: Callable[[Query], _Flight]) -> None:
        self.journal, self._start = job.journal, start
        self.search = job.start(job.journal.read() if job.journal else [])
        self.flights: list[_Flight] = []
        self.error: BaseException | None = None
        self.finished = False
        self._cramped = True  # it might have used another flight
        self._answers: dict[tuple[_Lane, bytes], Answer] = {}

    def advance(self, spare: int, *, bold: bool, may_start: bool) -> None:
        if not (spare > 0 and self._cramped) and not any(f.arrived or f.future.done() for f in self.flights):
            return
        most = max(1, len(self.flights) + spare)
        going = self._land()
        queries = self._unanswered(most, bold=bold)
        self.finished, self._cramped = not queries, len(queries) == most
        kept: dict[tuple[_Lane, bytes], _Flight] = {}
        for query in queries:
            if (place := (_lane(query), query.prefix.key)) in kept:
                continue
            if flight := _bound_for(query, going):
                kept[place] = flight
            elif may_start and not self.error:
                kept[place] = self._start(query)
        self.keep(list(kept.values()))

    def keep(self, flights: list[_Flight]) -> None:
        for flight in set(self.flights) - set(flights):
            flight.stopped.set()
        self.flights = flights

    def save(self) -> None:
        records = self.search.take_unsaved()
        if self.journal:
            self.journal.append(records)

    def _land(self) -> dict[tuple[_Lane, bytes], _Flight]:
        """Take what has arrived, and return the flights that go on, by what each will bring next."""
        going = {}
        for flight in self.flights:
            ended = flight.future.done()  # first, so that nothing arrives unseen
            while flight.arrived:
                reached = flight.arrived.popleft()
                self._answers[flight.lane, reached.prefix.key], flight.next = (
                    reached.answer,
                    reached.following,
                )
            if ended:
                self.error = self.error or flight.future.exception()
            elif flight.next:
                going[flight.lane, flight.next.key] = flight
        return going

    def _unanswered(self, most: int, *, bold: bool) -> list[Query]:
        while True:
            queries = self.search.wanted(most, bold=bold)
            places = [(_lane(query), query.prefix.key) for query in queries]
            answers = {place: self._answers.pop(place) for place in places if place in self._answers}
            if not answers:
                return queries
            for query, place in zip(queries, places, strict=True):
                if place in answers:
                    self.search.record(query, answers[place])


def _bound_for(query: Query, going: dict[tuple[_Lane, bytes], _Flight]) -> _Flight | None:
    prefix: Prefix | None = query.prefix
    for _ in range(1 + MOST_FILLED):
        if not prefix or (flight := going.pop((_lane(query), prefix.key), None)):
            return flight if prefix else None
        prefix = prefix.parent if prefix.token == query.prefix.token else None
    return None


def fly(
    jobs: Sequence[tuple[Pending, Callable[[], Follow]]], concurrency: int
) -> Iterator[tuple[int, Search]]:
    """Yield each job's index and search as it finishes. After a failure, the flights under way are stored.

    A job's `Follow` is asked for only once the store lacks something.
    """
    waiting, locked_out = deque(range(len(jobs))), list[int]()
    active: dict[int, _Flying] = {}
    news, error = threading.Event(), None
    saved = tried = time.monotonic()

    def admit() -> int | None:
        while waiting:
            job, follow = jobs[index := waiting.popleft()]
            if job.journal is None or job.journal.acquire(wait=False):
                try:
                    active[index] = _Flying(job, lambda query: _Flight(query, follow(), pool, news))  # noqa: B023
                except BaseException:
                    if job.journal:
                        job.journal.release()
                    raise
                return index
            locked_out.append(index)
        return None

    def close(index: int) -> None:
        flying = active.pop(index)
        flying.keep([])
        try:
            flying.save()
        finally:
            if flying.journal:
                flying.journal.release()

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            while active or waiting or locked_out:
                news.clear()
                spare = concurrency - sum(len(flying.flights) for flying in active.values())
                bold, older = not waiting and spare > concurrency // 2, deque(active)
                while (
                    index := older.popleft() if older else admit() if spare > 0 and not error else None
                ) is not None:
                    flying = active[index]
                    before = len(flying.flights)
                    # A search that has yet to begin uses a flight better than a guess at a later branch.
                    flying.advance(spare if not waiting or not before else 0, bold=bold, may_start=not error)
                    spare -= len(flying.flights) - before
                    error = error or flying.error
                    if flying.finished:
                        close(index)
                        yield index, flying.search
                if error and spare == concurrency:
                    raise error
                if active or locked_out:
                    news.wait(LOCK_SECONDS)
                if (now := time.monotonic()) - tried > LOCK_SECONDS:
                    waiting.extend(locked_out)
                    locked_out.clear()
                    tried = now
                if now - saved > SAVE_SECONDS:
                    saved = now
                    for flying in active.values():
                        flying.save()
        finally:
            for flying in active.values():
                flying.keep([])
            for index in list(active):
                close(index)
