"""From a chat model's reply to a whole program. Replies are parsed here, never run."""

import ast
import re
import textwrap
from collections.abc import Iterator

from selfshot.problems import Task
from selfshot.problems.statements import (
    DEFINITIONS,
    FUNCTIONS,
    Statement,
    defines,
    implements,
    merged,
    needed,
    parse,
    split,
    without_examples,
)

_TAG = r"(?:think|thinking|thought|reasoning)"
# A chat template may open the tag itself, and a reply that is cut off never closes it.
_REASONING = re.compile(rf"\A.*^[^\n\"'`]*</{_TAG}>|\A\s*<{_TAG}>(?:.*?</{_TAG}>|.*)", re.S | re.M | re.I)
_FENCE = re.compile(r"([ \t]*+)(?:[^`]*[:.][ \t]*|[^`]*(?=```[Pp]y))?(`{3,}|~{3,})[ \t]*([\w+#-]*)[^`]*")
_PYTHON = {"", "py", "py3", "python", "python3"}
_CODE_START = re.compile(
    r"^(?![^#\"'\n]*[A-Za-z)]\.[ \t]*$)"  # a line that ends in a full stop is prose
    r"[ \t]*(?:(?:async def|def|class|import) \w|from \S+ import |@\w|\"{3}|return\b"
    r"|(?:if|for|while|with|try)\b.*:$|[\w.\[\]()*]++(?: *+, *+[\w\])*]*+)*+ *[-+*/]?=[^=]|[\w.]+\()",
    re.M,
)
_READS_INPUT = re.compile(r"\binput\(|stdin|open\(0")
_FAKES_INPUT = re.compile(r"\bstdin\b.*\bStringIO\([^)]")


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", re.sub(r"\r\n?", "\n", reply), count=1)


def extract_program(reply: str, task: Task) -> str:
    """Return the whole program. A reply with no usable code gives a program that fails."""
    text = without_reasoning(reply)
    blocks = [block for block in _fenced(text) if block.strip()] or [_unfenced(text)]
    stub, indent = _closed_stub(task.stub)
    scaffold = split(stub)
    if task.kind == "stdin" or task.entry_point is None:
        if task.kind != "stdin" and (module := _whole_module(blocks, scaffold)):
            return module
        return _script(blocks)

    entry = task.entry_point.rpartition(".")[2]
    parsed = [split(_flush_left(block)) for block in blocks]
    # A later version corrects an earlier one.
    solution = next((each for each in reversed(parsed) if any(implements(s.node, entry) for s in each)), None)
    if solution is None:
        program = _from_body(blocks, stub, indent, entry)
        if isinstance(parse(program), int):
            return program
        whole = split(program)
        return "".join(
            s.text for s in whole[: len(scaffold)] + without_examples(whole[len(scaffold) :], entry)
        )

    solution = without_examples(solution, entry)
    bound = {name for s in solution for name in s.binds}
    given = [s for s in scaffold if not defines(s.node, entry) and not (s.binds and s.binds <= bound)]
    others = [s for each in parsed for s in without_examples(each, entry)]
    helpers = needed(others, solution, bound.union(*(s.binds for s in given)))
    ordered = merged(given, helpers + solution)
    classes = [s.node.name for s in scaffold if isinstance(s.node, ast.ClassDef) and defines(s.node, entry)]
    return "".join(_in_class(s, entry, classes) for s in ordered).lstrip("\n")


def _script(blocks: list[str]) -> str:
    """Take the last block that reads input, and what it needs from those that read none."""
    code = [_flush_left(block) for block in blocks]
    reading = [block for block in code if _READS_INPUT.search(block)]
    sound = [
        block for block in reading if not _FAKES_INPUT.search(block) and not isinstance(parse(block), int)
    ]
    program = (sound or reading or [max(code, key=len)])[-1]
    statements = split(program)
    others = [s for block in code if block not in reading for s in split(block)]
    helpers = needed(others, statements, {name for s in statements for name in s.binds})
    return "".join(s.text for s in helpers) + program


