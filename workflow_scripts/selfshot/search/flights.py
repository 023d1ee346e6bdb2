"""Run many searches on a server. Each branch is a call in flight, whose tokens are taken as they come.

A search asks for nodes as it does of the engine. A flight goes on for as long as the search asks for the
node that it will bring next, so the stop rules, fill and pruning need no say on the server.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from selfshot.models.local.queries import Answer, Prefix, Query, Top, pack
from selfshot.models.scheduler import Job, Model, Scheduler, Wave
from selfshot.models.served.calls import Asking
from selfshot.models.served.continuations import Reached
from selfshot.search.batches import Search

MOST_FILLED = 3  # spaces, which a flight may well write of its own accord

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

    def __init__(self, search: Search, start: Callable[[Query], _Flight]) -> None:
        self.search, self._start = search, start
        self.flights: list[_Flight] = []
        self.error: BaseException | None = None
        self.finished = False
        self._cramped = True  # it might have used another flight
        self._left: list[_Flight] = []  # hung up on, and perhaps not yet ended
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
            flight.future.cancel()
            self._left.append(flight)
        self.flights, self._left = flights, [flight for flight in self._left if not flight.future.done()]

    @property
    def is_quiet(self) -> bool:
        return all(flight.future.done() for flight in self._left)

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
                    self.search.record(query, pack(answers[place]))


def _bound_for(query: Query, going: dict[tuple[_Lane, bytes], _Flight]) -> _Flight | None:
    prefix: Prefix | None = query.prefix
    for _ in range(1 + MOST_FILLED):
        if not prefix or (flight := going.pop((_lane(query), prefix.key), None)):
            return flight if prefix else None
        prefix = prefix.parent if prefix.token == query.prefix.token else None
    return None


class Flights(Scheduler[Any]):
    """A request's `Follow` is asked for only once the store lacks something. The first waits to `connect`.

    A job's work is a `Search`, or an `Asking` for whole replies, which is one call in flight.
    """

    def __init__(
        self,
        model: Model[Any],
        follow: Callable[[Job[Any]], Follow],
        connect: Callable[[], object],
        concurrency: int,
    ) -> None:
        super().__init__(model, concurrency)
        self._follow, self._connect, self._pool = follow, connect, ThreadPoolExecutor(concurrency)
        self._flying: dict[Job[Any], _Flying] = {}

    def load(self) -> None:
        self._connect()

    def close(self) -> None:
        self._pool.shutdown()
        super().close()

    def _fill(self, wave: Wave[Any], share: int) -> int:
        spare = share - sum(len(self._flying[j].flights) if j in self._flying else 1 for j in wave.active)
        bold = not wave.waiting and spare > self._size // 2
        for job in self._turns(wave, lambda: spare > 0):  # noqa: B023
            if isinstance(job.work, Asking):
                spare -= job.work.future is None
                if job.work.advance(self._pool, self.news):
                    self._end(wave, job)
                    spare += 1
                continue
            flying = self._flying.get(job) or self._begin(job)
            before = len(flying.flights)
            try:
                # A search that has yet to begin uses a flight better than a guess at a later branch.
                own = spare if not wave.waiting or not before else 0
                flying.advance(own, bold=bold, may_start=not wave.has_fault)
                if flying.error and not (flying.finished or flying.flights):  # those under way are stored
                    raise flying.error
            except Exception as error:
                self._end(wave, job, error)
            else:
                if flying.finished and flying.is_quiet:  # so that its bill is whole
                    self._end(wave, job)
            spare -= len(flying.flights) - before
        return share - spare

    def _begin(self, job: Job[Any]) -> _Flying:
        def start(query: Query) -> _Flight:
            return _Flight(query, self._follow(job), self._pool, self.news)

        self._flying[job] = flying = _Flying(job.work, start)
        return flying

    def _stop(self, job: Job[Any]) -> None:
        if isinstance(job.work, Asking):
            job.work.stop()
        elif flying := self._flying.pop(job, None):
            flying.keep([])
