"""Give back the integer keys that storing arguments as JSON turned into strings."""

import re
from collections.abc import Iterator
from typing import Any

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_Depth = tuple[int, int]  # which argument, and how far inside it


def with_integer_keys(calls: list[list[Any]]) -> list[list[Any]]:
    """Keys are integers where every test has only integers at that depth of that argument."""
    keys = [pair for call in calls for i, argument in enumerate(call) for pair in _keys(argument, (i, 0))]
    depths = {depth for depth, _ in keys} - {depth for depth, key in keys if not _INTEGER.fullmatch(key)}
    if not depths:
        return calls
    return [[_restored(argument, (i, 0), depths) for i, argument in enumerate(call)] for call in calls]


def _keys(value: object, depth: _Depth) -> Iterator[tuple[_Depth, str]]:
    if isinstance(value, dict):
        yield from ((depth, key) for key in value)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        if isinstance(item, list | dict):
            yield from _keys(item, (depth[0], depth[1] + 1))


def _restored(value: object, depth: _Depth, depths: set[_Depth]) -> object:
    inside = depth[0], depth[1] + 1
    if isinstance(value, list):
        return [_restored(item, inside, depths) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: _restored(item, inside, depths) for key, item in value.items()}
    if depth not in depths:
        return items
    return {"__type__": "dict", "of": [[int(key), item] for key, item in items.items()]}  # as the judge reads
