"""`benchmarks/gpu.py`, on the CPU with a small model of GPT-J's kind."""

import importlib
import re
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from engine.cards import install_driver


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    module = importlib.import_module("gpu")
    monkeypatch.setattr(module, "apart", lambda function, *arguments: function(*arguments))
    return module


@pytest.mark.slow
def test_random_weights_give_samples_that_end_and_a_row_for_each_peer(gpu, monkeypatch, capsys):
    small = {"n_embd": 64, "n_layer": 2, "n_head": 2, "rotary_dim": 8, "vocab_size": 6000}
    monkeypatch.setitem(gpu.random_models.SHAPES, "gptj", gpu.random_models.SHAPES["gptj"] | small)
    options = "--device cpu --dtype float32 --shapes gptj --problems 2 --quota 400 --distance 200"
    monkeypatch.setattr(sys, "argv", ["gpu.py", *options.split()])
    gpu.main()
    printed = capsys.readouterr().out
    for name in ("the matrix limit", "selfshot, CPU, batch 128", "transformers.generate, batch 8"):
        assert re.search(rf"^{name} +[1-9]\d* +\d+% +- ", printed, re.MULTILINE)
    assert 1 < float(re.search(r"([\d.]+) rows a pass", printed)[1]) < 4
    assert 10 < int(re.search(r"samples of (\d+) tokens", printed)[1]) < 150


def test_the_busy_share_is_read_from_the_driver_while_the_timed_part_runs(gpu, tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, free={"a": 0})
    monkeypatch.setattr(gpu, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(gpu.devices, "_query", query := Mock(wraps=gpu.devices._query))

    def work(is_timed):
        began, before = time.monotonic(), query.call_count
        while query.call_count < before + 2:  # so the first has been read
            time.sleep(0.01)
        return gpu.Timed("", 1, began, time.monotonic() if is_timed else began)

    assert [gpu.watched("GPU-a", work, is_timed)[1] for is_timed in (True, False)] == ["85%", "-"]
