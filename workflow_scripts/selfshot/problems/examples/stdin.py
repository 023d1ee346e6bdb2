"""Sample input and output under headings, as APPS's sites write them."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from selfshot.problems.task import Example
from selfshot.problems.tests import Case, Stdin

_HEADING = re.compile(
    r"""^[-=\#* \t]*(?P<sample>(?:sample|example)s?(?:[ ](?:te[sx]t|case)s?)*[-=:\#* \d]*)?
    (?:(?P<part>input|output)(?:[ ]?\#?\d+)?(?:[-=* \t]*:(?:-{2,}|[=*]*)[ \t]*|[-=* \t]*$)|(?(sample)$|(?!)))
    |^(?:-{5}|={5}|\#+[ ])[ ]*[a-z]{3}.*|^\**(?:explanation|notes?|constraints|hint)\b.*""",
    re.I | re.M | re.X,
)
_PROSE = re.compile(r"[A-Za-z]{2,},? \S+ [a-z]{2,}|\[Image\]|\$|^\W*[A-Za-z]+ .*[.:]$")


def sample_run(case: Case, checker: str | None = None) -> Example:
    return Example(f"Input:\n{case.input}\nOutput:\n{case.output}", Stdin((case,), checker), case.input)


def sample_runs(statement: str) -> Iterator[Example]:
    text = re.sub(r"(?m)^[ \t]*```.*$", "", statement.replace("\xa0", " "))
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    parts, in_samples = [], False
    for heading, end in zip(headings, ends, strict=False):
        # The same two words also head the descriptions of the formats, before the samples or after them.
        is_section = heading[0].startswith(("-----", "=====")) and not heading["sample"]
        in_samples = bool(heading["sample"]) or in_samples
        body = text[heading.end() : end].strip("\n").rstrip()
        described = is_section and _PROSE.search(body.partition("\n")[0])
        parts.append(((heading["part"] or "").lower() if in_samples and not described else "", body))
    for (first, given), (second, rest) in pairwise(parts):
        if (first, second) == ("input", "output") and given and rest:
            opening, *paragraphs = re.split(r"\n\s*\n", rest)
            output = [opening, *takewhile(lambda paragraph: not _PROSE.search(paragraph), paragraphs)]
            if not re.search(r".\n.", given):  # some sites' samples came out double-spaced
                given = re.sub(r"\n+", "\n", given)
            yield sample_run(Case(given + "\n", "\n\n".join(output) + "\n"))
