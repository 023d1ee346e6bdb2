"""Several processes of one job on one card, and the time that jobs spend loading."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from engine.cards import fake_torch, install_driver
from selfshot.cli.init import EXAMPLES
from selfshot.errors import SelfshotError
from selfshot.models.local import devices
from selfshot.models.local.loads import LOADS
from selfshot.models.requests import Decoding
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe import Recipe
from selfshot.workflow.loading_time import loading_shares, note_loading
from selfshot.workflow.run import Run
from selfshot.workflow.stage import Plan, TrialStage
from selfshot.workflow.workers import side_by_side


def test_workers_share_one_card_evenly_and_hold_it_until_the_last_ends(tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free={"a": 60000, "b": 78000})
    monkeypatch.setitem(sys.modules, "torch", fake_torch({"a": 9.0, "b": 9.0}))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    lease = tmp_path / f"selfshot-gpus-{os.getuid()}/b.lock"

    def early():
        card = devices.claim("cuda")
        install_driver(tmp_path, monkeypatch, free={"a": 60000, "b": 100})
        (tmp_path / "done").touch()
        return card, devices.share_mb()

    def late():
        while not (tmp_path / "done").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        with pytest.raises(Timeout):
            FileLock(lease).acquire(blocking=False)
        return devices.claim("cuda"), devices.share_mb()

    assert side_by_side([late, early]) == 2 * [("cuda:1", 39000 - devices.CONTEXT_MB)]
    with FileLock(lease, blocking=False):
        assert devices.share_mb() is None


def test_a_lone_worker_has_the_whole_card_though_the_driver_cannot_say_what_is_free():
    assert side_by_side([devices.share_mb]) == [None]


def refuse():
    raise SelfshotError("No.")


@pytest.mark.parametrize(
    ("fault", "said"),
    [(refuse, "No."), (lambda: os.kill(os.getpid(), signal.SIGKILL), "lower `gpu_workers`")],
)
def test_a_workers_fault_stops_the_others_which_save_their_work(tmp_path, fault, said):
    def endless():
        try:
            (tmp_path / "begun").touch()
            while True:
                time.sleep(0.05)
        finally:
            (tmp_path / "saved").touch()

    def failing():
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        fault()

    with pytest.raises(SelfshotError, match=said):
        side_by_side([endless, failing])
    assert (tmp_path / "saved").exists()


def searches(problems):
    recipe = Recipe("hpb", Decode(Style().template(), Decoding(quota=6, distance=3)))
    return [(recipe, problem.task) for problem in list(problems.load().values())[:5]]


@pytest.mark.slow
def test_workers_find_what_one_process_does_and_a_stored_stage_loads_nothing(
    tmp_path, tiny_model, monkeypatch
):
    def solved(folder, workers, mode="Default"):
        """The trials, whether this process loaded the model, and whether any did."""
        install_driver(tmp_path, monkeypatch, free={"a": 0}, mode=mode)
        values = {"problems": str(EXAMPLES), "model": str(tiny_model), "device": "cpu", "dtype": "float32"}
        run = Run(values | {"intermediates": str(tmp_path / folder), "shards": 1})
        monkeypatch.setattr(run, "workers", lambda _: workers)
        LOADS.clear()
        (stage := TrialStage(Plan(run), searches, run.problems)).run()
        return Path(stage.outputs[0].format(shard=0)).read_bytes(), bool(run.backend._engine), bool(LOADS)

    alone = solved("one", 3, "Exclusive_Process")
    assert alone[1:] == (True, True)
    assert solved("three", 3) == (alone[0], False, True)
    assert solved("three", 3) == solved("three", 1) == (alone[0], False, False)


def test_each_rule_that_loaded_a_model_is_named_with_its_share(tmp_path, monkeypatch):
    logs = [("gone", tmp_path / "absent")]
    for number, (rule, loads) in enumerate([("search", [1, 2]), ("stored", []), ("search", [])]):
        monkeypatch.setattr("selfshot.workflow.loading_time.LOADS", loads)
        note_loading(log := tmp_path / str(number), 10)
        logs.append((rule, log))
    assert loading_shares(logs) == "Time spent loading the model: search 15%.\n"
    assert loading_shares(logs[2:]) == ""
