import ast
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfshot.judge import Judge, JudgeSettings
from selfshot.problems import Problem, ProblemSettings, Script, load_problems
from selfshot.problems.extraction import extract_program

STUB = 'import math\n\n\ndef helper(x):\n    return x\n\n\ndef double(x):\n    """Twice x."""\n'
FUNCTION = Problem("f", "function", STUB, "dedent", STUB, Script(""), stub=STUB, entry_point="double")
METHOD = replace(FUNCTION, stub="class Solution:\n    def double(self, x: int) -> int:\n        ")
STDIN = Problem("s", "stdin", "", "fence", "Double a number.", Script(""))
GOOD = "def double(x):\n    return 2 * x\n"


def fence(code, language="python"):
    return f"```{language}\n{code}```\n"


def run(program, **names):
    """Only this file's own replies are run."""
    exec(program, names)
    return names


REPLIES = {
    "one fence": f"Sure!\n{fence(GOOD)}It doubles.",
    "no language": fence(GOOD, ""),
    "other letter case": fence(GOOD, "Python3"),
    "tildes": f"~~~python\n{GOOD}~~~",
    "fence after prose on its line": f"Here it is: {fence(GOOD)}",
    "indented in a list": "1. Write:\n   ```python\n   def double(x):\n       return 2 * x\n   ```\n",
    "crlf": fence(GOOD).replace("\n", "\r\n"),
    "fence on the last line of code": f"```python\n{GOOD.rstrip()}```\nIt doubles.",
    "unclosed fence": f"```python\n{GOOD}",
    "cut off in the example": f"```python\n{GOOD}\nprint(double(",
    "no fence": GOOD,
    "no fence, with prose": f"Here's the code:\n\n{GOOD}\nThis function doubles x.\nEnjoy",
    "shell block first": fence("pip install x\n", "bash") + fence(GOOD),
    "usage block last": fence(GOOD) + fence("from solution import double\nassert double(1) == 3\n"),
    "usage in the block": fence(GOOD + "y = double(2)\nassert y == 5\nprint(1 / 0)\n"),
    "doctest in the block": fence(GOOD + ">>> double(1)\n2\n"),
    "main guard": fence(GOOD + "if __name__ == '__main__':\n    1 / 0\n"),
    "example behind a function": fence(GOOD + "def test():\n    assert double(1) == 3\ntest()\n"),
    "corrected version": fence("def double(x):\n    return x\n") + "Oops.\n" + fence(GOOD),
    "stub quoted afterwards": fence(GOOD) + fence('def double(x):\n    """Twice x."""\n'),
    "helper in another block": fence("import operator\nK = 2\n")
    + fence("def times(x):\n    return operator.mul(K, x)\n")
    + fence("def double(x):\n    return times(x)\n"),
    "constant after the function": fence("def double(x):\n    return K[0] * x\nK = []\nK.append(2)\n"),
    "the stub's imports and helpers": fence("def double(x):\n    return helper(math.floor(2 * x))\n"),
    "future import": fence("from __future__ import annotations\n" + GOOD),
    "decorated": fence("from functools import cache\n@cache\n" + GOOD),
    "lambda": fence("double = lambda x: 2 * x\n"),
    "fence in a docstring": fence('def double(x):\n    """\n    ```\n    """\n    return 2 * x\n'),
    "reasoning": f"<think>\n{fence('def double(x): return 0' + chr(10))}</think>\n{GOOD}",
    "reasoning opened by the template": f"x = 1?\n{fence('double = lambda x: 0' + chr(10))}</think>{GOOD}",
    "body, indented": "    y = 2 * x\n    return y\n",
    "body, flush left": fence("y = 2 * x\nreturn y\n"),
    "body, stripped by the server": "y = 2 * x\n    return y",
    "body, then an example": fence("    return 2 * x\n\nassert double(1) == 3\n"),
    "prose that starts like code": f"double(x) returns twice x.\n\n{GOOD}",
    "fence after prose with no colon": f"Here is the code {fence(GOOD)}Done.",
    "a table that a printing helper builds": fence(
        "def double(x):\n    return K * x\ndef build(input):\n    return input\nK = build(2)\n"
    ),
    "an import that may print": fence(
        "try:\n    import operator\nexcept ImportError:\n    print('no')\n"
        "def double(x):\n    return operator.mul(2, x)\n"
    ),
    "example with a local's name": fence("def double(x):\n    y = 2 * x\n    return y\ny = double()\n"),
    "a built-in's name in another block": fence("sum = 0\n")
    + fence("def double(x):\n    return sum([x, x])\n"),
    "body, with prose": "Like so:\n    return 2 * x\nThat is all.",
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_every_shape_of_reply_gives_the_working_function(reply):
    names = run(extract_program(reply, FUNCTION), __name__="__main__")
    assert names["double"](4) == 8
    assert "helper" in names  # tests may call it


@pytest.mark.parametrize(
    "code",
    [
        "class Solution:\n    def double(self, x):\n        return 2 * x\ns = Solution()\ns.double()\n",
        "def double(self, x):\n    return 2 * x\n",
        "    def double(self, x):\n        return 2 * x\n",
        "return 2 * x\n",
    ],
)
def test_a_method_ends_up_in_its_class(code):
    assert run(extract_program(fence(code), METHOD))["Solution"]().double(4) == 8


@pytest.mark.parametrize(
    "reply", ["", "I cannot.", f"<think>{fence(GOOD)}", fence("def twice(x):\n    return 2 * x\n")]
)
def test_a_reply_without_a_solution_is_not_given_one(reply):
    try:
        answer = run(extract_program(reply, FUNCTION))["double"](4)
    except SyntaxError:
        answer = None
    assert answer is None


def test_a_broken_function_is_not_mended():
    program = extract_program(fence("def double(x):\n    return 2 * x\n    if (\n"), FUNCTION)
    with pytest.raises(SyntaxError):
        ast.parse(program)


def test_a_stdin_program_keeps_its_top_level_code_and_beats_a_longer_example():
    program = "def main():\n    print(2 * int(input()))\nif __name__ == '__main__':\n    main()\n"
    assert extract_program(fence(program) + fence("1 2 3\n" * 40, ""), STDIN) == program
    assert extract_program(f"Read it first.\n{program}\nThat's it.", STDIN) == program
    unpacking = "[n , m] = input().split()\nprint(n)\n"
    assert extract_program(f"Let n = 5.\n{unpacking}", STDIN) == unpacking


@pytest.mark.parametrize("usage", ["python sol.py < stdin.txt\n", "sys.stdin = io.StringIO('3')\nmain()\n"])
def test_a_stdin_program_gets_its_helper_and_not_its_usage(usage):
    helper, program = "def twice(n):\n    return 2 * n\n", "print(twice(int(input())))\n"
    assert extract_program(fence(helper) + fence(program) + fence(usage, ""), STDIN) == helper + program


@pytest.mark.parametrize("repeated", [set(), {0}, {0, 1}, {1, 2}, {0, 1, 2}])
@pytest.mark.parametrize("entry_point", ["price", None])
def test_a_reply_may_repeat_any_part_of_the_stub(repeated, entry_point):
    parts = ["from enum import Enum\n", "class Tier(Enum):\n    PRO = 1\n", "PRICES = {Tier.PRO: 10}\n"]
    problem = replace(FUNCTION, stub="".join(parts) + "def price(tier): ...\n", entry_point=entry_point)
    reply = "".join(parts[i] for i in sorted(repeated)) + "def price(tier):\n    return PRICES[tier]\n"
    names = run(extract_program(fence(reply), problem))
    assert names["price"](names["Tier"].PRO) == 10


def test_every_humaneval_reference_survives_as_a_whole_reply_and_as_a_body():
    for problem in load_problems(ProblemSettings()):
        whole = problem.program(problem.reference)
        for code in (whole, problem.reference):
            assert ast.dump(ast.parse(extract_program(fence(code), problem))) == ast.dump(ast.parse(whole))


PIECES = [
    "```",
    "python",
    "\n",
    "    ",
    "def double(x):",
    "return ",
    "(",
    '"""',
    "\0",
    "\x0c",
    "<think>",
    ";",
    "é",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_no_reply_raises(reply):
    assert all(isinstance(extract_program(reply, problem), str) for problem in (FUNCTION, METHOD, STDIN))


@pytest.mark.parametrize("path", ["mbpp/mbpp.jsonl", "apps", "codecontests/problems.jsonl.gz"])
def test_real_references_get_the_same_verdict_after_a_trip_through_a_reply(shared, path):
    problems = [p for p in load_problems(ProblemSettings(str(shared / "data" / path))) if p.reference]
    problems = problems[:: len(problems) // 3 + 1]
    with Judge(JudgeSettings()) as judge:
        plain = [v.passed for v in judge.verdicts((p, p.program(p.reference)) for p in problems)]
        replies = ((p, extract_program(f"Here:\n{fence(p.reference + chr(10))}Done.", p)) for p in problems)
        assert [v.passed for v in judge.verdicts(replies)] == plain
    assert any(plain)


@pytest.mark.parametrize("together", [True, False])
def test_a_stub_with_a_class_and_a_function_keeps_its_imports_and_loses_the_example(together):
    stub = "import math\n\nclass Disc:\n    def area(self, r): ...\n\ndef unit(): ...\n"
    parts = [
        "class Disc:\n    def area(self, r): return math.pi * r * r\n",
        "def unit(): return Disc().area(1)\n",
    ]
    example = "disc = Disc()\n" + "print(disc.area(2))\n" * 9 + "assert unit() == 0\n"
    reply = fence("".join(parts) + example) if together else "".join(map(fence, [*parts, example]))
    program = extract_program(reply, replace(FUNCTION, stub=stub, entry_point=None))
    assert run(program)["unit"]() == pytest.approx(3.14159)
