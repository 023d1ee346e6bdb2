"""Flags made from settings, so that a flag and its configuration key agree in name, default and checks."""

import argparse
import json
from pathlib import Path
from typing import Any

from selfshot.host import usable_cores
from selfshot.settings import NULLS, Settings, declared, expected

# The model's settings that say how a server is called and paid.
CALLING = (
    *("tokenizer", "concurrency", "request_options", "request_headers", "request_timeout", "token_budget"),
    *("price_input", "price_output", "price_cache_read", "price_cache_write", "cost_budget"),
)


def add_flags(parser: argparse.ArgumentParser, kind: type[Settings], *keys: str) -> None:
    """`kind.of(vars(options))` then gives the settings. Without `keys`, every setting gets a flag."""
    for key in keys or declared(kind):
        schema, flag = declared(kind)[key][1], key.replace("_", "-")
        text = schema["description"].replace("%", "%%")
        common: dict[str, Any] = {"dest": key, "default": argparse.SUPPRESS}
        if "boolean" in schema["type"] and schema["default"]:
            parser.add_argument(
                f"--no-{flag}", action="store_false", help=f"Sets `{key}` false. {text}", **common
            )
        elif "boolean" in schema["type"]:
            parser.add_argument(f"--{flag}", action="store_true", help=text, **common)
        elif "array" in schema["type"]:
            parser.add_argument(
                f"--{flag.removesuffix('s')}", action="append", help=f"{text} Repeatable.", **common
            )
        else:
            default = json.dumps(schema["default"]).replace("%", "%%")
            parser.add_argument(
                f"--{flag}",
                type=lambda value: None if value in NULLS else value,
                help=f"{text} Takes {expected(schema)}; default {default}.",
                **common,
            )


def add_include(parser: argparse.ArgumentParser) -> None:
    text = "files that git ignores and tests need"
    parser.add_argument("--include", type=Path, nargs="+", default=[], metavar="PATH", help=text)


def add_threads(parser: argparse.ArgumentParser, use: str) -> None:
    """A command that is one process takes every core, where a run's job takes one."""
    text = f"Cores for {use}. The default is all that this process may use."
    parser.add_argument("--threads", default=usable_cores(), metavar="N", help=text)
