"""The judge: verdicts for a stream of programs, in order, from several workers and a cache."""

import hashlib
import logging
import resource
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.judge.cache import VerdictCache
from selfshot.judge.instrument import stub_program
from selfshot.judge.interpreter import describe
from selfshot.judge.sandbox import Execution, Job, UnusableTests
from selfshot.judge.settings import JudgeSettings
from selfshot.judge.unusable import Unusable, unusable_tests
from selfshot.judge.verdict import Verdict
from selfshot.judge.worker import IMPORT_ERRORS, NO_TESTS, Worker, control_program
from selfshot.problems import Inputs, Problem
from selfshot.problems.snapshot import Snapshot

log = logging.getLogger(__name__)

MAX_PROGRAM_CHARACTERS = 2**20
LOOKAHEAD = 1024  # programs in flight for each worker, so that the others go on while one meets a time limit
FILES_PER_WORKER = 64  # seven for each of its sandboxes
_REMEDY = (
    "correct them, install what they need or set python or import_paths to find it, "
    "or leave such problems out with skip_broken"
)

_Key = tuple[str, str]  # hashes of the tests and the program
_Answer = Verdict | Future[Verdict]


class Judge:
    """Use it as a context manager, from one thread. `cache` is a folder that concurrent jobs may share."""

    def __init__(self, settings: JudgeSettings, workers: int = 1, cache: Path | None = None) -> None:
        if workers < 1:
            raise SelfshotError(f"The judge cannot have {workers} workers: give 1 or more.")
        if not settings.sandbox:
            log.warning("The sandbox is off: judged programs can do whatever you can.")
        _allow_files(FILES_PER_WORKER * workers)
        self._cache = VerdictCache(
            cache and cache / digest(settings.key(), describe(settings.python).packages())
        )
        expected: dict[object, bytes] = {}
        self._workers = [Worker(settings, expected) for _ in range(workers)]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(workers)  # they only wait for their sandboxes
        self._running: dict[_Key, Future[Verdict]] = {}
        self._hashes: dict[str, tuple[Problem, str]] = {}
        self._secrets: frozenset[str] = frozenset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()
        self._cache.close()

    def verdicts(self, programs: Iterable[tuple[Problem, str]]) -> Iterator[Verdict]:
        """Judge whole programs. A fault of the harness or of the tests raises SelfshotError."""
        return self._verdicts(programs, self._collect)

    def attempts(self, programs: Iterable[tuple[Problem, str]]) -> Iterator[Verdict]:
        """As `verdicts`, but tests that cannot run give an `Unusable`, which the caller must not score."""
        return self._verdicts(programs, self._collect_or_excuse)

    def _verdicts(
        self, programs: Iterable[tuple[Problem, str]], collect: Callable[[_Key, _Answer], Verdict]
    ) -> Iterator[Verdict]:
        waiting: deque[tuple[_Key, _Answer]] = deque()
        for problem, program in programs:
            waiting.append(self._submit(problem, program))
            while waiting and (len(waiting) > LOOKAHEAD * len(self._workers) or _ready(waiting[0][1])):
                yield collect(*waiting.popleft())
        while waiting:
            yield collect(*waiting.popleft())
        self._cache.flush()

    def hide(self, origin: str) -> None:
        """Keep programs from reading this file or folder of problems."""
        self._secrets |= {origin}

    def broken(self, problems: Iterable[Problem], *, refuse_unusable: bool = False) -> dict[str, Verdict]:
        """Return, by id, the problems whose own reference fails, or whose tests are missing or cannot run.

        No program can be judged on tests that cannot run, and with `refuse_unusable` they raise here too.
        """
        problems = list(problems)
        programs = ((problem, control_program(problem)) for problem in problems)
        found = {
            problem.task_id: verdict
            for problem, verdict in zip(problems, self.attempts(programs), strict=True)
            if not verdict.passed and (problem.reference is not None or _untested(verdict))
        }
        if refuse_unusable and (fault := unusable_tests(found)):
            raise SelfshotError(f"{fault}: {_REMEDY}.")
        return found

    def vacuous(self, problems: Iterable[Problem]) -> list[str]:
        """Return the ids of the problems whose tests the bare stub passes, as nearly any program would."""
        problems = list(problems)
        verdicts = self.attempts((problem, stub_program(problem.stub)) for problem in problems)
        return [
            problem.task_id for problem, verdict in zip(problems, verdicts, strict=True) if verdict.passed
        ]

    def executions(self, snapshot: Snapshot, jobs: Iterable[Job]) -> Iterator[Execution]:
        """Run jobs of the caller's own making in a repository's copy. None is cached."""

        def run(job: Job) -> Execution:
            with self._worker() as worker:
                return worker.run_in(snapshot, job)

        return self._threads.map(run, jobs)

    def _submit(self, problem: Problem, program: str) -> tuple[_Key, _Answer]:
        key = self._hash(problem), hashlib.sha256(program.encode(errors="surrogatepass")).hexdigest()[:32]
        if len(program) > MAX_PROGRAM_CHARACTERS:
            return key, Verdict(
                "output limit", detail=f"the program has over {MAX_PROGRAM_CHARACTERS:,} characters"
            )
        if known := self._running.get(key) or self._cache.get(*key):
            return key, known
        if problem.origin:
            self.hide(problem.origin)
        self._running[key] = self._threads.submit(self._judge, problem, program)
        return key, self._running[key]

    def _collect(self, key: _Key, answer: _Answer) -> Verdict:
        if isinstance(answer, Verdict):
            return answer
        running = self._running.pop(key, None)
        verdict = answer.result()
        if running:
            self._cache.put(*key, verdict)
        return verdict

    def _collect_or_excuse(self, key: _Key, answer: _Answer) -> Verdict:
        try:
            return self._collect(key, answer)
        except SelfshotError as error:
            if not isinstance(error.__cause__, UnusableTests):
                raise
            return Unusable.because(error.__cause__)

    def _judge(self, problem: Problem, program: str) -> Verdict:
        try:
            with self._worker() as worker:
                return worker.judge(problem, program)
        except UnusableTests as error:
            fault = unusable_tests({problem.task_id: Unusable.because(error)})
            raise SelfshotError(f"{fault}: {_REMEDY}.") from error

    @contextmanager
    def _worker(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            worker.hide(self._secrets)
            yield worker
        except OSError as error:
            raise SelfshotError(
                f"The judge failed ({error}): put that right or use fewer workers."
            ) from error
        finally:
            self._idle.put(worker)

    def _hash(self, problem: Problem) -> str:
        """Hash all about a problem that bears on a verdict, once."""
        known, key = self._hashes.get(problem.task_id, (None, ""))
        if known is not problem:
            oracle = problem.program(problem.reference or "") if isinstance(problem.tests, Inputs) else None
            home = (problem.home, problem.stub) if problem.home else ()
            key = digest(
                problem.tests, problem.entry_point, problem.preamble, problem.time_limit, oracle, *home
            )
            self._hashes[problem.task_id] = problem, key
        return key


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + 512 if hard == resource.RLIM_INFINITY else min(count + 512, hard)
    if 0 < soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _ready(answer: _Answer) -> bool:
    return isinstance(answer, Verdict) or answer.done()


def _untested(verdict: Verdict) -> bool:
    """Whether a stub's verdict shows a fault of the tests: a stub has every name, and opens no file."""
    faults = ("no test ran", *IMPORT_ERRORS, "FileNotFoundError")
    return isinstance(verdict, Unusable) or verdict == NO_TESTS or (verdict.detail or "").startswith(faults)
