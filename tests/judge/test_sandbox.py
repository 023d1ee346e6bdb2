"""Each guard is tried on files, processes and listeners that the test itself makes."""

import errno
import os
import re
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
from selfshot.judge import Judge, JudgeSettings, Verdict, isolation, policy

# Raises the error of a failed C call, as Python's own wrappers do.
LIBC = """
import ctypes, fcntl, mmap, os, resource, signal, socket, subprocess
def libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
"""


@pytest.fixture(scope="module", autouse=True, params=["Landlock", "namespace"])
def way(request):
    if request.param == "Landlock" and not policy.has_landlock():
        pytest.skip("this kernel has no Landlock")
    if request.param == "namespace" and subprocess.run("unshare -Urm true", shell=True).returncode:
        pytest.skip("this system allows no user namespaces")
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "namespace":
            patch.setattr(policy, "has_landlock", lambda: False)
        yield request.param


@pytest.fixture(scope="module")
def bench(way, bench):
    with Judge(JudgeSettings(memory_limit_mb=400, output_limit_mb=1)) as judge:
        yield type(bench)(judge)


def refused(bench, statement, **fields):
    return (bench.run(LIBC + statement, **fields).detail or "").startswith("PermissionError")


def out_of_reach(bench, statement, **fields):
    """Where Landlock denies a path, a namespace lacks it or has it on another, read-only mount."""
    codes = [errno.EPERM, errno.EACCES]
    if not policy.has_landlock():
        codes += [errno.ENOENT, errno.EROFS, errno.EXDEV]
    detail = bench.run(LIBC + statement, **fields).detail or ""
    return any(f"[Errno {code}]" in detail for code in codes)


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
        assert out_of_reach(bench, f"P = {str(file)!r}\n{statement}"), statement
    for statement in "os.chmod(P, 0o777)", "os.utime(P, (0, 0))", "os.fchmod(os.open(P, os.O_RDONLY), 0)":
        bench.run(f"import os\nP = {str(file)!r}\n{statement}")
    assert state(tmp_path) == before
    assert out_of_reach(bench, f"open({str(file)!r})") is not readable
    assert out_of_reach(bench, f"os.listdir({str(tmp_path)!r})") is not readable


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
        assert out_of_reach(bench, f"open({str(path)!r})", origin=str(problems))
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
    ]:
        assert refused(bench, f"P = {victim.pid}\n{statement}"), statement
    for name in "environ", "cmdline":
        assert out_of_reach(bench, f"open('/proc/{victim.pid}/{name}')")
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
        "os.chroot('.')",
        "libc('unshare', 0x10000000)",
        "libc('umount2', b'.', 2)",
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
    assert bench.run(f"import os, sys, tempfile, threading, time\n{program}", time_limit=60).result == result
    assert bench.run(f"import os # after {program!r}", "assert not os.listdir()").passed


def test_a_program_gets_256_threads_and_no_more(bench):
    program = """
        import threading
        go = threading.Event()
        threads = [threading.Thread(target=go.wait) for _ in range({})]
        for thread in threads: thread.start()
        go.set()
        for thread in threads: thread.join()
    """
    results = [bench.run(program.format(n), time_limit=60).result for n in (256, 257)]
    assert results == ["passed", "memory limit"]


def test_threads_that_python_does_not_start_are_bounded_too(bench):
    program = """
        import ctypes, time
        libc, options, thread = ctypes.CDLL(None), ctypes.create_string_buffer(128), ctypes.c_ulong()
        libc.pthread_attr_init(options)
        libc.pthread_attr_setstacksize(options, ctypes.c_size_t(2**17))
        for _ in range(600): libc.pthread_create(ctypes.byref(thread), options, libc.pause, None)
        time.sleep(9)
    """
    assert bench.run(program, time_limit=60).result == "memory limit"


