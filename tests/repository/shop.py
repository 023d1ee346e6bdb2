"""A small repository with one of each thing that importing must handle."""

from pathlib import Path

FILES = {
    "pyproject.toml": """\
[project]
name = "shop"
version = "1.4"
[tool.pytest.ini_options]
addopts = "--cov shop -n auto --strict-markers --strict-config"
python_files = "check_*.py"
filterwarnings = "error"
timeout = 5
""",
    "src/shop/__init__.py": """\
from importlib.metadata import version

from .basket import Basket
from .prices import net

VERSION = version("shop")
""",
    "src/shop/prices.py": '''\
import functools
import math
import typing

RATE = 4


def _cents(amount):
    # ORIGINAL comment
    return round(amount * 100)


@functools.cache
def net(amount):
    """Take off the tax, in cents.

    >>> net(2)
    50
    >>> net(4)  # doctest: +SKIP
    100
    >>> net(8)  # doctest: +SKIP
    0
    >>> net(unknown)
    1
    """
    return _cents(amount) // RATE + len("ORIGINAL") * 0


def _table(): return {n: math.isqrt(n) for n in range(10)}


ROOTS = _table()


@typing.overload
def note(text: str): ...


def note(text):
    print(text)


def unused():
    return 1


def shaky():
    return 1
''',
    "src/shop/basket.py": '''\
from typing import ClassVar

from . import prices


class Holder:
\tdef __init__(self):
\t\tself._items = []

\tclass Tag:
\t\tdef __init__(self):
\t\t\tself.label = ""


class Basket(Holder):
\t"""Things to buy."""

\towner: str
\tLIMIT: ClassVar[int] = 9

\t@classmethod
\tdef of(cls, *items):
\t\t"""
\t\t>>> Basket.of(4).size
\t\t1
\t\t"""
\t\tbasket = cls()
\t\tbasket._items += items
\t\treturn basket

\t@property
\tdef size(self):
\t\treturn len(self._items)

\t@size.setter
\tdef size(self, count):
\t\tdel self._items[count:]

\tasync def nets(self):
\t\tfor item in self._items:
\t\t\tyield prices.net(item)
''',
    "checks/conftest.py": """\
import pytest
from shop import Basket

@pytest.fixture(scope="session")
def full():
    return Basket.of(4, 8)
""",
    "checks/check_prices.py": """\
import os, random, subprocess, sys
import pytest
import shop
from shop import net, prices

@pytest.mark.timeout(3)
@pytest.mark.parametrize(("amount", "cents"), [(4, 100), (1, 25)])
def test_net(amount, cents):
    assert net(amount) == cents
    assert net.cache_info() and shop.VERSION == "1.4"

def test_roots():
    assert prices.ROOTS[9] == 3

def test_note():
    prices.note("x")

def test_wrong():
    assert net(4) == 0

def test_dies():
    os._exit(3)

def test_a_process():
    subprocess.run([sys.executable, "-c", ""])

def test_by_chance():
    assert prices.shaky() and random.random() > 0.5
""",
    "checks/check_basket.py": """\
import asyncio
from shop import Basket

SEEN = []

def test_first():
    SEEN.append(1)

def test_after_the_first(full):
    assert SEEN and full.size == 2

def test_nets(full):
    async def nets():
        return [each async for each in full.nets()]
    assert asyncio.run(nets()) == [100, 200]

def test_shrinks():
    basket = Basket.of(1, 2, 3)
    basket.size = 1
    assert basket.size == 1
""",
    "checks/check_extra.py": "import absent_package\n",
}
# Copies of the original, none of which may reach a program.
FILES |= dict.fromkeys(
    [
        "build/lib/shop/prices.py",
        ".git/objects/a",
        "src/shop/__pycache__/prices.pyc",
        "src/shop/prices.py.orig",
    ],
    FILES["src/shop/prices.py"],
)


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
