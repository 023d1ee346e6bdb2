import compileall
import gc
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from selfshot.models.settings import DEFAULT_MODEL
from selfshot.workflow.process import collect_seldom

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TOOLS = ROOT / ".tools"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
collect_seldom()

# Started first, and then the other files with slow tests, so that the workers end together.
LONGEST = [
    ROOT / "tests" / name
    for name in (
        "workflow/test_experiment.py",
        "brainstorm/test_target.py",
        "workflow/test_served.py",
        "engine/test_hpb.py",
        "workflow/test_faults.py",
    )
]


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each of some hundred jobs would compile the package anew."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(ROOT / "workflow_scripts", quiet=2)


def pytest_collection_modifyitems(items):
    slow = {item.path for item in items if any(map(item.get_closest_marker, ("slow", "real_model")))}
    items.sort(key=lambda item: ([*LONGEST, item.path].index(item.path), item.path not in slow))
    gc.freeze()  # the libraries' objects, which each collection would walk again


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the benchmark files in ../shared are absent")
    return SHARED


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with a random Llama, and the default model's tokenizer and chat template."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("tiny-model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=2048,
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def llama_server(shared, tmp_path_factory):
    """The base URL of llama.cpp's server on loopback, running the default model."""
    program = shutil.which("llama-server", path=f"{TOOLS / 'llama/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        pytest.skip("llama-server is not installed; .ci/run installs it")
    weights = TOOLS / "smollm2.gguf"
    with FileLock(TOOLS / "gguf.lock"):
        if not weights.exists():
            converted, widened = weights.with_suffix(".bf16"), weights.with_suffix(".f32")
            subprocess.run(
                [sys.executable, shared / "tools/smollm2_to_gguf.py", DEFAULT_MODEL, converted], check=True
            )
            # conda-forge's build runs float32 several times faster than bfloat16.
            subprocess.run([Path(program).with_name("llama-quantize"), converted, widened, "f32"], check=True)
            converted.unlink()
            widened.rename(weights)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [
        program,
        "-m",
        weights,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
        "-np",
        "8",
        "-c",
        "16384",
    ]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
