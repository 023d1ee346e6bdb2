"""The flags by which `solve` and `serve` choose their search, model and judge."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from selfshot.cli.flags import CALLING, add_flags, add_threads
from selfshot.judge import JudgeSettings
from selfshot.models.requests import Decoding
from selfshot.models.settings import ModelSettings
from selfshot.repository.method import Method, model_for


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    """All but `--recipe`, which may exclude a command's other flags, and `--no-sandbox`."""
    add = parser.add_argument
    add(
        "--quota",
        metavar="Q",
        help="forward passes after which a function's search stops (default: the recipe's, else 1000)",
    )
    add(
        "--format",
        choices=["completion", "chat"],
        help="how the model is asked (default: chat for a server without --server, else completion)",
    )
    add("--seed", type=int, help="for sampling (default: the run's)")
    add_flags(parser, Decoding, "max_tokens")
    add_flags(parser, ModelSettings, "model", "revision", "trust_remote_code", "device", "dtype")
    add_threads(parser, "a local model and for the judge")
    add_flags(parser, ModelSettings, "store", "chat_template_kwargs", "base_url", "api_key_env")
    add_flags(parser, ModelSettings, "server", *CALLING)
    add_flags(parser, JudgeSettings, "python", "import_paths", "time_limit", "memory_limit_mb")


def method_and_model(given: Mapping[str, Any]) -> tuple[Method, ModelSettings]:
    method = Method.read(given["recipe"]) if given["recipe"] else Method()
    changes = {key: given[key] for key in ("quota", "max_tokens", "seed") if given.get(key) is not None}
    return replace(method, format=given["format"], changes=changes), model_for(given, method.origin)
