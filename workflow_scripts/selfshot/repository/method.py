"""Which solver and model one problem gets: a recipe's or the default search, with what the user changed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from selfshot.errors import SelfshotError
from selfshot.models.backend import Backend, Capabilities
from selfshot.models.requests import Decoding
from selfshot.models.settings import ModelSettings
from selfshot.problems import Suite, Task
from selfshot.solvers.built_in import TEMPERATURES, TOKENS_PER_SAMPLE, VOTERS, default_recipe
from selfshot.solvers.confidence import Confidence
from selfshot.solvers.deployed import Deployed
from selfshot.solvers.inputs import varied_arguments
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe_file import Origin, read_recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Program, Solver, Steps, check
from selfshot.solvers.thoughts.card import Card

log = logging.getLogger(__name__)

REPAIRS = 2  # that the default search makes by the message of a project's failing test


@dataclass(frozen=True)
class Method:
    solver: Solver | None = None  # a recipe's; None is the default search
    format: Literal["completion", "chat"] | None = None  # None is chat where a server may offer no other
    changes: Mapping[str, Any] = field(default_factory=dict)  # to fields of the solver's Decoding
    confidence: Confidence | None = None  # a recipe's, which holds for the model of its `origin`
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if self.solver and self.format:
            raise SelfshotError("A recipe holds its own prompt: leave out `format`, or the recipe.")
        Style(self.format or "chat")
        object.__setattr__(
            self, "changes", {k: getattr(Decoding(**{k: v}), k) for k, v in self.changes.items()}
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        recipe, origin = read_recipe(path)
        return cls(recipe.solver, confidence=recipe.confidence, origin=origin)

    def confidence_for(self, task: Task, model: Backend) -> Confidence | None:
        """It was measured on examples, and says nothing of what a file of tests proves."""
        has_examples = any(example.input is not None for example in task.examples)
        holds = self.confidence and has_examples and self.origin and self.origin.is_of(model)
        return self.confidence if holds else None

    def solver_for(self, task: Task, capabilities: Capabilities) -> tuple[Solver, int | None]:
        """The solver, and its quota if it counts passes."""
        solver = _adjusted(self.solver or self._default(task, capabilities), self.changes)
        decoding = decoding_of(solver)
        if "quota" in self.changes and not decoding:
            log.warning("This recipe has no quota, so `quota` changes nothing.")
        if not self.solver and any(isinstance(example.tests, Suite) for example in task.examples):
            assert isinstance(solver, Searcher)
            solver = _with_repairs(solver, first=not capabilities.logprobs)
        return solver, decoding.quota if decoding and not decoding.samples else None

    def _default(self, task: Task, capabilities: Capabilities) -> Solver:
        style = Style(self.format or ("completion" if capabilities.logprobs else "chat"))
        solver = default_recipe(style.template(), capabilities).solver
        assert isinstance(solver, Searcher)
        can_vote = not task.examples and varied_arguments(task, task.entry_point or "", 1)
        return replace(solver, passers=VOTERS) if can_vote else solver


@dataclass(frozen=True)
class _InTurn:
    solvers: tuple[Solver, ...]

    def solve(self, task: Task) -> Steps[list[Program]]:
        found: list[Program] = []
        for solver in self.solvers:
            programs = yield from solver.solve(task)
            if any(all(v.passed for v in each) for each in (yield from check(programs[:1], task.examples))):
                return programs + found
            found += programs
        return found


def _with_repairs(search: Searcher, *, first: bool) -> Solver:
    """Each takes a sample's share of the quota. A search that can branch goes before them."""
    decoding = search.decoding
    if not (rounds := min(REPAIRS, decoding.quota // TOKENS_PER_SAMPLE // 2)):
        return search
    rest = replace(decoding, quota=decoding.quota - rounds * TOKENS_PER_SAMPLE)
    search = replace(search, decoding=replace(rest, samples=rest.samples and rest.samples - rounds))
    one = replace(decoding, method="sampling", samples=1, temperature=TEMPERATURES[0])
    repair = Repair(search.template, replace(one, distance=one.max_tokens), rounds, time_limit=None)
    return _InTurn((repair, search) if first else (search, repair))


def model_for(given: Mapping[str, Any], found_with: Card | Deployed | Origin | None) -> ModelSettings:
    """The model that a prompt, ranker or recipe was found with, unless `given` names another."""
    if "model" in given or found_with is None:
        return ModelSettings.of(given)
    if found_with.served and "base_url" not in given:
        raise SelfshotError(
            f"{found_with.model} was a served model: give its --base-url, or a local --model."
        )
    return ModelSettings.of({"model": found_with.model, "revision": found_with.revision, **given})


def _adjusted(solver: Any, changes: Mapping[str, Any]) -> Any:
    """Make the changes, and give a user's tests all of their time limit."""
    if not is_dataclass(solver) or isinstance(solver, type):
        return solver
    new: dict[str, Any] = {"time_limit": None} if isinstance(solver, Searcher | Repair) else {}
    for part in fields(solver):
        value = getattr(solver, part.name)
        if isinstance(value, Searcher):
            new[part.name] = _adjusted(value, changes)
        elif isinstance(value, Decoding):
            own = dict(changes)
            if "quota" in own and value.samples and isinstance(solver, Searcher):
                own["samples"] = max(1, own["quota"] // TOKENS_PER_SAMPLE)
            new[part.name] = replace(value, **own)
    return replace(solver, **new)


def decoding_of(solver: object) -> Decoding | None:
    """The decoding whose quota limits the solver. A search turns a quota into a server's samples."""
    for value in (getattr(solver, part.name) for part in fields(solver)) if is_dataclass(solver) else ():
        if isinstance(value, Searcher):
            return decoding_of(value)
        if isinstance(value, Decoding) and value.method != "greedy":
            return value if isinstance(solver, Searcher) or not value.samples else None
    return None
