"""What a judged program may do: the files that it sees, and the calls that seccomp lets through."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import socket
import sys
import sysconfig
import tempfile
import termios
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import human_eval

from selfshot.errors import SelfshotError
from selfshot.judge.interpreter import describe
from selfshot.judge.settings import JudgeSettings

_SYSTEM = "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /nix/store /etc/ld.so.cache /usr/share/zoneinfo"
_DEVICES = "/dev/zero /dev/random /dev/urandom"

# These touch only the process itself, its descriptors, or paths, which Landlock or the view confines.
_ALLOWED = """
    read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 sendto recvfrom
    getsockname getpeername getsockopt shutdown poll ppoll select pselect6 eventfd2 epoll_create1 epoll_ctl
    epoll_wait epoll_pwait stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    getdents64 getcwd chdir fchdir ftruncate unlink unlinkat rmdir rename renameat renameat2
    brk munmap mremap mprotect madvise futex set_robust_list rseq exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend sigaltstack alarm setitimer getitimer
    pause nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage getrlimit
    getpid gettid getppid getuid geteuid getgid getegid uname getrandom sched_yield sched_getaffinity
"""
# Landlock does not check these. They report success and do nothing, so that shutil.copy works.
_IGNORED = (
    "chmod fchmod fchmodat utime utimes utimensat umask fsync fdatasync listxattr llistxattr flistxattr"
)
_CLONE_THREAD, _CLONE_FILES = 0x10000, 0x400
_LANDLOCK_VERSION = 444, 0, 0, 1  # the system call that asks for it, on every architecture


def unavailable(cause: object) -> SelfshotError:
    return SelfshotError(
        f"The sandbox needs Linux with libseccomp, and Landlock or user namespaces, and cannot start here "
        f"({cause}): use such a machine, or run programs unconfined with --no-sandbox or sandbox=false."
    )


def isolation(settings: JudgeSettings) -> str:
    """Name what confines programs on this machine, in words that can follow "Sandbox: "."""
    if not settings.sandbox:
        return "none"
    return "Landlock and seccomp" if has_landlock() else "a mount namespace and seccomp"


def has_landlock() -> bool:
    if sys.platform != "linux":
        raise unavailable(f"this is {sys.platform}")
    # The landlock package would fail to explain its absence on a kernel named like 6.6.105+.
    return bool(ctypes.CDLL(None).syscall(*map(ctypes.c_long, _LANDLOCK_VERSION)) > 0)


def file_rules(settings: JudgeSettings, scratch: str, secrets: Collection[str]) -> int:
    """Return a Landlock ruleset's descriptor. `secrets` stay unreadable even inside readable folders."""
    from landlock import FSAccess, LandlockError, Ruleset

    roots = _real(_readable(settings))
    try:
        ctypes.set_errno(0)  # the package takes a stale errno for a failure
        ruleset = Ruleset()
        special = FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK | FSAccess.MAKE_SOCK | FSAccess.MAKE_SYM
        ruleset.allow(scratch, rules=FSAccess.all() & ~special)
        ruleset.allow(os.devnull, rules=FSAccess.all_file())
        ruleset.allow(*filter(os.path.isdir, roots), rules=FSAccess.READ_DIR)
        for path in _shown(roots, _hidden(settings, secrets)) + _DEVICES.split():
            with suppress(FileNotFoundError, PermissionError):
                if not Path(path).is_symlink():
                    ruleset.allow(path, rules=FSAccess.READ_FILE)
    except (LandlockError, OSError) as error:
        raise unavailable(str(error).replace("\n", "; ")) from error
    except ValueError as error:  # as above
        raise unavailable(f"Landlock: {os.strerror(ctypes.get_errno())}") from error
    return int(ruleset._fd)


