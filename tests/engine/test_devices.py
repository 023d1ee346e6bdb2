import os
import select
import subprocess
import sys

import pytest

from selfshot.models.local import devices

# A job whose torch reports the cards named on its command line, as CUDA does under CUDA_VISIBLE_DEVICES.
JOB = """
import sys, types
cards = sys.argv[1:]
properties = lambda index: types.SimpleNamespace(uuid=cards[index])
cuda = types.SimpleNamespace(device_count=lambda: len(cards), get_device_properties=properties)
sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
from selfshot.models.local.devices import claim
assert claim("cuda") == claim("cuda")
print(cards[int(claim("cuda").removeprefix("cuda:"))], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def start(tmp_path):
    jobs = []

    def start(*cards):
        environment = os.environ | {"TMPDIR": str(tmp_path)}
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


@pytest.mark.parametrize(
    ("build", "visible", "cards", "device", "dtype"),
    [
        ("2.13.0", None, "8.6\n8.6", "cuda", "bfloat16"),
        ("2.13.0", "1", "7.0\n9.0", "cuda", "float16"),
        ("2.13.0", "", "8.6", "cpu", "bfloat16"),
        ("2.13.0+cpu", None, "8.6", "cpu", "bfloat16"),
        ("2.13.0", None, "No devices were found", "cpu", "bfloat16"),
    ],
)
def test_device_and_dtype_follow_the_driver(build, visible, cards, device, dtype, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr("importlib.metadata.version", lambda _: build)
    assert (devices.best_device(), devices.best_dtype("cuda")) == (device, dtype)
