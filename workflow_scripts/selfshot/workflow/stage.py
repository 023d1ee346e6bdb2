"""A stage is a function and its arguments.

The function can reach nothing else, so the arguments name its folder, and none can be left out of the hash.
A stage among them is an input, and arrives as its result. The return type is the format of the stage's file.
"""

import inspect
import logging
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from selfshot.errors import SelfshotError, TooFewSolved
from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged, Solved, validate
from selfshot.files import digest, read_records, read_text, write_records, write_text, writing
from selfshot.models.backend import Backend
from selfshot.models.local import devices
from selfshot.models.settings import ModelSettings
from selfshot.problems import extraction
from selfshot.search.backends import open_generator
from selfshot.settings import Settings, already_checked
from selfshot.workflow.run import ProblemSource, Run, Saved
from selfshot.workflow.sharing import Shard
from selfshot.workflow.workers import side_by_side

log = logging.getLogger(__name__)

SKIPPED = "skipped.txt"
METHOD_VERSION = 2  # raise it when a stage would make other files of the same arguments


class Plan:
    """An experiment's stages for one run."""

    last: "Stage"

    def __init__(self, run: Run, problems: ProblemSource | None = None) -> None:
        self.run, self.problems = run, problems or run.problems  # which its trials are judged on


@dataclass(frozen=True)
class Trained:
    """A model that a stage saves in a folder of its own. Its key is known before it exists."""

    stage: "Stage"
    folder: str
    like: Backend  # whose device, precision and store it takes

    @property
    def key(self) -> str:
        return digest(self.stage.key, self.folder, self.like.key)

    @property
    def settings(self) -> ModelSettings:
        return replace(self.like.settings, model=str(self.stage.folder / self.folder), revision=None)

    def read(self) -> Backend:
        return open_generator(self.settings)


Model = Backend | Trained  # a hub name, a folder, a server, or an earlier stage's output


class Stage:
    """With a parameter `shard` it has a job for each. With `folder`, it writes `files` there."""

    def __init__(
        self,
        plan: Plan,
        function: Callable[..., Any],
        *arguments: object,
        name: str = "",
        files: Sequence[str] = (),
        causes: Sequence[object] = (),
        model: Model | None = None,
    ) -> None:
        """`causes` enter the hash without being passed. The other arguments go to the other parameters.

        `model`, or else the run's own, decides what its jobs ask for.
        """
        self.plan, self._function, self.name = plan, function, name or function.__name__
        self._value: Any = None
        self._parameters = inspect.signature(function).parameters
        given = (key for key in self._parameters if key not in ("shard", "folder"))
        self._arguments = dict(zip(given, arguments, strict=True))
        self.shards = plan.run.running.shards if self._sharded() else 0
        self.key = digest(METHOD_VERSION, self.name, self.shards, _identity([*arguments, *causes]))
        self.folder = plan.run.intermediates / f"{self.name}-{self.key}"
        self.earlier = list(dict.fromkeys(_stages_in([*arguments, *causes])))
        self.model: Model = model or plan.run.backend
        self.rules = [self.name]  # in order; the last makes `files`
        self.names = files or [f"{self.name}-{{shard}}.jsonl" if self.shards else f"{self.name}.jsonl"]
        self.outputs = [str(self.folder / name) for name in self.names]  # of one job

    @property
    def workers(self) -> int:
        """The processes of each job."""
        return 1

    def _sharded(self) -> bool:
        return "shard" in self._parameters

    @property
    def files(self) -> list[str]:
        """What a later stage waits for."""
        return [output.format(shard=shard) for shard in range(self.shards or 1) for output in self.outputs]

    @property
    def inputs(self) -> list[str]:
        return [file for stage in self.earlier for file in stage.files]

    def lineage(self) -> list["Stage"]:
        """This stage, and all that lead to it."""
        found = {self.folder: self}
        for stage in (waiting := [self]):
            waiting += {each.folder: each for each in stage.earlier if each.folder not in found}.values()
            found |= {each.folder: each for each in stage.earlier}
        return waiting

    def edges(self) -> set[tuple[str, str]]:
        """Those that lead into its rules."""
        return {(stage.rules[-1], self.rules[0]) for stage in self.earlier} | set(pairwise(self.rules))

    @property
    def skipped(self) -> str | None:
        """Why its files are empty, if they are."""
        return read_text(self.folder / SKIPPED) if (self.folder / SKIPPED).exists() else None

    def compute(self, shard: int = 0) -> Any:
        """Call the function in this process. Until the process ends, its result needs no file."""
        with already_checked():
            given = {key: _resolved(part) for key, part in self._arguments.items()}
        own = {"shard": Shard(shard, self.shards), "folder": self.folder}
        value = self._function(**given, **{key: own[key] for key in own if key in self._parameters})
        self._value = None if self.shards else value
        return value

    def run(self, shard: int = 0) -> None:
        """A study's run that cannot go on leaves empty files and its reason, so that the study can end."""
        try:
            self._make(shard)
        except TooFewSolved as error:
            if not self.plan.run.name:
                raise
            if not any(stage.skipped for stage in self.earlier):
                log.warning("The study goes on without %s. %s", self.plan.run.name, error)
            write_text(self.folder / SKIPPED, str(error))
            for output in self.outputs:
                write_text(Path(output.format(shard=shard)), "")
        else:
            with writing(self.folder / SKIPPED):
                (self.folder / SKIPPED).unlink(missing_ok=True)

    def _make(self, shard: int) -> None:
        if (value := self.compute(shard)) is not None:
            write_records(Path(self.files[shard]), self.name, value if isinstance(value, list) else [value])

    def read(self) -> Any:
        if self._value is not None or "folder" in self._parameters:
            return self.folder if self._value is None else self._value
        kind = get_type_hints(self._function)["return"]
        schema = get_args(kind)[0] if get_origin(kind) is list else kind
        records = [record for file in self.files for record in read_records(Path(file), self.name, schema)]
        return records[0] if schema is kind else records


