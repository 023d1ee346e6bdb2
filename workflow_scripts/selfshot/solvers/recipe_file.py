"""recipe.json, and the names that solvers have there and in the configuration."""

import importlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, cast

import msgspec

from selfshot.errors import SelfshotError
from selfshot.files import FORMAT_VERSION, digest, read_text, require_version, write_json
from selfshot.models.backend import Backend
from selfshot.problems import Problem, identity
from selfshot.solvers.confidence import Confidence
from selfshot.solvers.decode import Decode
from selfshot.solvers.nearest import Nearest, NearestSearch
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Solver
from selfshot.solvers.thoughts.card import Card
from selfshot.solvers.thoughts.solver import ThoughtSearch

BUILT_IN: dict[str, type] = {
    **{"decode": Decode, "search": Searcher, "repair": Repair, "thought": ThoughtSearch},
    **{"nearest": Nearest, "nearest search": NearestSearch},
}


def fingerprints(problems: Iterable[Problem]) -> dict[str, str]:
    """The value for `Origin.training`."""
    return {identity(problem): digest(problem.statement) for problem in problems}


@dataclass(frozen=True)
class Origin:
    """The model that a recipe was chosen for, and the problems that chose it."""

    model: str
    revision: str | None = None
    served: bool = False
    training: dict[str, str] = field(default_factory=dict)  # hashes of statements, by identity
    account: str | None = None  # what the server said it served: some answer to any name

    def is_of(self, backend: Backend) -> bool:
        """It may ask the server."""
        model = backend.settings
        names = {Path(name).resolve() if Path(name).is_dir() else name for name in (self.model, model.model)}
        is_same = len(names) == 1 and self.served == bool(model.base_url)
        is_same = is_same and self.revision in (None, model.revision)
        return is_same and (not self.account or self.account == backend.account())


class _File(msgspec.Struct, kw_only=True):
    format: str = "recipe"
    version: int = FORMAT_VERSION
    name: str
    solver: str
    settings: dict[str, Any] = {}
    origin: Origin | None = None
    confidence: Confidence | None = None


def write_recipe(path: Path, recipe: Recipe, origin: Origin | None) -> None:
    kind = type(recipe.solver)
    name = next((n for n, known in BUILT_IN.items() if known is kind), f"{kind.__module__}:{kind.__name__}")
    settings: dict[str, Any] = msgspec.to_builtins(recipe.solver) if is_dataclass(kind) else {}
    fitted = _fitted(recipe.confidence)
    write_json(
        path, _File(name=recipe.name, solver=name, settings=settings, origin=origin, confidence=fitted)
    )


def read_recipe(path: Path) -> tuple[Recipe, Origin | None]:
    return parse_recipe(read_text(path), str(path))


def parse_recipe(text: str, source: str) -> tuple[Recipe, Origin | None]:
    try:
        given = msgspec.json.decode(text, type=dict[str, Any])
        if (kind := given.get("format", "recipe")) != "recipe":
            raise msgspec.ValidationError(f"it holds a {kind}")
        require_version(msgspec.convert(given.get("version", FORMAT_VERSION), int), source)
        file = msgspec.convert(given, _File)
        _require_known(given.get("confidence"), msgspec.to_builtins(file.confidence), "confidence")
        solver = _built(solver_class(file.solver), file.settings)
    except msgspec.DecodeError as error:
        raise SelfshotError(
            f"{source} is not a recipe ({error}): `selfshot run improve` writes one, "
            "as results/improve/recipe.json."
        ) from error
    if isinstance(solver, ThoughtSearch):
        Card.read_trained(Path(solver.ranker))
    origin = file.origin
    if origin and origin.model.startswith("./") and (beside := Path(source).parent / origin.model).is_dir():
        origin = replace(origin, model=str(beside.absolute()))  # a trained model moves with its recipe
    return Recipe(
        file.name, solver, programs=1, confidence=_fitted(file.confidence) if origin else None
    ), origin


def _fitted(confidence: Confidence | None) -> Confidence | None:
    return confidence if confidence and confidence.passing else None


def own_recipe(name: str, template: Template) -> Recipe:
    """A user's solver with its defaults. A field called `template` gets the run's prompt."""
    kind = solver_class(name)
    takes_template = is_dataclass(kind) and any(part.name == "template" for part in fields(kind))
    try:
        return Recipe(name, kind(template=template) if takes_template else kind(), programs=1)
    except TypeError as error:
        raise SelfshotError(
            f"The solver {name} cannot be made ({error}): give its fields defaults."
        ) from error


def solver_class(name: str) -> type:
    """The working folder is searched last, so that a file there hides no library."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise SelfshotError(f"There is no solver {name}: give module:Name, or one of {', '.join(BUILT_IN)}.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        kind = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # the user's code may raise anything
        raise SelfshotError(
            f"Cannot load the solver {name} ({type(error).__name__}: {error}): correct it, or put its module "
            "in the working folder or on PYTHONPATH."
        ) from error
    if not (isinstance(kind, type) and callable(getattr(kind, "solve", None))):
        raise SelfshotError(f"{name} is not a solver: name a class with a method `solve(task)`.")
    return kind


def _built(kind: type, settings: dict[str, Any]) -> Solver:
    solver = msgspec.convert(settings, kind) if is_dataclass(kind) else kind()
    _require_known(settings, msgspec.to_builtins(solver) if is_dataclass(kind) else {})
    return cast(Solver, solver)


def _require_known(given: object, known: object, owner: str = "solver") -> None:
    """msgspec drops a dataclass's unknown fields in silence."""
    if isinstance(given, dict) and isinstance(known, dict):
        for key, value in given.items():
            if key not in known:
                raise msgspec.ValidationError(f"its {owner} has no setting `{key}`")
            _require_known(value, known[key], owner)
