"""The configuration as a user wrote it: one flat mapping, from which each settings class takes its keys."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from selfshot.errors import SelfshotError
from selfshot.files import read_text

PAPER_NAMES = {"q": "quota", "l": "distance", "k": "candidates", "n": "input_size", "t": "temperature"}


def load(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(text := read_text(path)) or {}
    except yaml.YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SelfshotError(f"{path}{line} is not valid YAML: write one `key: value` a line.") from error
    if not isinstance(values, dict):
        raise SelfshotError(f"{path} holds no settings: write one `key: value` a line.")
    _require_single(yaml.compose(text, yaml.SafeLoader), path)
    return values


def _require_single(node: yaml.Node | None, path: Path, depth: int = 4) -> None:
    """YAML readers silently take the last of a key's values."""
    for entry in node.value if isinstance(node, yaml.SequenceNode) and depth else ():
        _require_single(entry, path, depth - 1)
    lines: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) and depth else ():
        if key.value in lines:
            raise SelfshotError(
                f"{path} sets `{key.value}` twice, on lines {lines[key.value]} and "
                f"{key.start_mark.line + 1}: remove one."
            )
        lines[key.value] = key.start_mark.line + 1
        _require_single(value, path, depth - 1)


def require_known(keys: Iterable[object], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise SelfshotError(f"Unknown configuration key `{key}`: {_advice(str(key), known)}")


def _advice(key: str, known: Collection[str]) -> str:
    if key.lower() in PAPER_NAMES:
        return f"the paper's {key.upper()} is called `{PAPER_NAMES[key.lower()]}`."
    if close := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5):
        return f"did you mean `{close[0]}`?"
    return "remove it, or look up its name in docs/configuration.md."
