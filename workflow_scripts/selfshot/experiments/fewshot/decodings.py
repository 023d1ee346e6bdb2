"""How each stage decodes. A Decoding holds only the settings that its method uses, since it names folders."""

from collections.abc import Iterable
from dataclasses import replace

from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.settings import FewShot
from selfshot.models.backend import NO_HPB, Capabilities
from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe

SERVED_SAMPLES = 10
COOL_TEMPERATURE = 0.2  # the last row of the paper's Table 1


def fitted(decoding: Decoding, capabilities: Capabilities) -> Decoding:
    """Drop what the method ignores, and refuse what the back end cannot do."""
    plain = Decoding(decoding.method, max_tokens=decoding.max_tokens)
    if decoding.method == "greedy":
        return plain
    if decoding.method == "sampling":
        plain = replace(plain, temperature=decoding.temperature, top_p=decoding.top_p, seed=decoding.seed)
        if decoding.samples or not capabilities.logprobs:
            return replace(plain, samples=decoding.samples or SERVED_SAMPLES)
    if not capabilities.logprobs:
        raise SelfshotError(NO_HPB)
    return replace(plain, quota=decoding.quota, distance=decoding.distance)


def strategies(
    generating: Decoding, settings: FewShot, seed: int, capabilities: Capabilities
) -> list[Decoding]:
    """Abridging keeps the problems that all of these solve."""
    if not settings.abridge:
        return []
    budget = replace(generating, quota=settings.abridge_quota, distance=settings.abridge_distance)
    first = fitted(budget, capabilities)
    both = first.method == "hpb" and settings.abridge_sampling
    return [first, replace(first, method="sampling", seed=seed)] if both else [first]


def bare_strategies(abridging: list[Decoding]) -> list[Decoding]:
    """The paper's baseline again, for use without the header, at two temperatures."""
    return [replace(sampling, temperature=t) for sampling in abridging[1:] for t in (1.0, COOL_TEMPERATURE)]


def label(name: str, decoding: Decoding) -> str:
    return f"{name} ({decoding})"


def decoded(
    name: str, template: Template, decoding: Decoding, tasks: Iterable[Task]
) -> list[tuple[Recipe, Task]]:
    """One prompt under one decoding, on each task."""
    recipe = Recipe(label(name, decoding), Decode(template, decoding))
    return [(recipe, task) for task in tasks]
