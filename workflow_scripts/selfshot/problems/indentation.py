"""Join a function's body to a prompt that is indented in another style."""

import re
from functools import lru_cache

from selfshot.problems.lexing import OPAQUE, line_starts, reindented
from selfshot.problems.statements import DEFINITIONS, compiles, parse


def fit_indentation(prompt: str, completion: str) -> str:
    """Convert from tabs or any number of spaces. A completion that already fits is never changed."""
    wanted, depth = _body_indentation(prompt)
    lines = line_starts(completion)
    if not depth or not lines or not prompt.endswith("\n") or (given := lines[0][1]) in ("", wanted):
        return completion
    sibling = completion.startswith(("def ", "async def ", "@"), lines[0][0] + len(given))
    if (sibling or given.startswith(wanted)) and compiles(prompt + completion):
        return completion
    old, new = (margin[: len(margin) // depth] for margin in (given, wanted))
    if (old * depth, new * depth) == (given, wanted) and not any(m.replace(old, "") for _, m in lines):
        pattern = rf"{OPAQUE}|(?P<run>(?<![^\n])(?:{old})+)"
        return re.sub(pattern, lambda run: run[0].replace(old, new) if run["run"] else run[0], completion)
    # Its levels are of unequal width, so the body is moved as one.
    end = next((offset for offset, margin in lines if not margin.startswith(given)), len(completion))
    return reindented(completion[:end], given, wanted) + completion[end:]


@lru_cache(maxsize=4096)
def _body_indentation(prompt: str) -> tuple[str, int]:
    """Return the indentation and the depth at which the prompt's last statement stands."""
    body, depth = tree.body if (tree := parse(prompt)) else [], 0
    while body and isinstance(body[-1], DEFINITIONS):
        body, depth = body[-1].body, depth + 1
    margin = prompt.split("\n")[body[-1].lineno - 1][: body[-1].col_offset] if depth else ""
    return (margin, depth) if margin.isspace() else ("", 0)
