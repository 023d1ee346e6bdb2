"""System calls that Python has no function for."""

from __future__ import annotations

import ctypes
import os
from functools import partial

_libc = ctypes.CDLL(None, use_errno=True)


def prepared(function: str, *arguments: int | bytes | None) -> partial[int]:
    words = (ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments)
    return partial(getattr(_libc, function), *words)


def make(call: partial[int]) -> None:
    if call():
        raise OSError(ctypes.get_errno(), f"{call.func.__name__}: {os.strerror(ctypes.get_errno())}")
