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
from selfshot.cli.init import EXAMPLES
from selfshot.errors import SelfshotError
from selfshot.store import journal, locks
from selfshot.workflow import config
from selfshot.workflow.process import STOPPED
from selfshot.workflow.run import Run
from server.mock_server import MockServer, answer
from workflow.killing import as_in_a_terminal
from workflow.running import contents, jobs, run_here, selfshot


def add_model(folder):
    (folder / "model").mkdir(exist_ok=True)
    (folder / "model/config.json").write_text('{"n_embd": 8, "n_layer": 1, "vocab_size": 8}')


def planned(folder, *arguments, **settings):
    """For each rule of a dry run, what each of its jobs asks for."""
    add_model(folder)
    (folder / "config.yaml").write_text(json.dumps({"model": "model", "device": "cuda"} | settings))
    asked = {}
    for rule, text in re.findall(
        r"rule (\w+):\n((?: +.*\n)+)", selfshot(folder, "run", "--dry-run", *arguments)
    ):
        threads = re.search(r"threads: (\d+)", text)
        resources = dict(re.findall(r"(\w+)=([\w.]+)", text.partition("resources: ")[2]))
        asked.setdefault(rule, []).append(
            resources | {"threads": int(threads[1]) if threads else 1, "text": text}
        )
    return asked


@pytest.mark.slow
def test_a_dry_run_shows_eight_jobs_with_their_files_and_gpus_whose_judges_share_the_cores(
    tmp_path, monkeypatch
):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abcdefgh", 0))
    asked = planned(
        tmp_path,
        "all",
        "brainstorm",
        "--cores",
        "17",
        "--resources",
        "gpu=8",
        memory_limit_mb=64,
        job_memory_mb=100,
    )
    assert len(asked["abridge"]) == len(asked["held_out"]) == 8
    assert [asked[rule][0]["threads"] for rule in ("abridge", "validate", "preflight")] == [2, 2, 17]
    assert asked["abridge"][0]["mem_mb"] == "200" and asked["tree"][0]["threads"] == 1
    assert re.search(r"input: .*split\.jsonl.*\n +output: .*outcomes-\d", asked["generate"][0]["text"])
    gpus = {rule: own[0]["gpu"] for rule, own in asked.items() if rule not in ("all", "brainstorm")}
    thinking = {f"brainstorm_{name}" for name in ("think", "label", "train", "rank", "baselines", "final")}
    searching = {"abridge", "generate", "evaluate", "held_out", "tree"}
    assert {rule for rule, count in gpus.items() if count != "0"} == searching | thinking