def _whole_module(blocks: list[str], scaffold: list[Statement]) -> str:
    """For a stub with a class or several functions to write: each name takes its last definition."""
    names = [s.node.name for s in scaffold if isinstance(s.node, DEFINITIONS)]
    parsed = [split(_flush_left(block)) for block in blocks]
    for name in names:
        parsed = [without_examples(each, name) for each in parsed]
    chosen = {
        name: index
        for index, each in enumerate(parsed)
        for name in names
        if any(implements(s.node, name) for s in each)
    }
    if not chosen:
        return ""
    solution = [s for index in sorted(set(chosen.values())) for s in parsed[index]]
    bound = {name for s in solution for name in s.binds}
    given = [s for s in scaffold if not (s.binds and s.binds <= bound)]
    helpers = needed([s for each in parsed for s in each], solution, bound.union(*(s.binds for s in given)))
    return "".join(s.text for s in merged(given, helpers + solution)).lstrip("\n")


def _fenced(text: str) -> Iterator[str]:
    """Yield each Python block. The last may be unclosed."""
    lines = iter(text.split("\n"))
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            margin, fence, language = opening.groups()
            block = ""
            for inner in lines:
                if inner.strip().startswith(fence) and not inner.startswith(margin + "    "):
                    break
                code = inner.removeprefix(margin)
                # A fence may close on the last line of code, but not within a string.
                closes = code.rstrip().endswith(fence) and code.count(fence) == 1 and "#" not in code
                if closes and not isinstance(parse(_flush_left(block + code.replace(fence, ""))), int):
                    block += code.replace(fence, "") + "\n"
                    break
                block += code + "\n"
            if language.lower() in _PYTHON:
                yield block


def _unfenced(text: str) -> str:
    """Drop the prose before and after the code."""
    start = _CODE_START.search(text)
    code = text[start.start() if start else 0 :].rstrip() + "\n"
    if code[0] in " \t":
        return re.split(r"^(?=\S)", code, maxsplit=1, flags=re.M)[0]
    return "".join(s.text for s in split(code)) or code


def _flush_left(code: str) -> str:
    """`dedent` also empties blank lines within strings, so code that needs none is spared."""
    return textwrap.dedent(code) if code.lstrip("\n").startswith((" ", "\t")) else code


def _in_class(statement: Statement, entry: str, classes: list[str]) -> str:
    """Put a method that came without its class back into it."""
    node = statement.node
    if classes and isinstance(node, FUNCTIONS) and node.name == entry and "self" in ast.unparse(node.args):
        return f"class {classes[0]}:\n{textwrap.indent(statement.text, '    ')}"
    return statement.text


def _closed_stub(stub: str) -> tuple[str, str]:
    """Return the stub in a form that parses, and the indentation of its last function's body."""
    stub = stub.rstrip() + "\n"
    if isinstance(tree := parse(stub), int):  # it ends with a bare signature
        margin = ["", *re.findall(r"^([ \t]*)(?:async )?def ", stub, re.M)][-1]
        indent = margin + (margin or "    ")
        return f"{stub}{indent}pass\n", indent
    bodies = [node.body[0] for node in ast.walk(tree) if isinstance(node, FUNCTIONS)]
    if not bodies:
        return stub, ""
    first = max(bodies, key=lambda node: node.lineno)
    return stub, stub.split("\n")[first.lineno - 1][: first.col_offset]


def _from_body(blocks: list[str], stub: str, indent: str, entry: str) -> str:
    """No block defines the function, so look for its body."""
    for block in reversed(blocks):
        if re.search(r"\b(?:return|yield)\b", block) and not re.search(rf"def +{re.escape(entry)}\b", block):
            # Servers strip a reply, which takes the indentation off its first line alone.
            for body in (textwrap.indent(_flush_left(block), indent), indent + block):
                if not isinstance(parse(stub + body), int):
                    return stub + body
    return f"{stub}\n\n{max(blocks, key=len)}".lstrip("\n")
