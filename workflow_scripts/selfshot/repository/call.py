"""`api.Session` and `api.solve`: the search of `selfshot solve`, on text."""

import os
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from selfshot.errors import SelfshotError
from selfshot.evaluation import session
from selfshot.host import usable_cores
from selfshot.judge import JudgeSettings
from selfshot.models.settings import ModelSettings
from selfshot.repository.choosing import Solution
from selfshot.repository.filling import fill
from selfshot.repository.lone import workspace_for
from selfshot.repository.method import Method, model_for
from selfshot.repository.reading import stub_problem
from selfshot.solvers.solver import Solver

_Recipe = str | os.PathLike[str] | Solver | None
_Format = Literal["completion", "chat"] | None


class Session:
    """Keeps a model and a judge between calls. Calls from several threads share batches."""

    def __init__(
        self,
        model: ModelSettings | None = None,
        judge: JudgeSettings | None = None,
        *,
        recipe: _Recipe = None,
    ) -> None:
        if not (isinstance(model, ModelSettings | None) and isinstance(judge, JudgeSettings | None)):
            raise SelfshotError("`model` takes a ModelSettings, and `judge` a JudgeSettings: give those.")
        self._method = _method(recipe)
        model = model or model_for({"threads": usable_cores()}, self._method.origin)
        self._session = session.Session.open(model, judge or JudgeSettings(), usable_cores())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def solve(
        self,
        stub: str,
        tests: str | None = None,
        *,
        quota: int | None = None,
        recipe: _Recipe = None,
        format: _Format = None,
    ) -> Solution:
        """Search until a program passes the stub's examples and the tests. If none does, return the best."""
        if not (isinstance(stub, str) and stub.strip() and isinstance(tests, str | None)):
            raise SelfshotError("`stub` and `tests` take Python source: give a file's text, not its path.")
        problem = stub_problem(path := Path("stub.py"), source := _source(stub), _source(tests or ""))
        workspace = workspace_for(problem, path, source.encode(errors="backslashreplace"))
        method = self._method if recipe is None else _method(recipe)
        method = replace(method, format=format, changes={} if quota is None else {"quota": quota})
        return fill(workspace, method, self._session).whole()


def solve(
    stub: str,
    tests: str | None = None,
    *,
    quota: int | None = None,
    recipe: _Recipe = None,
    format: _Format = None,
    model: ModelSettings | None = None,
    judge: JudgeSettings | None = None,
) -> Solution:
    """One call of a new `Session`. `recipe` is the path of a recipe.json, or a solver."""
    with Session(model, judge, recipe=recipe) as opened:
        return opened.solve(stub, tests, quota=quota, format=format)


def _method(recipe: _Recipe) -> Method:
    if isinstance(recipe, str | os.PathLike):
        return Method.read(Path(recipe))
    if recipe and (isinstance(recipe, type) or not hasattr(recipe, "solve")):
        raise SelfshotError(
            "`recipe` takes a recipe's path, or an object with a method `solve(task)`: give one."
        )
    return Method(recipe)


def _source(text: str) -> str:
    """It may be an indented literal, or the text of a file from Windows."""
    return textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n")).lstrip("\n")
