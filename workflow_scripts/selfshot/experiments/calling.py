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
from selfshot.experiments.catalogue import CATALOGUE
from selfshot.workflow import config
from selfshot.workflow.bundle import locate
from selfshot.workflow.publication import folder_of
from selfshot.workflow.run import Running
from selfshot.workflow.targets import DEFAULT, target_named


def run(
    target: str = "all",
    *,
    configfile: str | os.PathLike[str] | None = None,
    cores: int | None = None,
    gpus: int | None = None,
    **settings: Any,
) -> Path:
    """Do what `selfshot run TARGET` does in the working folder, and return the folder of its results."""
    names = ["all", *(name for name, each in CATALOGUE.targets.items() if each.files and name != DEFAULT)]
    if target not in names:
        raise SelfshotError(f"There is no target {target!r}: name one of {', '.join(names)}.")
    files, values = [locate(os.fspath(configfile))] if configfile else [], config.own(CATALOGUE.properties)
    for file in files:
        values |= config.load(Path(file), CATALOGUE.properties)
    values |= (settings := msgspec.to_builtins(settings, enc_hook=_plain))
    CATALOGUE.require_read([name := target_named(target, values)], values, settings)
    limits = [*(["--cores", str(cores)] if cores else []), *([f"--resources=gpu={gpus}"] if gpus else [])]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as overlay:  # a command line would show secrets
        yaml.safe_dump(settings, overlay)
        overlay.flush()
        _follow(["run", target, *limits, "--configfile", *files, overlay.name])
    return folder_of(name, Path(Running.of(values).results).expanduser())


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
