"""Returned values as JSON that keeps Python's types, and brings no behaviour out of the sandbox."""

from __future__ import annotations

import json
import re
import reprlib
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

_TAG = "__type__"
_PLAIN = {type(None), bool, float, str}
_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "set": (set, frozenset),
    "bytes": bytes,
    "unlisted": (deque, range, Iterator),
}
_LONG = 10**300  # longer integers go in hexadecimal, which parses in linear time


class Unlisted(list):  # type: ignore[type-arg]
    """The items of an iterator, range, deque or array. Like those, it equals no list."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unlisted) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"<not a list: {show(list(self))}>"


_MAKERS: dict[str, Any] = {
    "unlisted": Unlisted,
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "bytes": bytes,
    "int": lambda digits: int(digits, 16),
    "complex": complex,
    "match": re.compile("(?s).*").match,
}


class Unplain(Exception):
    """A value that is not made of numbers, strings and containers."""


def encode(value: object) -> str:
    return json.dumps(_tagged(value), separators=(",", ":"))


def decode(text: str | bytes, **options: Any) -> Any:
    return json.loads(text, object_hook=_untagged, **options)


def _tagged(value: Any) -> Any:
    if value is None or isinstance(value, (float, str)):
        return value
    if isinstance(value, int):
        return value if -_LONG < value < _LONG else {_TAG: "int", "of": hex(value)}
    if isinstance(value, list):
        return _items(list(value))
    for name, kinds in _COLLECTIONS.items():
        if isinstance(value, kinds):
            return {_TAG: name, "of": _items(list(value))}
    if isinstance(value, dict):
        return {_TAG: "dict", "of": [_items([key, item]) for key, item in value.items()]}
    if isinstance(value, complex):
        return {_TAG: "complex", "of": repr(complex(value))}
    if isinstance(value, re.Match):
        return {_TAG: "match", "of": str(value[0])}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return _tagged(iter(value.tolist()) if value.ndim else value.tolist())
    raise Unplain(f"an object of type {type(value).__name__}")


def _items(items: list[Any]) -> list[Any]:
    kinds = set(map(type, items))
    if kinds <= _PLAIN or (kinds == {int} and min(items) > -_LONG and max(items) < _LONG):
        return items
    return [_tagged(item) for item in items]


def _untagged(fields: dict[str, Any]) -> Any:
    return _MAKERS[fields[_TAG]](fields["of"]) if _TAG in fields else fields


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdict = self.maxdeque = 30
        self.maxlevel = 4
        self.maxstring = self.maxlong = 250

    def repr_instance(self, x: object, level: int) -> str:
        try:
            return repr(x)[:1000]  # not cut in the middle, which could leave half an address
        except Exception:
            return f"<{type(x).__name__}>"

    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if abs(x) < _LONG else f"<an integer of {x.bit_length()} bits>"


show = _Brief().repr
