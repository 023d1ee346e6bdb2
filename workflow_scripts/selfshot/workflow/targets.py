"""A target is what a user asks for by name. It knows its plan, its files and the settings that it reads."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.settings import Schema, Settings, checked, declared
from selfshot.solvers.given import STRUCTURED
from selfshot.workflow import config
from selfshot.workflow.run import COMMON, Run
from selfshot.workflow.stage import Plan

DEFAULT = "default"
# Keys that do one job for different targets.
COUNTERPARTS = (
    ("prompts", "prompt", "system_message"),
    ("quota", "mean_quota", "sweep_quotas"),
    ("distance", "sweep_distances"),
    ("max_tokens", "program_tokens"),
    ("temperature", "brainstorm_temperature"),
    ("top_p", "brainstorm_top_p"),
    ("samples", "programs_per_method"),
    ("decoding", "recipe"),
    ("ranker", "thought_ranker"),
)

Sections = Mapping[str, Sequence[type[Settings]]]  # by their heading in the manual
Reads = Iterable[type[Settings] | str]  # whole classes, and single keys
Ignored = dict[str, str]  # by key, the condition under which it is not read


def unsent(values: Mapping[str, Any]) -> Ignored:
    """The prompt's settings that the format, or the user's own prompt, leaves out."""
    is_chat = str(values.get("format")).lower() == "chat"
    ignored = {"header": "with `format=chat`"} if is_chat else {"system_message": "without `format=chat`"}
    if not (prompt := values.get("prompt")):
        return ignored if is_chat else ignored | {"chat_instruction": "without `format=chat`"}
    (first, *_) = prompt if isinstance(prompt, list | tuple) else [prompt]
    has_messages = isinstance(first, Mapping) or str(first).lower().endswith(STRUCTURED)
    return ignored | dict.fromkeys(["header", *["system_message"] * has_messages], "beside `prompt`")


@dataclass(frozen=True)
class Target:
    name: str
    purpose: str  # for `selfshot run --help`
    plan: Callable[[Run], Plan]
    check: Callable[[Any], Iterator[str]]  # takes the plan, for `selfshot check`
    files: Sequence[str]  # they never depend on the settings, so that none outlives the run that wrote it
    reads: Reads | Callable[[Mapping[str, Any]], Reads]  # besides those that every run does
    ignores: Callable[[Mapping[str, Any]], Ignored] = unsent  # is given the values of its own keys

    def keys(self, values: Mapping[str, Any]) -> set[str]:
        parts = [*COMMON, *(self.reads(values) if callable(self.reads) else self.reads)]
        return {key for part in parts for key in ([part] if isinstance(part, str) else declared(part))}

    def ignored(self, values: Mapping[str, Any]) -> Ignored:
        """Those of its keys that it would read only under other settings."""
        keys = self.keys(values)
        ignored = self.ignores({key: value for key, value in values.items() if key in keys})
        return {key: condition for key, condition in ignored.items() if key in keys}


@dataclass(frozen=True)
class Catalogue:
    targets: Mapping[str, Target]
    sections: Sections

    @cached_property
    def properties(self) -> dict[str, Schema]:
        kinds = [kind for kinds in self.sections.values() for kind in kinds]
        return {key: schema for kind in kinds for key, (_, schema) in declared(kind).items()}

    def require_read(
        self, wanted: Collection[str], values: Mapping[str, Any], typed: Collection[str]
    ) -> None:
        """Refuse a key that is unknown, or that was `typed` and that no wanted target reads."""
        config.require_known(values, self.properties)
        (read, ignored), refused = self._reading(wanted, values), dict[str, str]()
        for key, value, place in self._given(values, read) if wanted else ():
            if key in read or place not in typed or value in (None, []):
                continue
            if key not in ignored:
                refused[f"`{key}`"] = self._remedy(key, read, values)
            elif not self._is_default(key, value):
                refused[f"`{key}` {ignored[key]}"] = f"leave out `{key}`"
        if refused:
            raise SelfshotError(
                f"{_not_read_by(wanted)} {' or '.join(refused)}: {', and '.join(refused.values())}."
            )

    def unread_note(self, wanted: Collection[str], values: Mapping[str, Any]) -> str:
        """Names the keys that differ from their defaults, though no wanted target reads them."""
        (read, ignored), changed = self._reading(wanted, values), dict[str, str]()
        for key, value, _ in self._given(values, read) if wanted else ():
            if key in read or self._is_default(key, value):
                continue
            if key in ignored:
                changed[key] = f"`{key}` {ignored[key]}"
            else:
                other = _counterpart(key, read)
                changed[key] = f"`{key}` (it reads `{other}`)" if other else f"`{key}`"
        return f"{_not_read_by(wanted)} these settings: {', '.join(changed.values())}." if changed else ""

    def _reading(self, wanted: Collection[str], values: Mapping[str, Any]) -> tuple[set[str], Ignored]:
        """The keys that some wanted target reads, and those that one would read under other settings."""
        read, ignored = set[str](), Ignored()
        for target in map(self.targets.__getitem__, wanted):
            ignored |= (own := target.ignored(values))
            read |= target.keys(values) - own.keys()
        return read, ignored

    def _given(self, values: Mapping[str, Any], read: Collection[str]) -> Iterator[tuple[str, Any, str]]:
        """Each key and value, those in a study's entries too, and the key at the top that holds it."""
        for key, value in values.items():
            yield key, value, key
            for entry in config.entries(value, self.properties[key]) if key in read else ():
                yield from ((own, entry[own], key) for own in entry if own in self.properties)

    def _remedy(self, key: str, read: Collection[str], values: Mapping[str, Any]) -> str:
        if own := _counterpart(key, read):
            return f"set `{own}` in place of `{key}`"
        readers = [
            name for name, target in self.targets.items() if target.files and key in target.keys(values)
        ]
        return f"leave out `{key}`, which is for the {readers[0]} target"

    def _is_default(self, key: str, value: object) -> bool:
        schema = self.properties[key]
        with suppress(SelfshotError):
            return bool(checked(key, value, schema) == checked(key, schema["default"], schema))
        return False


def _not_read_by(wanted: Collection[str]) -> str:
    return f"The {' or '.join(sorted(wanted))} target does not read"


def _counterpart(key: str, read: Collection[str]) -> str | None:
    return next((own for kin in COUNTERPARTS if key in kin for own in kin if own in read), None)


def target_named(name: str, values: Mapping[str, Any]) -> str:
    """What the rule `all` makes depends on the settings."""
    return name if name != "all" else "prompts" if values.get("prompts") else DEFAULT
