"""`selfshot init`: a configuration and a problem file to start from."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.files import read_text, write_text
from selfshot.workflow.bundle import ROOT

EXAMPLES = Path(__file__).with_name("example_problems.jsonl")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="selfshot init", description="Write a commented config.yaml and an example problems.jsonl."
    )
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="where (default: here)")
    folder = parser.parse_args(arguments).folder
    config = read_text(ROOT / "config.yaml").replace(
        "\nproblems: humaneval\n", "\nproblems: problems.jsonl\n"
    )
    files = {folder / "config.yaml": config, folder / "problems.jsonl": read_text(EXAMPLES)}
    if taken := [path for path in files if path.exists()]:
        raise SelfshotError(f"{taken[0]} already exists: move it, or name another folder.")
    for path, text in files.items():
        write_text(path, text)
    print(f"Wrote {' and '.join(map(str, files))}. Next, in that folder: `selfshot check`, `selfshot run`.")
