"""The judge's end of a fork server: one job in, what happened out."""

import json
import marshal
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import msgspec

from selfshot.errors import SelfshotError
from selfshot.files import writing
from selfshot.judge import policy
from selfshot.judge.guest import report
from selfshot.judge.interpreter import describe
from selfshot.judge.settings import JudgeSettings
from selfshot.judge.verdict import Result, Verdict

DISK_FACTOR = 4  # all that a run writes, in output limits
VALUES_FACTOR = 16  # all that its calls return, likewise
TESTS_FACTOR = 20  # CPU time of a run with many tests, in time limits

# The guest is loaded by path, since the interpreter may not have selfshot.
_BOOT = """\
import json, sys, types
setup = json.loads(sys.argv[1])
sys.modules["_judge"] = types.ModuleType("_judge")
sys.modules["_judge"].__path__ = [setup["guest"]]
from _judge.server import main
main(setup)
"""
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "TZ": "UTC",
    "LD_BIND_NOW": "1",  # or each fork would look up the same symbols
    # Thread pools and their arenas would spend the limits by the machine's size.
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_SIGNALS: dict[int, Result] = {signal.SIGPROF: "time limit", signal.SIGXFSZ: "output limit"}


class Job(msgspec.Struct, frozen=True):
    runner: Literal["script", "unittest", "stdin", "calls", "pytest"]
    program: str
    time_limit: float
    preamble: str = ""
    tests: str = ""  # script and unittest
    compiled: bytes = b""  # the same tests, if the guest can read this interpreter's code
    shared: tuple[str, ...] = ()  # script: the program's variables that the tests may set
    wildcards: tuple[str, ...] = ()  # script, unittest and pytest
    function: str | None = None  # calls
    arguments: tuple[str, ...] = ()
    files: dict[str, bytes] = {}  # pytest
    program_path: str = ""
    # If given, only an import that fails outside the program and these modules of its own is a failure.
    own_modules: tuple[str, ...] = ()

    def using(self, **changes: object) -> "Job":
        return msgspec.structs.replace(self, **changes)


@dataclass(frozen=True)
class Execution:
    verdict: Verdict  # "passed" if the job ran to its end; its answers may yet be wrong
    stdout: bytes
    values: list[bytes]  # what each call returned


class UnusableTests(Exception):
    """The tests are at fault, whatever the program."""


class _Exit(msgspec.Struct):
    code: int
    cpu_seconds: float
    exceeded: Result | None


class _Outcome(msgspec.Struct):
    result: Result | Literal["unusable tests"]
    expected: str | None = None
    actual: str | None = None
    detail: str | None = None


