"""Run the workflow from Python. It gets a process of its own, since Snakemake takes over the one it is in."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import yaml

from selfshot.errors import ERROR, SelfshotError
from selfshot.workflow import config
from selfshot.workflow.bundle import locate
from selfshot.workflow.run import Running

TARGETS = ("all", "improve", "extended", "sweep", "greedy", "brainstorm", "study")


def run(
    target: str = "all",
    *,
    configfile: str | os.PathLike[str] | None = None,
    cores: int | None = None,
    gpus: int | None = None,
    **settings: Any,
) -> Path:
    """Do what `selfshot run TARGET` does in the working folder, and return the folder of its results."""
    if target not in TARGETS:
        raise SelfshotError(f"There is no target {target!r}: name one of {', '.join(TARGETS)}.")
    files = [locate(os.fspath(configfile))] if configfile else []
    values: dict[str, Any] = {}
    for file in (*Path().glob("config.yaml"), *map(Path, files)):
        values |= config.load(file)
    values |= (settings := msgspec.to_builtins(settings, enc_hook=_plain))
    results = Path(Running.of(values).results).expanduser()
    limits = [*(["--cores", str(cores)] if cores else []), *([f"--resources=gpu={gpus}"] if gpus else [])]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as overlay:  # `--config` would guess at types
        yaml.safe_dump(settings, overlay)
        overlay.flush()
        _follow(["run", target, *limits, "--configfile", *files, overlay.name])
    if target != "all":
        return results / target
    return results / "prompts" if values.get("prompts") else results


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise SelfshotError(f"A setting cannot be {value!r}: give text, numbers, paths, lists or mappings.")


def _follow(arguments: list[str]) -> None:
    """The output is printed here, since a notebook does not show another process's."""
    command, lines = [sys.executable, "-P", "-m", "selfshot", *arguments], []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
    if process.returncode:
        _, marked, sentence = "".join(lines).rpartition(ERROR)
        raise SelfshotError(
            sentence.strip() if marked else f"The run ended with status {process.returncode}: see its output."
        )
