"""Run a repository's tests in the sandbox, to learn which always pass and which functions each reaches."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from selfshot.judge import Judge
from selfshot.judge.guest import values
from selfshot.judge.imported import job_in
from selfshot.judge.sandbox import shorten
from selfshot.problems.snapshot import Snapshot

RUNS = 3  # of every test, each with another seed. The first is traced.
MAX_DEATHS = 5  # of the process, in one file
_ENDINGS = (".py", "/__init__.py")

Place = tuple[str, int]  # a function's file and first line
_Call = tuple[str, int, str]  # and the name of its module


@dataclass(frozen=True)
class _Request:
    paths: Sequence[str]
    plugins: Sequence[str]
    time_limit: float
    listing: bool = False  # only name the files that pytest would collect
    traced: bool = False
    seed: int = 0
    without: Sequence[str] = ()


@dataclass(frozen=True)
class _Findings:
    faults: dict[str, str]  # by test or file
    files: list[str] = field(default_factory=list)
    passed: dict[str, list[_Call]] = field(default_factory=dict)
    loading: list[_Call] = field(default_factory=list)  # what was called before the first test


@dataclass(frozen=True)
class Survey:
    passed: list[str]
    faults: dict[str, str]  # why a test or a file is left out
    tests: dict[Place, list[str]]
    modules: dict[str, str]  # the name under which the tests import a file


def survey(
    judge: Judge, snapshot: Snapshot, paths: Sequence[str], time_limit: float, show: Callable[[str], None]
) -> Survey:
    request = _Request(paths, snapshot.layout.plugins, time_limit)
    ((_, listed),) = _findings(judge, snapshot, {"": replace(request, listing=True)})
    faults, files = dict(listed.faults), list(dict.fromkeys(listed.files))
    traced: dict[str, _Findings] = {}
    for run in range(RUNS):
        requests = {
            path: replace(request, paths=[path], traced=not run, seed=run, without=list(faults))
            for path in files
        }
        for done, (path, found) in enumerate(_findings(judge, snapshot, requests), 1):
            show(f"Running the tests, round {run + 1} of {RUNS}: {done} of {len(files)} files")
            first = traced.setdefault(path, found)
            unsteady = [test for test in first.passed if test not in found.passed and test not in faults]
            faults |= dict.fromkeys(unsteady, "passes only some of the time") if run else found.faults
        files = [path for path in files if traced[path].passed]

    direct: defaultdict[Place, list[str]] = defaultdict(list)
    indirect: defaultdict[Place, list[str]] = defaultdict(list)
    modules: dict[str, str] = {}
    passed = []
    for path in files:
        for test in (test for test in traced[path].passed if test not in faults):
            passed.append(test)
            for users, calls in (direct, traced[path].passed[test]), (indirect, traced[path].loading):
                for name, line, module in calls:
                    users[name, line].append(test)
                    if f"/{name}".endswith(tuple(f"/{module.replace('.', '/')}{end}" for end in _ENDINGS)):
                        modules[name] = min(module, modules.get(name, module), key=len)
    # A function that runs only as modules load, such as a decorator, has the tests that load them.
    return Survey(passed, faults, indirect | direct, modules)


def _findings(
    judge: Judge, snapshot: Snapshot, requests: dict[str, _Request]
) -> Iterator[tuple[str, _Findings]]:
    """A test that ends the process is left out, and its file is run again."""
    deaths: defaultdict[str, dict[str, str]] = defaultdict(dict)
    while requests:
        jobs = [
            job_in(snapshot, request.time_limit, {}).using(
                runner="calls",
                program="from _judge.suite import survey",
                function="survey",
                arguments=(json.dumps([msgspec.json.encode(request).decode()]),),
            )
            for request in requests.values()
        ]
        again = {}
        for (path, request), run in zip(requests.items(), judge.executions(snapshot, jobs), strict=True):
            cause, test = run.verdict.detail or run.verdict.result, run.verdict.test
            if run.values:
                found = msgspec.json.decode(values.decode(run.values[0].decode()), type=_Findings)
                yield path, replace(found, faults=found.faults | deaths[path])
            elif test and test not in deaths[path] and len(deaths[path]) < MAX_DEATHS:
                deaths[path][test] = cause
                again[path] = replace(request, without=[*request.without, test])
            else:
                yield path, _Findings({path: shorten(cause)})
        requests = again
