"""Verified programs as tokens to train on, in the user's prompt."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from selfshot.files import digest
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Request
from selfshot.optimizers.tune.programs import Verified
from selfshot.optimizers.verified import completion_of
from selfshot.problems import Task
from selfshot.problems.task import with_stub
from selfshot.solvers.decode import Decode


@dataclass(frozen=True)
class Lesson:
    """One problem's programs after one prompt, as a tree, so that what they share is computed once."""

    tokens: list[int]
    parents: list[int]  # each token's predecessor, or -1
    targets: list[tuple[int, int]]  # a place in `tokens`, and the token of an answer that follows it

    @staticmethod
    def of(sequences: Iterable[tuple[list[int], int]]) -> "Lesson":
        """Each sequence comes with the length of its prompt."""
        places: dict[tuple[int, int], int] = {}
        targets = []
        for sequence, prompt in sequences:
            place = -1
            for index, token in enumerate(sequence[:-1], 1):
                place = places.setdefault((place, token), len(places))
                if index >= prompt:
                    targets.append((place, sequence[index]))
        return Lesson([token for _, token in places], [parent for parent, _ in places], targets)


def packed(lessons: Iterable[Lesson], size: int) -> list[Lesson]:
    """Lessons side by side in passes of at most `size` tokens, which need no padding."""
    packs: list[Lesson] = []
    for lesson in lessons:
        if not packs or len(packs[-1].tokens) + len(lesson.tokens) > size:
            packs.append(Lesson([], [], []))
        pack, start = packs[-1], len(packs[-1].tokens)
        pack.tokens.extend(lesson.tokens)
        pack.parents.extend(parent if parent < 0 else start + parent for parent in lesson.parents)
        pack.targets.extend((start + place, token) for place, token in lesson.targets)
    return packs


def answer(task: Task, program: str, request: Request) -> str | None:
    """What the model must write to give this program. None for one that does not continue the prompt."""
    if not isinstance(request.context, str):
        return with_stub("", program)
    text = completion_of(task, program)
    return text.rstrip() + "\n\n" if text and request.stop == "dedent" else text


def lessons(
    programs: Iterable[Verified],
    tasks: Mapping[str, Task],
    prompt: Decode,
    vocabulary: Vocabulary,
    options: Mapping[str, Any],
    epochs: int,
    seed: int,
) -> list[Lesson]:
    """In the order of training. Each epoch has each problem once."""

    def encoded(request: Request, written: str) -> tuple[list[int], int]:
        """A token that spans the prompt's end belongs to the answer, as it does when a search heals it."""
        text, is_plain = vocabulary.context(request, options), isinstance(request.context, str)
        asked, whole = (vocabulary.encode(t, add_beginning=is_plain) for t in (text, text + written))
        shared = next((i for i, token in enumerate(asked) if whole[i : i + 1] != [token]), len(asked))
        return whole[: vocabulary.card.limit], shared

    sequences = defaultdict(list)
    for each in programs:
        request = prompt.request(task := tasks[each.task_id])
        if written := answer(task, each.program, request):
            sequences[each.task_id].append(encoded(request, written))
    found = {name: lesson for name, own in sequences.items() if (lesson := Lesson.of(own)).targets}
    order = sorted((epoch, digest(seed, epoch, name), name) for epoch in range(epochs) for name in found)
    return [found[name] for *_, name in order]
