"""Turn a fresh fork into a judged process. The rules themselves come from `judge.policy`.

A fork pays for each page that it touches, so the server does or prepares all that it can.
"""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import struct
from contextlib import suppress
from functools import partial
from typing import Any

from .libc import make, prepared
from .usage import read_proc

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_RESTRICT_SELF = 446  # on every architecture
_CAPABILITY_VERSION_3, _CAP_DAC_READ_SEARCH, _CAP_SYS_CHROOT = 0x20080522, 2, 18


def _ceiling(kind: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return 2**63 - 1 if hard == resource.RLIM_INFINITY else hard


class Confinement:
    """Made in the warm server, which gives up what its forks may not have either."""

    def __init__(self, setup: dict[str, Any]) -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._server = os.getpid()
        self._most_seconds, self._most_bytes = _ceiling(resource.RLIMIT_CPU), _ceiling(resource.RLIMIT_FSIZE)
        fixed = {resource.RLIMIT_NOFILE: 64}
        with suppress(FileNotFoundError):  # macOS has no /proc, and does not enforce these
            used = int(read_proc("self", "statm").split()[0]) * resource.getpagesize()
            fixed[resource.RLIMIT_AS] = used + setup["memory"]
            hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
            if hard == resource.RLIM_INFINITY:  # left so, for programs that raise their own
                resource.setrlimit(resource.RLIMIT_STACK, (2**26, hard))
        self._limits = [(kind, (min(value, _ceiling(kind)),) * 2) for kind, value in fixed.items()]
        self._held: list[Any] = []  # what the calls point to
        self._calls = self._sandbox(setup) if setup["filter"] else []

    def _sandbox(self, setup: dict[str, Any]) -> list[partial[int]]:
        make(prepared("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        # Root keeps only the right to read, within the rules, an interpreter that others own.
        drop_capabilities = self._keeping(1 << _CAP_DAC_READ_SEARCH if os.geteuid() == 0 else 0)
        if setup["view"]:
            from .view import ROOT

            make(self._keeping(1 << _CAP_DAC_READ_SEARCH | 1 << _CAP_SYS_CHROOT))
            root, scratch = os.fsencode(ROOT), os.fsencode(setup["scratch"])
            files = [prepared("chroot", root), prepared("chdir", scratch), drop_capabilities]
        else:
            make(drop_capabilities)
            files = [prepared("syscall", _LANDLOCK_RESTRICT_SELF, setup["ruleset"], 0)]
        code = setup["filter"]
        program = self._address(struct.pack("HP", len(code) // 8, self._address(code)))
        return [
            *files,
            prepared("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
            prepared("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0),
        ]

    def _keeping(self, capabilities: int) -> partial[int]:
        """Return a call that gives up all others."""
        header = self._address(struct.pack("2I", _CAPABILITY_VERSION_3, 0))
        sets = (ctypes.c_uint32 * 6)()  # effective, permitted, inheritable; twice
        make(prepared("capget", header, ctypes.addressof(sets)))
        kept = sets[0] & capabilities
        return prepared("capset", header, self._address(struct.pack("6I", kept, kept, 0, 0, 0, 0)))

    def _address(self, data: bytes) -> int:
        self._held.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(self._held[-1])

    def enter(self, cpu_seconds: int, file_bytes: int) -> None:
        """In the fork."""
        for kind, values in self._limits:
            resource.setrlimit(kind, values)
        seconds, size = min(cpu_seconds, self._most_seconds), min(file_bytes, self._most_bytes)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        for call in self._calls:
            make(call)
        if os.getppid() != self._server:  # it died before the fork asked to die with it
            os._exit(1)
