"""A limit on the tokens paid for, shared by every job that uses the same store."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from selfshot.errors import SelfshotError
from selfshot.files import read_records, write_records, writing


class Budget:
    """A call is charged the most it could cost before it is sent, and refunded the rest afterwards.

    So calls in flight cannot overshoot together, and a killed job's calls stay charged.
    """

    def __init__(self, limit: int, ledger: Path | None) -> None:
        self._limit, self._ledger = limit, ledger
        self._spent = 0
        self._in_flight = 0
        self._settled = threading.Condition()

    @contextmanager
    def reserve(self, most: int) -> Iterator[Callable[[int], None]]:
        """Yield a function that takes the call's real cost."""
        with self._settled:
            while not self._charge(most, within=self._limit):
                if not self._in_flight:
                    raise SelfshotError(
                        f"The token budget is used up ({self._spent:,} of {self._limit:,} spent, and the "
                        f"next call may cost {most:,}): raise `token_budget` and run the same command again, "
                        "which pays for no stored reply twice."
                    )
                self._settled.wait()
            self._in_flight += 1
        costs: list[int] = []
        try:
            yield costs.append
        finally:
            with self._settled:
                self._in_flight -= 1
                self._settled.notify_all()
                self._charge(sum(costs) - most)

    def _charge(self, tokens: int, within: float = float("inf")) -> bool:
        with self._shared():
            if allowed := self._spent + tokens <= within:
                self._spent = max(0, self._spent + tokens)
        return allowed

    @contextmanager
    def _shared(self) -> Iterator[None]:
        if self._ledger is None:
            yield
            return
        with writing(self._ledger), FileLock(self._ledger.with_suffix(".lock")):
            self._spent = sum(read_records(self._ledger, "tokens", int)) if self._ledger.exists() else 0
            yield
            write_records(self._ledger, "tokens", [self._spent])