def view(settings: JudgeSettings, scratch: str, secrets: Collection[str]) -> dict[str, list[str]]:
    """Return the same rules as the arguments of `guest.view.build`."""
    names = [*_readable(settings), "/etc/alternatives"]  # links, through which some libraries are found
    shown = _shown(_real(names), _hidden(settings, secrets))
    links = set(filter(os.path.islink, shown))
    return {
        "readable": [path for path in shown if path not in links],
        "writable": [scratch, os.devnull, *filter(os.path.exists, _DEVICES.split())],
        "names": [*names, *links],
    }


def _readable(settings: JudgeSettings) -> list[str]:
    interpreter = describe(settings.python)
    return [*_SYSTEM.split(), *interpreter.libraries, *interpreter.sites, *map(str, settings.folders())]


def _hidden(settings: JudgeSettings, secrets: Collection[str]) -> set[str]:
    # HumanEval's answers are installed as a package.
    interpreter = describe(settings.python)
    sites = [*interpreter.sites, f"{interpreter.libraries[0]}/site-packages", sysconfig.get_path("purelib")]
    return _real([*secrets, *human_eval.__path__, *(f"{site}/human_eval" for site in sites)])


def _real(paths: Iterable[str]) -> set[str]:
    return {os.path.realpath(path) for path in paths if Path(path).exists()}


def _shown(roots: set[str], hidden: set[str]) -> list[str]:
    """Cover `roots` but for what is hidden, since both ways can only allow. Parents come first."""
    above = {str(parent) for secret in hidden for parent in Path(secret).parents}

    def around(path: str) -> Iterator[str]:
        if path in above:
            for child in Path(path).iterdir():
                yield from around(str(child))
        elif path not in hidden:
            yield path

    return sorted({path for root in roots for path in around(root)})


@cache
def syscall_filter() -> bytes:
    """Compile the list of allowed system calls. Any other fails with EPERM."""
    try:
        import pyseccomp as seccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise unavailable(error) from error

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    with suppress(OSError):  # before libseccomp 2.5
        rules.set_attr(seccomp.Attr.CTL_OPTIMIZE, 2)  # a search tree, which the kernel loads faster

    def allow(name: str, *conditions: tuple[int, int, int]) -> None:
        """A condition is (argument, mask, value)."""
        rules.add_rule(
            seccomp.ALLOW, name, *(seccomp.Arg(at, seccomp.MASKED_EQ, *bits) for at, *bits in conditions)
        )

    for name in _ALLOWED.split():
        with suppress(OSError):  # an older libseccomp lacks the newest calls, which then stay refused
            allow(name)
    for name in _IGNORED.split():
        rules.add_rule(seccomp.ERRNO(0), name)
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")  # libc then uses clone, whose flags can be seen
    allow("clone", (0, _CLONE_THREAD | _CLONE_FILES, _CLONE_THREAD | _CLONE_FILES))  # threads, not processes

    word, pointer = 2**32 - 1, 2**64 - 1
    allow("mmap", (3, mmap.MAP_SHARED, 0))  # shared pages outlive their mapping, and so the memory limit
    allow("socketpair", (0, word, socket.AF_UNIX), (1, 0xF, socket.SOCK_STREAM))  # for asyncio
    allow("prlimit64", (0, word, 0), (2, pointer, 0))
    allow("prlimit64", (0, word, 0), (1, word, resource.RLIMIT_STACK))
    for name, flags in ("open", 1), ("openat", 2):  # before Linux 6.2, Landlock lets a reader truncate
        allow(name, (flags, os.O_TRUNC, 0))
        allow(name, (flags, os.O_ACCMODE, os.O_WRONLY))
        allow(name, (flags, os.O_ACCMODE, os.O_RDWR))
    for name, mode in ("mkdir", 1), ("mkdirat", 2):  # the server must be able to measure and remove it
        allow(name, (mode, 0o700, 0o700))
    for command in "DUPFD", "DUPFD_CLOEXEC", "GETFD", "SETFD", "GETFL", "SETFL", "GETLK", "SETLK":
        allow("fcntl", (1, word, getattr(fcntl, f"F_{command}")))  # F_SETOWN would send signals
    for request in termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX:
        allow("ioctl", (1, word, request))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
