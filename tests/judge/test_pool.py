import itertools
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from selfshot.judge.worker import Worker


@pytest.fixture
def judged(monkeypatch):
    """The programs that reach a worker."""
    programs, judge = [], Worker.judge
    monkeypatch.setattr(Worker, "judge", lambda *args: programs.append(args[2]) or judge(*args))
    return programs


def actuals(bench, numbers, tests="assert x == -1"):
    problem = bench.problem(tests)
    return [int(v.actual) for v in bench.judge.verdicts((problem, f"x = {n}") for n in numbers)]


def test_verdicts_keep_their_order_and_identical_programs_run_once(bench_with, judged):
    bench, numbers = bench_with(workers=3), [n * 7 % 10 for n in range(50)]
    assert actuals(bench, numbers) == actuals(bench, numbers) == numbers
    assert len(judged) == 10


def test_verdicts_stream_from_an_endless_supply(bench):
    assert next(bench.judge.verdicts(itertools.repeat((bench.problem("assert True"), "endless = 1")))).passed


def test_the_cache_is_keyed_by_program_tests_and_limits(bench_with, judged, tmp_path):
    for _ in range(2):
        assert actuals(bench_with(cache=tmp_path), [1, 2]) == [1, 2]
    assert len(judged) == 2
    actuals(bench_with(cache=tmp_path), [1], "assert x == -2")
    actuals(bench_with(cache=tmp_path, time_limit=2), [1])
    assert len(judged) == 4


def test_concurrent_judges_share_a_cache_and_damage_is_judged_again(bench_with, judged, tmp_path):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda n: actuals(bench_with(cache=tmp_path), range(n, n + 10)), [0, 10, 20]))
    [journal] = tmp_path.rglob("pack-*.jsonl")
    journal.write_text(journal.read_text().replace('"actual":"7"', '"actual":"8"'))
    judged.clear()
    assert actuals(bench_with(cache=tmp_path), range(30)) == list(range(30))
    assert judged == ["x = 7"]


def wait_for(condition):
    for _ in range(3000):
        if value := condition():
            return value
        time.sleep(0.02)
    raise TimeoutError


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("victim", "how"),
    [
        ("judge", signal.SIGKILL),
        ("judge", signal.SIGINT),
        ("server", signal.SIGKILL),
        ("program", signal.SIGKILL),
    ],
)
def test_a_kill_leaves_no_process_no_folder_and_no_verdict(tmp_path, victim, how):
    (temporary := tmp_path / "tmp").mkdir()
    samples = tmp_path / "samples.jsonl"
    program = "import time; open('started', 'w'); time.sleep(999)"
    samples.write_text(json.dumps({"task_id": "HumanEval/23", "solution": program}))
    with subprocess.Popen(
        [sys.executable, "-m", "selfshot", "judge", samples, "--time-limit", "99"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as judge:
        wait_for(lambda: list(temporary.glob("*/started")))
        server, fork = family = psutil.Process(judge.pid).children(recursive=True)
        {"judge": judge, "server": server, "program": fork}[victim].send_signal(how)
        message = judge.stderr.read()
    wait_for(lambda: all(map(is_gone, family)))
    assert judge.returncode
    assert message.startswith("selfshot: error: The judge failed") if victim != "judge" else not message
    assert not list(temporary.iterdir())
    assert not list(tmp_path.glob("*_results.jsonl"))


def test_a_judge_that_holds_over_a_thousand_files_still_works(bench_with):
    bench = bench_with(workers=32)
    with ExitStack() as stack:
        for _ in range(1030):
            stack.enter_context(Path(os.devnull).open())
        assert bench.run("x = 1", "assert x == 1").passed


def test_without_the_sandbox_a_programs_child_cannot_write_to_the_next(bench_with, tmp_path):
    bench, go, done = bench_with(sandbox=False), tmp_path / "go", tmp_path / "done"
    child = f"until [ -e {go} ]; do sleep .02; done; echo late; touch {done}"
    bench.stdin(
        f"import subprocess; subprocess.Popen({child!r}, shell=True, start_new_session=True)", ("", "")
    )
    waiting = f"import os\nopen('{go}', 'w')\nwhile not os.path.exists('{done}'): pass\nprint(1)"
    assert bench.stdin(waiting, ("", "1")).passed
