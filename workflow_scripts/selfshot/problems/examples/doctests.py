"""Interactive sessions in a docstring, read more leniently than `doctest` reads them."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

from selfshot.problems.examples.callee import Callee, assert_example, value_example, with_imports
from selfshot.problems.examples.literals import expression, is_literal, literal_at
from selfshot.problems.examples.prose import is_marked_wrong
from selfshot.problems.statements import Statement, compiles, parse, split
from selfshot.problems.task import Example
from selfshot.problems.tests import Script

_STEP = re.compile(
    r"""^[ \t]*(?:"{3}|'{3})?[ \t]*>>>[ ]?(?P<source>.*(?:\n[ \t]*(?:\.\.\.(?:[ ].*)?|>>>[ ]{3}.*)$)*)
    (?P<output>(?:\n(?![ \t]*(?:>>>|$)).*)*)""",
    re.M | re.X,
)
_TEXT_ENDS = re.compile(r"""(?:"{3}|'{3}|`{3})[ \t]*$""", re.M)
_EXCEPTION = re.compile(r"^(?:\w+\.)*([A-Z]\w*)(?::|$)", re.M)
_DISPLAYED = """\
def _displayed(source, shown):
    import contextlib, io, re
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(source + "\\n", "<example>", "single"), globals())
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
    return shown if re.fullmatch(pattern, " ".join(output.getvalue().split())) else output.getvalue()
"""
_RAISED = """\
def _raised(source, shown):
    try:
        exec(source, globals())
    except Exception as error:
        return shown if shown in [kind.__name__ for kind in type(error).__mro__] else repr(error)
"""


def doctests(text: str, callees: Sequence[Callee]) -> Iterator[Example]:
    """Each example carries the earlier steps that it may depend on, so that it runs alone."""
    setup: list[Statement] = []
    names = {callee.name for callee in callees}
    prints = bool(re.search(r"\bprint(?!\()", text, re.I))
    optional = any(re.search(r"Optional|\| None", callee.returns) for callee in callees)
    for step in _STEP.finditer(text):
        source = _TEXT_ENDS.split(re.sub(r"\n[ \t]*(?:\.\.\.|>>>) ?", "\n", step["source"]))[0].strip()
        output = "" if _TEXT_ENDS.search(step["source"]) else _TEXT_ENDS.split(step["output"])[0]
        output = textwrap.dedent(output).strip("\n").rstrip()
        statements = split(source)
        if not statements or "+SKIP" in source or is_marked_wrong(text, step.start(), _code_end(step)):
            continue
        # The program is already in scope, under whatever name its module has.
        if isinstance(statements[0].node, ast.ImportFrom) and statements[0].binds & names:
            continue
        bound = {name for earlier in setup for name in earlier.binds}
        uses = {name for statement in statements for name in statement.uses}
        involved = "".join(s.text for s in setup if uses & bound) + source
        example = None
        if names & set(re.findall(r"\w+", involved)):
            shown = output or ("None" if optional and _calls_one(statements[0].node, names) else "")
            example = _example(source, shown, "".join(s.text for s in setup), prints=prints and bool(output))
        if example:
            yield with_imports(example, "".join(s.text for s in setup) + source)
        if (not example or uses & bound) and not output.startswith("Traceback"):
            setup += statements


def _code_end(step: re.Match[str]) -> int:
    comment = re.search(r"#[^'\"]*$", step["source"])
    return step.start("source") + comment.start() if comment else step.end("source")


def _calls_one(node: ast.AST, names: set[str]) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Call)
        and ast.unparse(node.value.func) in names
    )


def _example(source: str, output: str, setup: str, *, prints: bool) -> Example | None:
    match parse(source):
        case ast.Module([ast.Assert(test)]) if compiles(source) and not output.startswith("Traceback"):
            return assert_example(expression(ast.unparse(test)) or test, setup)
    subject = expression(source.removeprefix("assert "))
    match subject:
        case ast.Compare(left, [ast.Eq()], [right]) if output in ("", "True") and is_literal(right):
            return value_example(left, right, setup)
        case ast.Compare() if not output:
            return value_example(subject, ast.Constant(True), setup)
    if not output or re.search(r" at 0x\w", output):
        return None
    value, end = literal_at(output, 0)
    is_whole = re.fullmatch(r"[ \t]*(?:#.*)?(?:\n[A-Z][a-z]*[ :][\s\S]*)?", output[end:])  # prose may follow
    may_print = "print(" in source or (prints and not output.startswith(("'", '"')))
    if subject and value and is_whole and not may_print:
        return value_example(subject, value, setup)
    text = f"{setup}>>> {source}\n{output}"
    helper, name, shown = _DISPLAYED, "_displayed", output.replace("<BLANKLINE>", "")
    if output.startswith("Traceback"):
        if not (exception := _EXCEPTION.search(output)):
            return None
        helper, name, shown = _RAISED, "_raised", exception[1]
    return Example(text, Script(f"{helper}{setup}assert {name}({source!r}, {shown!r}) == {shown!r}"))
