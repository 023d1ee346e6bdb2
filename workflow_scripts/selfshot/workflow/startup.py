"""A job is a short process, much of which goes on importing libraries and taking them apart again."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 200_000  # between collections; Python's default is 700 to 2,000


def collect_seldom() -> None:
    """Imports make lasting objects, which the collector would walk again and again."""
    gc.set_threshold(ALLOCATIONS)


@contextmanager
def whole_process() -> Iterator[None]:
    """If the block succeeds, exit without freeing each object. Exit hooks registered within it still run."""
    succeeded = False

    @atexit.register
    def leave() -> None:
        if succeeded:
            sys.stdout.flush()
            os._exit(0)

    collect_seldom()
    yield
    succeeded = True
