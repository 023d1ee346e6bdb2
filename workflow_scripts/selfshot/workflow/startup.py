"""A job is a short process, much of which goes on importing libraries."""

import atexit
import gc

ALLOCATIONS = 200_000  # between collections; Python's default is 700 to 2,000


def collect_seldom() -> None:
    """Importing torch makes a million lasting objects, which the collector would walk again and again."""
    gc.set_threshold(ALLOCATIONS)
    atexit.register(gc.freeze)
