"""Snakemake's `--config` and `--configfile`, read as it reads them but with a sentence for each mistake."""

import argparse
from pathlib import Path
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.workflow import config
from selfshot.workflow.bundle import locate


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    parser.add_argument("--configfile", nargs="+", action="extend", default=[], metavar="FILE")


def read_overrides(options: argparse.Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in options.configfile:
        values |= config.load(Path(locate(file)))
    if not options.config:
        return values
    from snakemake.cli import parse_config  # slow to import

    try:
        return values | dict(parse_config(options.config))
    except ValueError as error:
        raise SelfshotError(
            f"Cannot read `--config {' '.join(options.config)}`: write KEY=VALUE with whole key names, "
            "such as quota=500, and put any target first."
        ) from error