class Sandbox:
    """Runs one job at a time. `preload` names modules to import before forking."""

    def __init__(self, settings: JudgeSettings, preload: Collection[str], secrets: Collection[str]) -> None:
        self._settings = settings
        with writing(Path(tempfile.gettempdir())):
            self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="selfshot-"))
        with ExitStack() as always, ExitStack() as on_failure:
            on_failure.callback(os.rmdir, self._scratch)
            self._socket, theirs = socket.socketpair()
            on_failure.enter_context(self._socket)
            inherited = [always.enter_context(theirs).fileno()]
            if settings.sandbox:
                inherited.append(policy.file_rules(settings, self._scratch, secrets))
                always.callback(os.close, inherited[1])
            setup = {
                "guest": str(Path(report.__file__).parent),
                "socket": inherited[0],
                "ruleset": inherited[1] if settings.sandbox else None,
                "filter": policy.syscall_filter().hex() if settings.sandbox else None,
                "scratch": self._scratch,
                "memory": settings.memory_limit_mb * 2**20,
                "import_paths": list(map(str, settings.folders())),
                "preload": list(preload),
            }
            self._log = on_failure.enter_context(_buffer())
            self._server = subprocess.Popen(
                [describe(settings.python).executable, "-s", "-B", "-c", _BOOT, json.dumps(setup)],
                env=_ENVIRONMENT | {"HOME": self._scratch, "TMPDIR": self._scratch},
                cwd=self._scratch,
                stdin=(nothing := always.enter_context(_buffer())),
                stdout=nothing,
                stderr=self._log,
                pass_fds=inherited,
                start_new_session=True,  # Ctrl-C is for the judge, which then closes the socket
            )
            on_failure.pop_all()

    def interrupt(self) -> None:
        """End the server and any run in progress. Any thread may call this."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._server.wait()
        self._socket.close()
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)  # in case the server was killed

    def run(self, job: Job, stdin: str = "") -> Execution:
        output = self._settings.output_limit_mb * 2**20
        files = sum(map(len, job.files.values()))
        many = job.runner in ("calls", "unittest", "pytest")
        limits = {
            "time_limit": job.time_limit,
            "cpu_seconds": job.time_limit * (TESTS_FACTOR if many else 1) + 2,
            "file_bytes": max(output, files),
            "disk_bytes": DISK_FACTOR * output + files,
        }
        contents = [
            stdin.encode(errors="replace"),
            b"",
            b"",
            marshal.dumps(msgspec.structs.asdict(job), 4),
            b"",
        ]
        with ExitStack() as stack:
            buffers = _, stdout, stderr, _, notes = [stack.enter_context(_buffer(data)) for data in contents]
            notes.truncate(
                report.VALUES + 8 + (min(VALUES_FACTOR * output, 2**31) if job.runner == "calls" else 0)
            )
            ended = self._exchange(limits, buffers)
            if not _slot(notes, report.STARTED) and not ended.exceeded:
                cause = _last_line(stderr)
                raise policy.unavailable(cause) if self._settings.sandbox else _fault(cause)
            return Execution(
                self._verdict(job, ended, limits["cpu_seconds"], notes),
                _read(stdout) if job.runner == "stdin" else b"",
                _slot(notes, report.VALUES).split(b"\n", len(job.arguments))[:-1],
            )

    def _exchange(self, limits: dict[str, float], buffers: list[IO[bytes]]) -> _Exit:
        try:
            socket.send_fds(self._socket, [json.dumps(limits).encode()], [file.fileno() for file in buffers])
            return msgspec.json.decode(self._socket.recv(4096), type=_Exit)
        except (OSError, msgspec.DecodeError) as error:
            self.interrupt()
            self._server.wait()
            raise _fault(_last_line(self._log) or "its server was killed") from error

    def _verdict(self, job: Job, ended: _Exit, cpu_limit: float, notes: IO[bytes]) -> Verdict:
        test = self._clean(_slot(notes, report.TEST).decode(errors="replace")) or None
        limit = ended.exceeded or _SIGNALS.get(-ended.code)
        if ended.code in (-signal.SIGKILL, -signal.SIGXCPU) and not limit:
            if ended.cpu_seconds > 0.8 * cpu_limit:  # the kernel's two accounts of CPU time differ a little
                limit = "time limit"
            elif self._settings.sandbox:  # where no program can send a signal
                raise _fault("a program was killed from outside, perhaps for lack of memory")
        if limit:
            return Verdict(limit, test)
        try:
            outcome = msgspec.convert(json.loads(_slot(notes, report.OUTCOME)), _Outcome)
        except (ValueError, RecursionError, msgspec.ValidationError):
            if job.runner == "stdin" and not ended.code:
                return Verdict("passed")
            ending = (
                f"was killed by signal {-ended.code}"
                if ended.code < 0
                else f"exited with status {ended.code}"
            )
            return Verdict("error", test, detail=f"the program {ending} before the tests finished")
        if outcome.result == "unusable tests":
            raise UnusableTests(outcome.detail)
        if "[Errno 28]" in (outcome.detail or "") and shutil.disk_usage(self._scratch).free < 2**28:
            raise _fault(f"{tempfile.gettempdir()} is full")
        texts = (text and self._clean(text) for text in (outcome.expected, outcome.actual, outcome.detail))
        expected, actual, detail = texts
        return Verdict(outcome.result, None if outcome.result == "passed" else test, expected, actual, detail)

    def _clean(self, text: str) -> str:
        """Remove what differs between runs or machines."""
        interpreter = describe(self._settings.python)
        for folder in self._scratch, *interpreter.sites, interpreter.libraries[0]:
            text = text.replace(folder, ".")
        return shorten(re.sub(r" at 0x[0-9a-fA-F]+| id='\d+'", "", text))


def shorten(text: str) -> str:
    text = text if len(text) <= report.WIDTH else text[: report.WIDTH] + "..."
    return text.encode(errors="backslashreplace").decode()


def _fault(cause: str) -> SelfshotError:
    return SelfshotError(f"The judge failed ({cause}): put that right and run the same command again.")


def _buffer(data: bytes = b"") -> IO[bytes]:
    """Return a nameless file. Unlike a pipe it needs no reader, and RLIMIT_FSIZE bounds it."""
    in_memory = hasattr(os, "memfd_create")
    file = os.fdopen(os.memfd_create("selfshot"), "r+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    if data:
        file.write(data)
        file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)
    return file


def _read(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def _last_line(file: IO[bytes]) -> str:
    return _read(file).decode(errors="replace").strip().rpartition("\n")[2]


def _slot(notes: IO[bytes], offset: int) -> bytes:
    (length,) = report.LENGTH.unpack(os.pread(notes.fileno(), report.LENGTH.size, offset))
    return os.pread(
        notes.fileno(), min(length, os.fstat(notes.fileno()).st_size), offset + report.LENGTH.size
    )
