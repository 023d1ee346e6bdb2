"""New inputs for a task: its examples' own varied by type, or made from its signature's annotations."""

import ast
import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from typing import Any

from selfshot.problems import Task
from selfshot.problems.statements import FUNCTIONS, parse

_PLAIN: dict[str, Any] = {"int": 5, "float": 2.5, "str": "Hello big world", "bool": True}


def varied_arguments(task: Task, name: str, count: int) -> list[str]:
    """Argument lists for the function `name`, as Python. The examples' own come first."""
    seeds = list(_shown_arguments(task, name)) or list(_annotated_arguments(task, name))
    rng = random.Random(0)
    varied = [_vary_together(seed, rng) for seed in islice(cycle(seeds), 2 * count)]
    return list(dict.fromkeys(map(_spelled, seeds + varied)))[:count]


def varied_stdin(task: Task, count: int) -> list[str]:
    """Only the last line changes, and keeps its number of words: earlier ones may give sizes."""
    rng = random.Random(0)
    varied = []
    for text in islice(cycle([example.input for example in task.examples if example.input]), count):
        head, newline, last = text.rstrip().rpartition("\n")
        words = [_vary_word(word, rng) for word in last.split()]
        varied.append(f"{head}{newline}{' '.join(words)}\n")
    return list(dict.fromkeys(varied))


def _shown_arguments(task: Task, name: str) -> Iterator[dict[int | str, Any]]:
    """By position or keyword. A call counts only if all its arguments are literals."""
    for example in task.examples:
        for call in _nodes(example.input or ""):
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == name:
                nodes: list[tuple[int | str, ast.expr]] = list(enumerate(call.args))
                nodes += [(each.arg or "", each.value) for each in call.keywords]
                with suppress(ValueError, TypeError):
                    yield {place: ast.literal_eval(node) for place, node in nodes}


def _annotated_arguments(task: Task, name: str) -> Iterator[dict[int | str, Any]]:
    margin = " " * 8  # deep enough for a method's body too
    for node in _nodes(task.stub) or _nodes(f"{task.stub.rstrip()}\n{margin}pass"):
        if isinstance(node, FUNCTIONS) and node.name == name:
            required = node.args.args[: len(node.args.args) - len(node.args.defaults)]
            with suppress(LookupError):
                yield dict(enumerate(_value_of(arg.annotation) for arg in required if arg.arg != "self"))


def _nodes(code: str) -> list[ast.AST]:
    tree = parse(code)
    return list(ast.walk(tree)) if tree else []


def _value_of(annotation: ast.expr | None) -> Any:
    """Raises LookupError for a type that it does not know."""
    if isinstance(annotation, ast.BinOp):
        return _value_of(annotation.left)
    parts: list[ast.expr] = [ast.Name("int")]
    if isinstance(annotation, ast.Subscript):
        inner, annotation = annotation.slice, annotation.value
        parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
    kind = ast.unparse(annotation).rpartition(".")[2].lower() if annotation else ""
    if kind in _PLAIN:
        return _PLAIN[kind]
    rng = random.Random(0)
    items = [_vary(_value_of(parts[0]), rng) for _ in range(5)]
    if kind == "tuple" and len(parts) > 1 and not isinstance(parts[1], ast.Constant):
        return tuple(map(_value_of, parts))
    if kind == "dict":
        return {str(key) if isinstance(key, list) else key: _value_of(parts[-1]) for key in items}
    if kind == "set" and not isinstance(items[0], list | dict | set):
        return set(items)
    return {"list": items, "sequence": items, "tuple": tuple(items), "optional": items[0]}[kind]


def _vary_together(arguments: dict[int | str, Any], rng: random.Random) -> dict[int | str, Any]:
    """A number that is the length of another argument stays so."""
    varied = {place: _vary(value, rng) if rng.random() < 0.8 else value for place, value in arguments.items()}
    lengths = {len(v): len(varied[place]) for place, v in arguments.items() if isinstance(v, list | tuple)}
    return varied | {place: lengths[v] for place, v in arguments.items() if type(v) is int and v in lengths}


def _vary(value: Any, rng: random.Random) -> Any:
    """Signs stay, and most sequences keep their length, since problems often take both for granted."""
    match value:
        case bool():
            return rng.random() < 0.5
        case int():
            return rng.randint(1, max(2 * value, 9)) if value > 0 else rng.randint(2 * value - 2, 4)
        case float():
            return round(value * rng.uniform(0.2, 2), 2)
        case str():
            parts = [value[::-1], value[1:], value[:-1], value.swapcase(), value * 2, value[:1] * 3]
            return rng.choice([*parts, "".join(rng.choices(value, k=len(value)))])
        case list() | tuple() if value:
            items = [_vary(item, rng) if rng.random() < 0.5 else item for item in value]
            if len(set(map(type, value))) > 1:  # a record
                return type(value)(items)
            mixed = rng.sample(items, len(items))
            return type(value)(rng.choice([items, items, mixed, mixed, items[::-1], [*items, items[0]]]))
        case dict():
            return {key: _vary(item, rng) for key, item in value.items()}
        case _:
            return value


def _vary_word(word: str, rng: random.Random) -> str:
    if word.isdecimal() and len(word) < 20:
        return str(rng.randint(min(1, int(word)), int(word) + 1))
    return "".join(rng.sample(word, len(word))) if word.isalpha() else word


def _spelled(arguments: dict[int | str, Any]) -> str:
    return ", ".join(
        f"{f'{key}=' if isinstance(key, str) else ''}{_literal(v)}" for key, v in arguments.items()
    )


def _literal(value: Any) -> str:
    """A set's order differs between processes, and would defeat the verdict cache."""
    return f"set({sorted(value, key=repr)})" if isinstance(value, set) else repr(value)
