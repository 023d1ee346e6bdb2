"""A finished HPB search as plain data, for drawing."""

from collections.abc import Mapping, Sequence

from selfshot.models.requests import Branch
from selfshot.search.hpb import Descent


def branches(descents: Sequence[Descent], texts: Mapping[int, bytes]) -> list[Branch]:
    root = descents[0].start.prefix
    owner = {root.key: (0, 0)}  # each prefix's branch and depth
    result: list[Branch] = []
    for index, descent in enumerate(descents):
        path, prefix = [], descent.tip.prefix
        while prefix.key not in owner:
            path.append(prefix)
            assert prefix.parent
            prefix = prefix.parent
        parent, start = owner[prefix.key]
        owner |= {step.key: (index, start + depth) for depth, step in enumerate(reversed(path), 1)}
        tokens = tuple(texts.get(step.token, b"").decode(errors="replace") for step in reversed(path))
        completion = descent.tip.sample(0).completion if descent.emitted else None
        result.append(Branch(start, parent if index else None, tokens, descent.tip.logprob, completion))
    return result
