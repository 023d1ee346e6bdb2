"""Let a program have MAX_THREADS threads at once, and refuse the next as it starts."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from typing import Any

MAX_THREADS = 256
_FULL_STACK, _SMALL_STACK = 2**23, 2**20


def limit_threads(memory: int) -> None:
    """Stacks count as memory, so those of the usual size get only a quarter of it."""
    lock = _thread.allocate_lock()

    def limited(start: Callable[..., Any]) -> Callable[..., Any]:
        def start_thread(*arguments: Any, **options: Any) -> Any:
            running = _thread._count()
            if running >= MAX_THREADS:
                raise RuntimeError("can't start new thread")
            if running < max(1, memory // 4 // _FULL_STACK):
                return start(*arguments, **options)
            with lock:
                chosen = _thread.stack_size(_SMALL_STACK)
                try:
                    _thread.stack_size(chosen or _SMALL_STACK)
                    return start(*arguments, **options)
                finally:
                    _thread.stack_size(chosen)

        return start_thread

    for name in "start_new_thread", "start_joinable_thread":  # the second is Python 3.13's
        if hasattr(_thread, name):
            setattr(_thread, name, limited(getattr(_thread, name)))
            if "threading" in sys.modules:
                setattr(sys.modules["threading"], f"_{name}", getattr(_thread, name))
