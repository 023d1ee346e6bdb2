"""Run a doctest's steps, and compare with `doctest`'s checker. Imported problems store calls of `Session`."""

from __future__ import annotations

import ast
import builtins
import doctest
import importlib
import inspect
import io
import math
import re
import sys
import traceback
import types
from contextlib import redirect_stdout, suppress
from typing import Any

from .asserts import NAME

_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_TOKEN = re.compile(rf"{_QUOTED}|, |.", re.S)
_FLOAT = re.compile(rf"{_QUOTED}|(\d+\.\d+(?:e[-+]\d+)?|\d+e-\d+)")
_MODULE_PATH = re.compile(r"^[\w.<>]*\.(?=\w+(?::|$))")
LAST_DIGITS = 1e-12  # of a float, relative to its size


class Text:
    """Output, which a verdict shows without quotes."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text.rstrip("\n") or "None"


class Session:
    """`modules` may be the program's own under its file's name. Each comes with a name that it must have."""

    def __init__(self, modules: dict[str, str]) -> None:
        program = sys.modules["solution"]
        # In a repository, the calling script also has the names of the program's package.
        self.names = {**sys._getframe(1).f_globals, **vars(program)}
        self._own_names = ["solution", "__main__"]
        self._loop: Any = None
        for module, name in modules.items():
            try:
                getattr(importlib.import_module(module), name)
            except (ImportError, AttributeError):
                self._own_names.append(module)
                _register(module, program)

    def run(self, source: str) -> str:
        """Return what the interactive interpreter would write."""
        code = compile(source, "<example>", "single", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        with redirect_stdout(io.StringIO()) as output:
            result = eval(code, self.names)
            if code.co_flags & inspect.CO_COROUTINE:
                self._loop = self._loop or importlib.import_module("asyncio").new_event_loop()
                self._loop.run_until_complete(result)
        written = output.getvalue()
        return written.removesuffix("\n") + "\n" if written else ""

    def attempt(self, source: str) -> None:
        """An earlier example leaves its effects, and has a verdict of its own."""
        with suppress(Exception, SystemExit):
            self.run(source)

    def assert_shows(self, source: str, want: str, flags: int, value: str) -> None:
        """`value` is `want` as `repr` spells it, for a value that is returned and not printed."""
        got = self.run(source)
        returned = f"{getattr(builtins, '_', None) if got else None!r}\n"
        is_value = bool(value) and got in ("", returned)
        if not (self._agree(want, got, flags) or (is_value and self._agree(value + "\n", returned, flags))):
            _fail(want, got)

    def assert_raises(self, source: str, want: str, flags: int) -> None:
        try:
            got = self.run(source)
        except (ImportError, MemoryError) as error:  # which the judge must see, unless they are asked for
            if not self._is_raised(want, error, flags):
                raise
        except BaseException as error:
            if not self._is_raised(want, error, flags):
                _fail(want, _message(error))
        else:
            _fail(want, got)

    def _is_raised(self, want: str, error: BaseException, flags: int) -> bool:
        """An exception's module is left out, since the program's has another name here."""
        want, got = _MODULE_PATH.sub("", want), _MODULE_PATH.sub("", _message(error))
        if flags & doctest.IGNORE_EXCEPTION_DETAIL or re.fullmatch(r"\w+\n", want):
            return re.split(r"\W", want)[0] == re.split(r"\W", got)[0]
        return self._agree(want, got, flags)

    def _agree(self, want: str, got: str, flags: int) -> bool:
        check = doctest.OutputChecker().check_output
        if any(check(want, got.replace("solution.", f"{name}."), flags) for name in self._own_names):
            return True
        if len(got) > 20 * len(want) + 1000:
            return False
        want = _sets_sorted(want)
        return check(want, _floats_as_in(want, _sets_sorted(got)), flags)


def _register(name: str, module: types.ModuleType) -> None:
    sys.modules[name] = module
    package, _, own = name.rpartition(".")
    if package:
        if package not in sys.modules:
            _register(package, types.ModuleType(package))
        setattr(sys.modules[package], own, module)


def _message(error: BaseException) -> str:
    """Without the lines of source that come before a SyntaxError's."""
    lines = traceback.format_exception_only(type(error), error)
    return "".join(line for line in lines if not (isinstance(error, SyntaxError) and line.startswith(" ")))


def _fail(want: str, got: str) -> None:
    getattr(builtins, NAME).mismatch = Text(want), Text(got)
    raise AssertionError


def _sets_sorted(text: str) -> str:
    """Sort what stands between braces, unless a colon makes it a dictionary."""
    open_brackets: list[list[str]] = [[]]  # the tokens in each, where a closed bracket is one token
    for token in _TOKEN.findall(text):
        if token in ("(", "[", "{"):
            open_brackets.append([token])
        elif token in (")", "]", "}") and len(open_brackets) > 1:
            opening, *inner = open_brackets.pop()
            if opening == "{" and ":" not in inner:
                items = "".join("\0" if each == ", " else each for each in inner).split("\0")
                inner = [", ".join(sorted(items))]
            open_brackets[-1].append("".join([opening, *inner, token]))
        else:
            open_brackets[-1].append(token)
    return "".join(token for tokens in open_brackets for token in tokens)


def _floats_as_in(want: str, got: str) -> str:
    """Respell each float that differs from its counterpart by rounding error. 2.5 is still not 2.50."""
    shown = filter(None, _FLOAT.findall(want))

    def respelled(found: re.Match[str]) -> str:
        if not (found[1] and (other := next(shown, ""))) or float(other) == float(found[1]):
            return found[0]
        slack = 0 if float(other) else LAST_DIGITS
        is_close = math.isclose(float(other), float(found[1]), rel_tol=LAST_DIGITS, abs_tol=slack)
        return other if is_close else found[0]

    return _FLOAT.sub(respelled, got)
