"""What the command line gives a run, and how a run is stopped."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from engine.cards import install_driver
from selfshot import journal, locks
from selfshot.cli.init import EXAMPLES
from selfshot.errors import SelfshotError
from selfshot.workflow import config
from selfshot.workflow.run import Run
from selfshot.workflow.stopping import STOPPED
from server.mock_server import MockServer, answer
from workflow.killing import as_in_a_terminal
from workflow.running import ROOT, contents, run_here, selfshot


def planned(folder, *arguments, **settings):
    """For each rule of a dry run: how many jobs it has, and what each asks for."""
    (folder / "model").mkdir(exist_ok=True)
    (folder / "model/config.json").write_text('{"n_embd": 8, "n_layer": 1, "vocab_size": 8}')
    (folder / "config.yaml").write_text(json.dumps({"model": "model", "device": "cuda"} | settings))
    (folder / "Probe").write_text(
        f"import json\ninclude: {str(ROOT / 'Snakefile')!r}\n"
        "def asked(rule): return {k: v.value for k, v in rule.resources.items() if not v.is_evaluable()}\n"
        "print('ASKED', json.dumps({rule.name: asked(rule) for rule in workflow.rules}))\n"
    )
    console = selfshot(folder, "run", "all", "--snakefile", "Probe", "--dry-run", *arguments)
    counts = {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", console, re.MULTILINE)}
    return counts, json.loads(console.partition("ASKED")[2].splitlines()[0])


def test_eight_gpus_get_eight_jobs_whose_judges_share_the_cores(tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abcdefgh", 0))
    counts, asked = planned(tmp_path, "--cores", "17", "--resources", "gpu=8", memory_limit_mb=64)
    assert counts["abridge"] == counts["held_out"] == 8
    assert [asked[rule]["_cores"] for rule in ("abridge", "validate", "preflight")] == [1, 2, 17]


def test_on_slurm_jobs_follow_the_problems_and_only_gpu_jobs_ask_for_the_gpus_partition(tmp_path):
    counts, asked = planned(tmp_path, "--profile", "profiles/slurm", gpu_partition="big", gpu_model="h100")
    assert counts["abridge"] == 8
    assert (asked["abridge"]["slurm_partition"], asked["abridge"]["gpu_model"]) == ("big", "h100")
    assert all(rule.get("gpu") for rule in asked.values() if {"slurm_partition", "gpu_model"} & set(rule))


def test_two_shards_then_eight_then_two_give_the_same_trials_and_ask_nothing_twice(tmp_path):
    def scored(shards):
        values = {"problems": str(EXAMPLES), "base_url": server.url, "intermediates": str(tmp_path)}
        stage = run_here(Run(values | {"shards": shards, "decoding": "greedy"}), "score_greedy")
        return stage.folder, sorted(stage.read(), key=lambda judged: judged.trial.task_id)

    with MockServer() as server:
        two, eight, again = map(scored, (2, 8, 2))
    assert two == again and two[1] == eight[1] and len(two[1]) == len(server.bodies) == 12
    assert [len(list(folder.glob("verdicts-*"))) for folder, _ in (two, eight)] == [2, 8]


def test_a_stage_begun_without_weights_is_finished_without_them(tmp_path, monkeypatch):
    with MockServer() as server:
        values = {"problems": str(EXAMPLES), "base_url": server.url, "intermediates": str(tmp_path)}
        with monkeypatch.context() as patch:
            patch.setattr("selfshot.workflow.stage.write_text", lambda *_: None)
            stage = run_here(Run(values | {"shards": 2, "decoding": "greedy"}), "score_greedy")
        stage.run(1)
        stage.validate(1)
    names = [json.loads(line)["task_id"] for line in EXAMPLES.read_text().splitlines()]
    assert [judged.trial.task_id for judged in stage.read()] == names[::2] + names[1::2]


@pytest.mark.slow
@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_ends_a_run_whose_server_has_stalled_with_one_line(tmp_path, send, number):
    asked, released = threading.Event(), threading.Event()

    def stall(body):
        asked.set()
        released.wait()
        return answer(body)

    with MockServer(stall) as server:
        values = {"problems": str(EXAMPLES), "limit": 1, "base_url": server.url, "decoding": "greedy"}
        (tmp_path / "config.yaml").write_text(json.dumps(values))
        command = [sys.executable, "-m", "selfshot", "run", "greedy"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        run = psutil.Popen(command, cwd=tmp_path, preexec_fn=as_in_a_terminal, **pipes)
        try:
            while not asked.wait(0.1):
                assert run.poll() is None, run.stdout.read()
            send(run.pid, number)
            console, _ = run.communicate(timeout=60)  # which also waits for the jobs, that share the pipe
        finally:
            released.set()
    assert run.returncode == 128 + number
    assert console.endswith(f"(part 0)\n{STOPPED}")
    assert not contents(tmp_path / ".snakemake/locks")


def test_a_key_given_twice_is_refused_with_both_lines(tmp_path):
    (tmp_path / "c.yaml").write_text("quota: 5\nrequest_options: {quota: 1}\n'quota': 6\n")
    with pytest.raises(SelfshotError, match="`quota` twice, on lines 1 and 3"):
        config.load(tmp_path / "c.yaml")
    (tmp_path / "c.yaml").write_text("study_models:\n  - model: a\n    model: b\n")
    with pytest.raises(SelfshotError, match="`model` twice, on lines 2 and 3"):
        config.load(tmp_path / "c.yaml")


def test_a_file_system_without_locks_is_refused(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(locks, "_lockable", set())
    with pytest.raises(SelfshotError, match=r"has no locks \(Function not implemented\)"):
        journal.Journal(tmp_path / "tree.jsonl", int).acquire()


def test_use_as_a_module_and_apptainer_are_refused(tmp_path):
    (tmp_path / "Outer").write_text(
        f"module inner:\n    snakefile: {str(ROOT / 'Snakefile')!r}\nuse rule * from inner\n"
    )
    assert "cannot be a `module`" in selfshot(tmp_path, "run", "--snakefile", "Outer", succeeds=False)
    assert "name no container" in selfshot(tmp_path, "run", "--sdm", "apptainer", succeeds=False)
