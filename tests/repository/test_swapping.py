import pytest

from selfshot.judge.swapping import swapped
from selfshot.problems.modules import Module
from selfshot.repository.stubs import stub_of

SOURCE = '''\
# coding: latin-1
from math import floor

def _half(x):
    return x / 2

def other():
    return _half(4), pow(2, 2), "é"

try:
    def twice(x):
        """Double
        it."""
        return floor(2 * x)
except ImportError:
    pass

AT_IMPORT = twice(2)

class Base:
    def name(self):
        return "base"

class Box(Base):
    def __init__(self):
        self.__secret = 3

    def name(self): return super().name() + str(self.__secret)
'''


def loaded(name, program, code=None):
    module = Module(code or SOURCE.encode("latin-1"))
    (function,) = (f for f in module.functions.values() if f.name == name)
    stub = stub_of(module, "m.py", function, 4000)
    source = swapped(module, "m", function, stub.opening, program or stub.opening + stub.body)
    exec(compile(source.encode(), "m.py", "exec"), names := {})
    return names


@pytest.mark.parametrize("name", ["_half", "other", "twice", "Base.name", "Box.__init__", "Box.name"])
@pytest.mark.parametrize(
    "code",
    [None, b"\xef\xbb\xbf" + SOURCE.partition("\n")[2].replace("\n", "\r\n").encode()],
    ids=["latin-1", "BOM and CRLF"],
)
def test_the_original_put_back_changes_nothing(name, code):
    names = loaded(name, None, code)
    assert (names["other"](), names["AT_IMPORT"], names["Box"]().name()) == ((2, 4, "é"), 4, "base3")


def test_a_programs_helpers_and_imports_serve_it_and_leave_the_module_alone():
    program = """\
from __future__ import annotations
from operator import mul as pow
from m import other
def _half(x, other=5):
    return other
def twice(x):
    return pow(x, _half(x, other=7)) + len(other())
"""
    names = loaded("twice", program)
    assert (names["AT_IMPORT"], names["other"]()) == (17, (2, 4, "é"))
    assert names["twice"].__doc__.split() == ["Double", "it."]


def test_a_method_brings_only_the_members_that_it_uses():
    program = """\
class Box:
    def __init__(self): self.__secret = 0
    def __len__(self): return 0
    def _shout(self): return super().name().upper()
    def name(self): return self._shout() * self.__secret
"""
    box = loaded("Box.name", program)["Box"]()
    assert (box.name(), bool(box)) == ("BASEBASEBASE", True)


def test_neighbours_go_first_when_a_statement_is_too_long():
    module = Module(SOURCE.encode("latin-1"))
    (function,) = (f for f in module.functions.values() if f.name == "other")
    assert (
        stub_of(module, "m.py", function, 4000).opening == "# m.py\n\ndef _half(x): ...\n\n\ndef other():\n"
    )
    assert stub_of(module, "m.py", function, 30).opening == "# m.py\n\n\ndef other():\n"
