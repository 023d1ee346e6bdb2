"""Progress as plain lines, which stay readable when several jobs share a terminal or write to a log."""

import logging
import time

log = logging.getLogger(__name__)

INTERVAL = 20.0  # seconds between lines


class Progress:
    def __init__(self, total: int, unit: str) -> None:
        self.total, self._unit, self._done = total, unit, 0
        self._started = self._reported = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self._done += count
        now = time.monotonic()
        if now - self._reported >= INTERVAL:
            self._reported = now
            minutes, seconds = divmod(int(now - self._started), 60)
            log.info("%d of %d %s after %d:%02d", self._done, self.total, self._unit, minutes, seconds)