@pytest.mark.slow
def test_the_jobs_of_all_cards_fit_the_memory_together_with_their_workers_and_judges(tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abcdefgh", 0))
    given = ["--cores", "96", "--resources", "gpu=8", "mem_mb=8000"]
    asked = planned(tmp_path, "improve", *given, memory_limit_mb=128, job_memory_mb=200)["improve_test"]
    assert len(asked) == 8 and 3 * (200 + 128) <= int(asked[0]["mem_mb"]) <= 8000 / 8


@pytest.mark.slow
def test_on_slurm_jobs_follow_the_problems_and_only_gpu_jobs_ask_for_the_gpus_partition(tmp_path):
    options = ["--profile", "profiles/slurm", "--default-resources", "slurm_partition=small"]
    models = [{"model": "model", "label": "a"}, {"model": "model", "label": "b", "device": "cpu"}]
    settings = {"gpu_partition": "big", "gpu_model": "h100", "judge_threads": 3, "study_models": models}
    asked = planned(tmp_path, "study", *options, "--cores", "9", dtype="float32", **settings)
    places = {(j["gpu"], j["slurm_partition"], j.get("gpu_model")) for j in asked["evaluate"] + asked["rank"]}
    assert places >= {("0", "small", None)} and places <= {("0", "small", None), ("1", "big", "h100")}
    assert len(asked["abridge"]) == 8 and asked["validate"][0]["threads"] == 3


def test_two_shards_then_eight_then_two_give_the_same_trials_and_ask_nothing_twice(tmp_path):
    def scored(shards):
        values = {"problems": str(EXAMPLES), "base_url": server.url, "intermediates": str(tmp_path)}
        stage = run_here(Run(values | {"shards": shards, "decoding": "greedy"}), "greedy")
        return stage.folder, sorted(stage.read(), key=lambda judged: judged.trial.task_id)

    with MockServer() as server:
        two, eight, again = map(scored, (2, 8, 2))
    assert two == again and two[1] == eight[1] and len(two[1]) == len(server.bodies) == 12
    assert [len(list(folder.glob("verdicts-*"))) for folder, _ in (two, eight)] == [2, 8]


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


def test_two_signals_that_arrive_together_stop_a_process_once_and_in_silence():
    program = """
import signal
from selfshot.workflow.process import on_first_signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
on_first_signal(print)
both = [signal.SIGINT, signal.SIGTERM]
signal.pthread_sigmask(signal.SIG_BLOCK, both)
for number in both:
    signal.raise_signal(number)
signal.pthread_sigmask(signal.SIG_UNBLOCK, both)
signal.raise_signal(signal.SIGTERM)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, f"{signal.SIGINT:d}\n", "")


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


def test_apptainer_is_refused(tmp_path):
    assert "name no container" in selfshot(tmp_path, "run", "--sdm", "apptainer", succeeds=False)


TWO_MODULES = """
from selfshot.api import SNAKEFILE
SHARED = dict(model="model", dtype="float32")
rule all:
    input: config.get("read", "a/summary.txt"), "b/summary.txt"
module a:
    snakefile: SNAKEFILE
    config: SHARED | dict(results="./a/")
use rule * from a as a_*
module b:
    snakefile: SNAKEFILE
    config: SHARED | dict(results="b", quota=7)
use rule * from b as b_*
rule own:
    output: "own.txt"
    run: open(output[0], "w").close()
"""


@pytest.mark.slow
def test_two_modules_share_a_workflow_with_a_users_rules(tmp_path):
    def snakemake(*arguments):
        command = [sys.executable, "-m", "snakemake", "--cores", "1", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout

    add_model(tmp_path)
    (tmp_path / "Snakefile").write_text(TWO_MODULES)
    due = jobs(snakemake("--dry-run", "--until", "a_generate", "b_split"))
    assert due >= {"a_generate", "b_split"} and not due & {"a_validate", "b_generate"}
    assert "own" in jobs(snakemake("own")) and (tmp_path / "own.txt").exists()
    (stale := tmp_path / "a/summary.txt").parent.mkdir()
    stale.touch()
    assert "no run renews: write a/summary.txt" in snakemake("--dry-run", "--config", f"read={stale}")
    (stale := tmp_path / "a/learn/model/config.json").parent.mkdir(parents=True)
    stale.touch()
    assert "write a/learn/model." in snakemake("--dry-run", "--config", "read=a/learn/model/config.json")


@pytest.mark.slow
def test_the_stage_that_scores_prompts_and_an_absolute_path_are_targets(tmp_path):
    (tmp_path / "p.txt").write_text("Write code.")
    asked = planned(tmp_path, "score", tmp_path / "results/greedy/summary.txt", device="cpu", prompts="p.txt")
    assert "/prompts-" in "".join(job["text"] for job in asked["score"])
    assert "publish_greedy" in asked and "publish_prompts" not in asked


@pytest.mark.slow
def test_a_stage_that_serves_two_models_is_a_target_for_both(tmp_path, tiny_model):
    asked = planned(tmp_path, "learn_test", model=str(tiny_model), device="cpu", shards=1, rounds=1)
    assert len(asked["learn_test"]) == 2 and "validate_learn_test" not in asked