def stages_of(saved: Saved, key: str, threads: int | None = None) -> dict[str, Stage]:
    """A job plans only its own experiment, for its own run."""
    kind, name = saved.plans[key]
    with already_checked():
        plan = pkgutil.resolve_name(kind)(saved.run(name, threads))
    stages = {stage.key: stage for stage in plan.last.lineage()}
    if key not in stages:
        raise SelfshotError("selfshot changed during the run: run the same command again.")
    return stages


def _identity(argument: object) -> object:
    """What counts of an argument. A stage, a back end, a judge and a set of problems each have a `key`."""
    if isinstance(argument, Settings):
        return argument.significant()
    if hasattr(argument, "key"):
        return argument.key
    if is_dataclass(argument):
        return [_identity(getattr(argument, part.name)) for part in fields(argument)]
    return list(map(_identity, argument)) if isinstance(argument, list | tuple) else argument


def _stages_in(argument: object) -> Iterator[Stage]:
    if isinstance(argument, Stage):
        yield argument
    elif isinstance(argument, Trained):
        yield argument.stage
    elif isinstance(argument, list | tuple):
        for part in argument:
            yield from _stages_in(part)


def _resolved(argument: object) -> Any:
    """With each stage's result in its place, and a trained model opened."""
    if isinstance(argument, Stage) and argument._value is None and (reason := argument.skipped):
        raise TooFewSolved(reason)
    if isinstance(argument, Stage | Trained):
        return argument.read()
    return list(map(_resolved, argument)) if isinstance(argument, list) else argument


@dataclass(frozen=True)
class Precondition:
    """A check for a stage to make first. It can only refuse, so it is no part of the hash."""

    check: Callable[[list[str]], None]
    key: None = None


class TrialStage(Stage):
    """The function pairs recipes with tasks. For each shard one job solves them, and another judges them.

    A shard takes whole problems or, `by_recipe`, a stretch of the list, which gives each recipe's together.
    """

    def __init__(
        self,
        plan: Plan,
        function: Callable[..., Any],
        *arguments: object,
        model: Model | None = None,
        problems: ProblemSource | None = None,
        name: str = "",
        causes: Sequence[object] = (),
        by_recipe: bool = False,
        rules: Sequence[str] = (),
    ) -> None:
        """Without a `model`, the run's own solves them. Without `problems`, they are the plan's."""
        model, self._problems = model or plan.run.backend, problems or plan.problems
        causes = model, plan.run.judge, self._problems, extraction.METHOD_VERSION, *causes
        super().__init__(
            plan,
            function,
            *arguments,
            name=name,
            files=["outcomes-{shard}.jsonl"],
            causes=causes,
            model=model,
        )
        self._by_recipe, self.rules = by_recipe, list(rules or (self.name, f"validate_{self.name}"))

    @property
    def workers(self) -> int:
        model = self.model
        return self.plan.run.workers((model.like if isinstance(model, Trained) else model).settings)

    def _sharded(self) -> bool:
        return True

    @property
    def files(self) -> list[str]:
        return [f"{self.folder}/verdicts-{shard}.jsonl" for shard in range(self.shards)]

    def _make(self, shard: int) -> None:
        own = Shard(shard, self.shards).trials(self.compute(), by_recipe=self._by_recipe)
        write_records(Path(super().files[shard]), "outcomes", self._solve_in_parts(own))

    def validate(self, shard: int) -> None:
        if self.skipped:
            write_text(Path(self.files[shard]), "")
            return
        solved = list(read_records(Path(super().files[shard]), "outcomes", Solved))
        self._judge(solved, Path(self.files[shard]))

    def problem(self, task_id: str) -> None:
        """Solve and judge one problem alone. The store keeps the work for a whole run."""
        pairs = self.compute()
        if not (own := [pair for pair in pairs if pair[1].task_id == task_id]):
            some = ", ".join(list(dict.fromkeys(task.task_id for _, task in pairs))[:3])
            raise SelfshotError(
                f"{self.name} does not try {task_id}: name one of its problems, such as {some}."
            )
        self._judge(self._solve(own), self.folder / "problems" / f"{task_id}.jsonl")

    def _solve_in_parts(self, pairs: Sequence[Assignment]) -> list[Solved]:
        """Its workers share the trials as shards do, so their batches too depend on the work alone."""
        count = self.workers if self.workers > 1 and devices.can_share() else 1
        shares = (Shard(index, count).trials(pairs, by_recipe=self._by_recipe) for index in range(count))
        if len(parts := list(filter(None, shares))) <= 1:
            return self._solve(pairs)
        results = side_by_side([partial(self._solve, part, len(parts)) for part in parts])
        solved = dict(zip(map(id, chain(*parts)), chain(*results), strict=True))
        return [solved[id(pair)] for pair in pairs]

    def _solve(self, pairs: Sequence[Assignment], workers: int = 1) -> list[Solved]:
        if not pairs:  # a model that was to be trained for them may not exist
            return []
        judge = replace(self.plan.run.judge, workers=max(1, self.plan.run.judge.workers // workers))
        with Session(
            _resolved(self.model), judge.open(self._problems.origins() | self.plan.problems.origins())
        ) as session:
            return session.solve(pairs)

    def _judge(self, solved: Sequence[Solved], path: Path) -> None:
        with self.plan.run.judge.open() as judge:
            write_records(path, "verdicts", validate(judge, self._problems.load(), solved))

    def read(self) -> list[Judged]:
        return [trial for file in self.files for trial in read_records(Path(file), "verdicts", Judged)]
