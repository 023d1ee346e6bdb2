"""Typed settings. A field is the one source of a key's default, checks, schema, flag and documentation."""

import dataclasses
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import msgspec

from selfshot.errors import SelfshotError

T = TypeVar("T")
Schema = Mapping[str, Any]  # JSON Schema, in which `expected` may say in words what a key takes
Declared = dict[str, tuple["dataclasses.Field[Any]", Schema]]

NULLS = ("null", "None")  # as people type it

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
_TYPE_WORDS = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}
_BOUND_WORDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}
_validating = ContextVar("validating", default=True)


def setting(
    default: T,
    description: str,
    *,
    key: str = "",
    operational: bool = False,
    secret: bool = False,
    **schema: Any,
) -> T:
    """Declare a field. `key` is its name in the configuration, where that differs.

    An operational setting changes how work is done and not its result, so it enters no hash and no report.
    A secret one may be written nowhere. With `writeOnly` alone, only a value that is refused is not shown.
    """
    schema = {"description": description, **schema, **({"writeOnly": True} if secret else {})}
    metadata = {"key": key, "operational": operational, "secret": secret, "schema": schema}
    # A mapping has no hash, and its default is None.
    return dataclasses.field(default=default, metadata=metadata, repr=not secret, hash=default is not None)


def same_as(owner: type["Settings"], name: str) -> Any:
    """Declare a field that is another class's setting too."""
    (original,) = (field for field in dataclasses.fields(owner) if field.name == name)
    return dataclasses.field(
        default=original.default, metadata=original.metadata, repr=original.repr, hash=original.hash
    )


@dataclasses.dataclass(frozen=True)
class Settings:
    """Checks its fields when it is made, whether by the configuration, a flag or the API."""

    def __post_init__(self) -> None:
        for key, (field, schema) in declared(type(self)).items():
            if (value := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, checked(key, value, schema))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Take this class's keys from a configuration. Other keys are not looked at."""
        return cls(**{field.name: values[key] for key, (field, _) in declared(cls).items() if key in values})

    def significant(self) -> dict[str, Any]:
        """The values that bear on results, by key, secrets aside."""
        return {
            key: getattr(self, field.name)
            for key, (field, _) in declared(type(self)).items()
            if not (field.metadata["operational"] or field.metadata["secret"])
        }


def declared(owner: type[Settings]) -> Declared:
    """A class's settings by key, each with its schema."""
    return _declared(cast(Any, owner))


@cache
def _declared(owner: Any) -> Declared:
    hints, found = get_type_hints(owner), {}
    for field in dataclasses.fields(owner):
        if "schema" in field.metadata:
            schema, own = _schema_of(hints[field.name]), field.metadata["schema"]
            if "items" in own:
                own = own | {"items": schema["items"] | own["items"]}
            default = list(field.default) if isinstance(field.default, tuple) else field.default
            found[field.metadata["key"] or field.name] = field, schema | {"default": default} | own
    return found


@contextmanager
def already_checked() -> Iterator[None]:
    """For a job, which reads the settings that its run accepted, and need not import the validator."""
    token = _validating.set(False)
    try:
        yield
    finally:
        _validating.reset(token)


def checked(key: str, given: Any, schema: Schema) -> Any:
    """Return the value in its one spelling, or refuse it by name."""
    value = _coerce(given, schema)
    if _validating.get() and (value != schema["default"] or type(value) is not type(schema["default"])):
        from jsonschema import Draft202012Validator  # slow to import

        if not Draft202012Validator(schema).is_valid(value):
            hidden = schema.get("writeOnly")
            shown = "what was given" if hidden else json.dumps(given, default=str, ensure_ascii=False)
            raise SelfshotError(f"`{key}` cannot be {shown}: set it to {expected(schema)}.")
    return tuple(value) if isinstance(value, list) else value


def expected(schema: Schema) -> str:
    """Say in words what a key takes."""
    if "expected" in schema:
        return str(schema["expected"])
    if "enum" in schema:
        return "one of " + ", ".join(value or "null" for value in schema["enum"])
    first, *others = (_TYPE_WORDS[name] for name in schema["type"])
    if "items" in schema:
        first += f" (each {expected(schema['items'])})"
    if bounds := [f"{words} {schema[bound]}" for bound, words in _BOUND_WORDS.items() if bound in schema]:
        first += ", " + " and ".join(bounds)
    return ", or ".join([first, *others])


def _schema_of(hint: Any) -> dict[str, Any]:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    schema: dict[str, Any] = {"type": []}
    for option in options:
        origin = get_origin(option)
        if origin is tuple:
            item = _schema_of(get_args(option)[0])
            schema["items"] = item | {"minLength": 1} if item == {"type": ["string"]} else item
        elif origin is dict and get_args(option)[1] is not Any:
            schema["additionalProperties"] = _schema_of(get_args(option)[1])
        elif origin is Literal and option is options[0]:
            schema["enum"] = [*get_args(option), None] if NoneType in options else list(get_args(option))
        elif origin is Literal:
            schema["pattern"] = f"^({'|'.join(get_args(option))})$"
        kinds: dict[object, str] = {tuple: "array", Literal: "string", dict: "object"}
        schema["type"].append(kinds[origin] if origin else _JSON_TYPES[option])
    return schema


def _coerce(value: Any, schema: Schema) -> Any:
    """Equal settings must also be equal JSON, or they would name different folders. Flags give text."""
    types = schema["type"]
    if "null" in types and (value is None or (types[0] != "string" and value in NULLS)):
        return None
    if "array" in types:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [_coerce(item, schema["items"]) for item in items]
    if "object" in types:
        return _mapping(value, schema)
    if "enum" in schema and isinstance(value, str):
        return value.lower()
    if hasattr(value, "item"):  # one of NumPy's numbers
        value = value.item()
    for name, kind in (("boolean", bool), ("integer", int), ("number", float)):
        if name in types:
            with suppress(msgspec.ValidationError):
                converted = msgspec.convert(value, kind, strict=False)
                return converted if abs(converted) < math.inf else str(value)  # no bound refuses NaN
    is_text = types[0] == "string" and (type(value) is int or isinstance(value, os.PathLike | date))
    return str(value) if is_text else value


def _mapping(value: Any, schema: Schema) -> Any:
    """A flag or an environment variable gives a mapping as YAML text."""
    if isinstance(value, str) and "string" not in schema["type"]:
        value = _as_yaml(value)
    if not isinstance(value, Mapping):
        return value
    if not value and "null" in schema["type"]:
        return None
    each = schema.get("additionalProperties")
    return {str(key): _coerce(item, each) if each else _untyped(item) for key, item in value.items()}


def _untyped(value: Any) -> Any:
    """Make JSON of a value that has no schema."""
    if isinstance(value, Mapping):
        return {str(key): _untyped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_untyped(item) for item in value]
    is_json = value is None or (isinstance(value, int | float) and abs(value) < math.inf)
    return value if is_json else str(value)


def _as_yaml(text: str) -> Any:
    import yaml  # slow to import

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return text
