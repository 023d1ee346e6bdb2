import os
import select
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from engine.cards import fake_torch, install_driver
from selfshot.errors import SelfshotError
from selfshot.models.local import devices

# A job whose torch reports the cards named on its command line, as CUDA does under CUDA_VISIBLE_DEVICES.
JOB = """
import os, sys
from engine.cards import fake_torch
from selfshot.models.local import devices
cards, devices.POLL_SECONDS = sys.argv[1:], 0.1
sys.modules["torch"] = fake_torch(dict.fromkeys(cards, 9.0))
assert devices.claim("cuda", int(os.environ.get("WEIGHTS_MB", 0))) == devices.claim("cuda")
print(cards[int(devices.claim("cuda").removeprefix("cuda:"))], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def start(tmp_path):
    jobs = []

    def start(*cards):
        environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        jobs.append(
            subprocess.Popen([sys.executable, "-c", JOB, *cards], env=environment, text=True, **pipes)
        )
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


def card(job):
    return job.stdout.readline().strip()


def test_eight_jobs_get_eight_cards_and_a_ninth_waits_for_a_killed_one(start):
    cards = [f"GPU-{n}" for n in range(8)]
    holders = {card(job): job for job in [start(*cards) for _ in cards]}
    assert sorted(holders) == cards
    ninth = start(*cards)
    assert not select.select([ninth.stdout], [], [], 1.5)[0]
    holders["GPU-5"].kill()
    assert card(ninth) == "GPU-5"


def test_jobs_that_number_the_cards_differently_do_not_collide(start):
    assert card(start("GPU-b")) == "GPU-b"
    assert card(start("GPU-a")) == "GPU-a"
    assert card(start("GPU-b", "GPU-a", "GPU-c")) == "GPU-c"


def test_asking_for_cuda_without_a_card_is_named(start):
    assert "torch sees no GPU" in start().communicate()[1]


def test_a_card_that_others_have_filled_is_passed_over_until_they_free_it(start, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free={"a": 9000, "b": 60000, "c": 80000})
    assert [card(start("a", "b", "c")) for _ in range(2)] == ["c", "b"]
    third = start("a", "b", "c")
    assert not select.select([third.stdout], [], [], 1.5)[0]
    install_driver(tmp_path, monkeypatch, free={"a": 80000, "b": 0, "c": 0})
    assert card(third) == "a"


def test_where_every_card_is_in_use_the_emptiest_is_shared(start, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free={"a": 500, "b": 9000})
    assert card(start("a", "b")) == "b"


@pytest.mark.parametrize("weights_mb", [62_000, 200_000])
def test_a_card_without_room_for_the_weights_is_waited_for(start, tmp_path, monkeypatch, weights_mb):
    monkeypatch.setenv("WEIGHTS_MB", str(weights_mb))
    install_driver(tmp_path, monkeypatch, free={"a": 41000})
    job = start("a")
    assert not select.select([job.stdout], [], [], 1.5)[0]
    install_driver(tmp_path, monkeypatch, free={"a": 81000})
    assert card(job) == "a"


@pytest.fixture
def claim(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.13.0")

    def claim(capabilities, driver, **torch):
        cards = dict(zip("ab", capabilities, strict=False))
        install_driver(tmp_path, monkeypatch, capabilities=cards, driver=driver)
        monkeypatch.setitem(sys.modules, "torch", fake_torch(cards, **torch))
        return devices.claim("cuda")

    yield claim
    devices._held.clear()


def test_several_cards_are_leased_all_at_once_and_by_the_names_that_children_know(
    start, claim, tmp_path, monkeypatch
):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abc", 81000), visible="GPU-c, GPU-a,GPU-b")
    first, second = start("c"), start("a")
    assert [card(first), card(second)] == ["c", "a"]
    monkeypatch.setitem(sys.modules, "torch", fake_torch(dict.fromkeys("cab", 9.0)))
    others = []

    def meanwhile(_):
        if not others:
            others.append(start("b"))
            assert card(others[0]) == "b"  # the one free card was not kept
            for job in others[0], second:
                job.kill()
                job.wait()

    monkeypatch.setattr(devices, "time", SimpleNamespace(sleep=meanwhile))
    assert devices.claim_for_children(2, 0) == "GPU-a,GPU-b" and others
    assert not select.select([start("a", "b").stdout], [], [], 1.5)[0]
    with pytest.raises(SelfshotError, match="needs 4 GPUs, and torch can use 3"):
        devices.claim_for_children(4, 0)


def test_a_card_is_not_taken_while_its_last_job_is_still_freeing_it(claim, monkeypatch):
    readings = [2000, 42000, 62000, 81000, 81000]
    monkeypatch.setattr(devices, "_memory", lambda _: {0: (readings.pop(0), 81559)})
    monkeypatch.setattr(devices, "POLL_SECONDS", 0)
    assert claim([9.0], "580.65") == "cuda:0" and not readings


TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver"


@pytest.mark.parametrize(
    ("capability", "driver", "torch", "said"),
    [
        (
            9.0,
            "535.104.05",
            {"error": TOO_OLD},
            r"too old for torch's CUDA 13.0: .*torch==2.13.0\+cu126 --index",
        ),
        (10.0, "570.86", {"error": TOO_OLD}, "too old .*whl/cu129`"),
        (8.0, "470.57.02", {"error": TOO_OLD}, "too old .*update the driver to 580"),
        (7.0, "580.65", {}, r"no code for the Card \(compute capability 7.0\): .*whl/cu126`"),
        (12.0, "580.65", {"built": ["sm_86", "sm_90"]}, "no code .*whl/cu129`"),
        (3.7, "470.57.02", {}, "no code .*find a build"),
        (9.0, "580.65", {"cuda": None}, "built without CUDA: run `pip install"),
        (9.0, "580.65", {"error": "Error 802: system not yet initialized\nframe"}, r"start \(Error 802"),
    ],
)
def test_a_torch_that_cannot_use_the_card_gets_one_sentence(claim, capability, driver, torch, said):
    with pytest.raises(SelfshotError, match=said) as caught:
        claim([capability], driver, **torch)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("capabilities", "built", "device"),
    [([6.1, 8.9], ["sm_75", "sm_86"], "cuda:1"), ([12.0], ["sm_90a", "compute_90"], "cuda:0")],
)
def test_a_card_is_taken_if_torch_has_code_that_runs_on_it(claim, capabilities, built, device):
    assert claim(capabilities, "580.65", built=built) == device


@pytest.mark.parametrize(
    ("visible", "count"),
    [
        (None, 3),
        ("", 0),
        ("-1", 0),
        ("2, 0", 2),
        ("0,7,1", 1),
        ("GPU-b,GPU-c", 2),
        ("GPU-z", 0),
        ("MIG-1", 1),
    ],
)
def test_visible_cards_are_counted_as_cuda_counts_them(visible, count, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free=dict.fromkeys("abc", 0), visible=visible)
    assert devices.visible_count() == count


@pytest.mark.parametrize(
    ("build", "visible", "cards", "device", "dtype"),
    [
        ("2.13.0", None, {"a": 8.6, "b": 8.6}, "cuda", "bfloat16"),
        ("2.13.0", "1", {"a": 7.0, "b": 9.0}, "cuda", "float16"),
        ("2.13.0", "", {"a": 8.6}, "cpu", "bfloat16"),
        ("2.13.0+cpu", None, {"a": 8.6}, "cpu", "bfloat16"),
        ("2.13.0", None, {}, "cpu", "bfloat16"),
    ],
)
def test_device_and_dtype_follow_the_driver(build, visible, cards, device, dtype, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, capabilities=cards, visible=visible)
    monkeypatch.setattr("importlib.metadata.version", lambda _: build)
    assert (devices.best_device(), devices.best_dtype("cuda")) == (device, dtype)