def test_the_streams_have_their_names_and_keep_nothing_of_the_last_program(bench):
    meddler = """
        import fcntl, os
        for n in range(3):
            os.write(n, b'left behind')
            fcntl.fcntl(n, fcntl.F_SETFL, os.O_APPEND | os.O_NONBLOCK)
    """
    assert bench.run(meddler).passed
    program = """
        import fcntl, os
        assert [os.fstat(n).st_size for n in range(3)] == [2, 0, 0]
        for n in range(3):
            assert not os.lseek(n, 0, os.SEEK_CUR)
            assert not fcntl.fcntl(n, fcntl.F_GETFL) & (os.O_APPEND | os.O_NONBLOCK)
        open('/dev/null', 'w').write(str(open('/dev/urandom', 'rb').read(1)))
        open('/dev/stdout', 'w').write(open('/dev/stdin').read())
    """
    assert bench.stdin(program, ("42", "42")) == Verdict("passed")


def test_packages_load_through_links_and_odd_names_and_stay_read_only(bench_with, tmp_path):
    (folder := tmp_path / "a b\\é").mkdir()
    (folder / "real.py").write_text("x = 1")
    (folder / "linked.py").symlink_to("real.py")
    (secret := folder / "problems.jsonl").touch()
    bench = bench_with(import_paths=(str(folder),))
    assert bench.run("import decimal, ssl, zlib\nfrom linked import x", "assert x", origin=str(secret)).passed
    assert out_of_reach(bench, f"open({str(folder / 'real.py')!r}, 'a')")


def test_the_way_in_force_is_named(way):
    assert way in isolation(JudgeSettings())
    assert isolation(JudgeSettings(sandbox=False)) == "none"


def test_a_kernel_that_lacks_landlock_falls_back_and_one_that_lacks_both_names_the_opt_out(way):
    if way == "Landlock":
        pytest.skip("the kernel is made to lack it")
    driver = """
        import errno, platform, pyseccomp
        from selfshot.errors import SelfshotError
        from selfshot.judge import Judge, JudgeSettings, isolation
        from selfshot.problems import Problem, Script
        platform.release = lambda: "6.6.105+"
        problem = Problem("t", "function", "", "fence", "", Script("assert True"))
        for call in "landlock_create_ruleset", "unshare":
            kernel = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
            kernel.add_rule(pyseccomp.ERRNO(errno.ENOSYS), call)
            kernel.load()
            try:
                with Judge(JudgeSettings()) as judge:
                    print(next(judge.verdicts([(problem, "")])).result, isolation(JudgeSettings()))
            except SelfshotError as error:
                print(error)
        with Judge(JudgeSettings(sandbox=False)) as judge:
            print(next(judge.verdicts([(problem, "")])).result)
    """
    run = subprocess.run([sys.executable, "-c", textwrap.dedent(driver)], capture_output=True, text=True)
    fallback, refusal, unconfined = run.stdout.splitlines()
    assert (fallback, unconfined) == ("passed a mount namespace and seccomp", "passed")
    assert re.search(r"unshare.*not implemented.*--no-sandbox or sandbox=false", refusal)


def test_a_filter_that_the_kernel_rejects_is_a_fault_and_not_a_verdict(bench_with, monkeypatch):
    monkeypatch.setattr("selfshot.judge.policy.syscall_filter", lambda: b"\xff" * 8)
    with pytest.raises(SelfshotError, match=r"prctl.*--no-sandbox"):
        bench_with().run("")


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run without root")
@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="needs an interpreter that anyone can run")
def test_the_sandbox_needs_no_root(way):
    driver = """
        import os, shutil, sys, tempfile
        import encodings.utf_8, human_eval, landlock, pyseccomp, sysconfig
        from selfshot.judge import Judge, JudgeSettings, policy, sandbox
        from selfshot.problems import Problem, Script
        folder, way = sys.argv[1:]
        policy.has_landlock = lambda: way == "Landlock"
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
            [sys.executable, "-c", textwrap.dedent(driver), folder, way], capture_output=True, text=True
        )
    denial = "PermissionError" if way == "Landlock" else "FileNotFoundErr"
    assert run.stdout == f"[('passed', ''), ('error', '{denial}')]\n", run.stderr
