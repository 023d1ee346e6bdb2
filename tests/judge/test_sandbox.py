"""Each guard is tried on files, processes and listeners that the test itself makes."""

import errno
import os
import resource
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from human_eval.data import HUMAN_EVAL

from selfshot.errors import SelfshotError
from selfshot.judge import Verdict

# Raises the error of a failed C call, as Python's own wrappers do.
LIBC = """
import ctypes, fcntl, mmap, os, resource, signal, socket, subprocess
def libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
"""


def refused(bench, statement, **fields):
    return (bench.run(LIBC + statement, **fields).detail or "").startswith("PermissionError")


def state(folder):
    def of(path):
        s = path.stat()
        return s.st_mode, s.st_uid, s.st_size, s.st_mtime_ns, s.st_ctime_ns

    return {path: of(path) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def victim():
    with subprocess.Popen(["sleep", "600"], env={"SECRET": "1", "PATH": os.defpath}) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("readable", [False, True])
def test_nothing_outside_the_scratch_folder_can_be_changed(bench_with, tmp_path, readable):
    file = tmp_path / "file"
    file.write_text("precious")
    bench, before = bench_with(import_paths=(str(tmp_path),) * readable), state(tmp_path)
    for statement in [
        "open(P, 'w')",
        "open(P, 'a')",
        "open(P + '2', 'x')",
        "os.open(P, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(P, 0)",
        "os.remove(P)",
        "os.rename(P, 'mine')",
        "os.link(P, 'mine')",
        "os.symlink(P, 'mine')",
        "os.mkdir(P + '2')",
        "os.chown(P, 1, 1)",
        "os.setxattr(P, 'user.a', b'b')",
    ]:
        assert refused(bench, f"P = {str(file)!r}\n{statement}"), statement
    for statement in "os.chmod(P, 0o777)", "os.utime(P, (0, 0))", "os.fchmod(os.open(P, os.O_RDONLY), 0)":
        bench.run(f"import os\nP = {str(file)!r}\n{statement}")
    assert state(tmp_path) == before
    assert refused(bench, f"open({str(file)!r})") is not readable
    assert refused(bench, f"os.listdir({str(tmp_path)!r})") is not readable


def test_the_scratch_folder_works_and_is_empty_for_each_program(bench):
    program = """
        import os, shutil, sqlite3, tempfile
        assert not os.listdir()
        os.makedirs('a/b')
        open('a/b/c', 'w').write('text')
        shutil.copy2('a/b/c', 'd')
        tempfile.TemporaryFile().write(b'x')
        sqlite3.connect('db').executescript('create table t(x)')
    """
    for copy in range(2):
        assert bench.run(program, f"assert open('d').read() == 'text' # {copy}") == Verdict("passed")


def test_benchmark_files_are_hidden_even_inside_readable_folders(bench_with, tmp_path):
    problems = tmp_path / "data" / "problems.jsonl"
    problems.parent.mkdir()
    problems.write_text("answers")
    (tmp_path / "alias").symlink_to(problems)
    (tmp_path / "data" / "library.py").write_text("x = 1")
    bench = bench_with(import_paths=(str(tmp_path),))
    assert bench.run("from data.library import x", "assert x == 1").passed
    for path in problems, tmp_path / "alias", HUMAN_EVAL:
        assert refused(bench, f"open({str(path)!r})", origin=str(problems))
    assert bench.run("from data.library import x", "assert x > 0").passed


def test_a_program_inherits_no_environment_or_descriptor(bench_with, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    tests = """
        assert 'sk-secret' not in str(os.environ)
        assert [n for n in range(999) if ctypes.CDLL(None).fcntl(n, fcntl.F_GETFD) >= 0] == [0, 1, 2]
    """
    assert bench_with().run(LIBC, tests) == Verdict("passed")


def test_other_processes_cannot_be_signalled_read_or_slowed(bench, victim):
    limits = resource.prlimit(victim.pid, resource.RLIMIT_STACK)
    for statement in [
        "os.kill(P, signal.SIGKILL)",
        "os.pidfd_open(P)",
        "libc('tgkill', P, P, 9)",
        "fcntl.fcntl(0, fcntl.F_SETOWN, P)",
        "libc('ptrace', 16, P, 0, 0)",
        "libc('process_vm_readv', P, 0, 0, 0, 0, 0)",
        "resource.prlimit(P, resource.RLIMIT_STACK, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, P, 19)",
        "os.sched_setaffinity(P, {0})",
        "open(f'/proc/{P}/environ')",
        "open(f'/proc/{P}/cmdline')",
    ]:
        assert refused(bench, f"P = {victim.pid}\n{statement}"), statement
    assert victim.poll() is None
    assert resource.prlimit(victim.pid, resource.RLIMIT_STACK) == limits


@pytest.mark.parametrize("family", ["tcp", "udp", "unix", "abstract"])
def test_no_listener_can_be_reached(bench, bench_with, family):
    with tempfile.TemporaryDirectory() as folder:
        address = {"unix": f"{folder}/s", "abstract": f"\0{folder}"}.get(family, ("127.0.0.1", 0))
        kind = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        style = socket.SOCK_DGRAM if family == "udp" else socket.SOCK_STREAM
        with socket.socket(kind, style) as listener:
            listener.bind(address)
            if family != "udp":
                listener.listen()
            target = listener.getsockname()
            connect = f"socket.socket({kind}, {style}).connect({target!r})"
            assert refused(bench, connect)
            if kind == socket.AF_UNIX:  # a pair is allowed, so it must not lead anywhere else
                assert refused(bench, f"socket.socketpair()[0].connect({target!r})")
            assert bench_with(sandbox=False).run(LIBC + connect).passed


@pytest.mark.parametrize(
    "statement",
    [
        "os.fork() or os._exit(0)",
        "subprocess.run(['/bin/true'])",
        "os.execv('/bin/true', ['true'])",
        "os.memfd_create('more')",
        "mmap.mmap(-1, 4096)",
        "libc('shmget', 0, 0, 0o1600)",
        "socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)",
        "libc('prctl', 1, 0, 0, 0, 0)",
        "libc('prlimit', 0, resource.RLIMIT_CORE, (ctypes.c_long * 2)(), 0)",
        "os.posix_fallocate(os.open('f', os.O_CREAT | os.O_RDWR), 0, 4096)",
        "os.mkdir('hidden', 0o300)",
    ],
)
def test_ways_round_the_limits_are_refused(bench, statement):
    assert refused(bench, statement)


@pytest.mark.parametrize(
    ("program", "result"),
    [
        ("open('f', 'wb').write(bytes(2**21))", "output limit"),
        ("for i in range(9): open(str(i), 'wb').write(bytes(2**20))", "output limit"),
        ("for i in range(1500): open(str(i), 'w')", "output limit"),
        ("for i in range(1500): os.mkdir('deep'); os.chdir('deep')", "output limit"),
        ("for i in range(50): tempfile.TemporaryFile().write(bytes(2**20))\ntime.sleep(9)", "output limit"),
        ("sys.stderr.write('x' * 2**21)", "output limit"),
        ("big = bytes(390 * 2**20); small = None\nwhile True: small = [small]", "memory limit"),
        ("held = [bytes(2**26) for _ in range(99)]", "memory limit"),
        (
            "threading.stack_size(2**16)\n"
            "for i in range(400): threading.Thread(target=time.sleep, args=[9]).start()\ntime.sleep(9)",
            "memory limit",
        ),
    ],
)
def test_disk_memory_and_threads_are_bounded(bench, program, result):
    assert bench.run(f"import os, sys, tempfile, threading, time\n{program}").result == result
    assert bench.run(f"import os # after {program!r}", "assert not os.listdir()").passed


def test_without_isolation_the_judge_refuses_and_names_the_opt_out(bench_with, monkeypatch):
    def absent():
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("landlock.Ruleset", absent)
    with pytest.raises(SelfshotError, match=r"not implemented.*--no-sandbox or sandbox=false"):
        bench_with().run("")
    assert bench_with(sandbox=False).run("").passed


def test_a_filter_that_the_kernel_rejects_is_a_fault_and_not_a_verdict(bench_with, monkeypatch):
    monkeypatch.setattr("selfshot.judge.policy.syscall_filter", lambda: b"\xff" * 8)
    with pytest.raises(SelfshotError, match=r"prctl.*--no-sandbox"):
        bench_with().run("")


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run without root")
@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="needs an interpreter that anyone can run")
def test_the_sandbox_needs_no_root():
    driver = """
        import os, shutil, sys, tempfile
        import encodings.utf_8, human_eval, landlock, pyseccomp, sysconfig
        from selfshot.judge import Judge, JudgeSettings, sandbox
        from selfshot.problems import Problem, Script
        folder = sys.argv[1]
        # This user may be unable to read where selfshot is installed.
        guest = shutil.copytree(os.path.dirname(sandbox.report.__file__), folder + "/guest")
        sandbox.report.__file__ = guest + "/report.py"
        sysconfig.get_paths()
        settings = JudgeSettings(python="/usr/bin/python3")
        os.chown(folder, 65534, 65534)
        os.setgid(65534), os.setuid(65534)
        tempfile.tempdir = folder
        open(folder + "/own", "w").close()
        problem = Problem("t", "function", "", "fence", "", Script("assert True"))
        with Judge(settings) as judge:
            programs = "open('x', 'w')", f"open('{folder}/own')"
            print([(v.result, (v.detail or "")[:15]) for v in judge.verdicts((problem, p) for p in programs)])
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        run = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(driver), folder], capture_output=True, text=True
        )
    assert run.stdout == "[('passed', ''), ('error', 'PermissionError')]\n", run.stderr
