"""A run: the configuration, and what it meant when the run began.

Snakemake's main process makes it once and saves it. Jobs, and the Snakemake that a cluster starts for each
of them, read that file, so that `auto` or a moving hub branch means the same on every machine. Its path
travels in the environment, not in a rule's `params`: only a stage's folder decides what runs again.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar
from urllib.parse import quote, unquote

from selfshot.analysis.outputs import FigureStyle
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import Provenance
from selfshot.files import digest, read_records, read_text, write_records
from selfshot.judge import Judge, JudgeSettings
from selfshot.models.settings import ModelSettings
from selfshot.problems import Problem, ProblemSettings, fingerprint, load_problems
from selfshot.problems.hub import HUB_NAME
from selfshot.problems.loading import ProblemSet
from selfshot.problems.named import release_named
from selfshot.problems.splitting import Rule, Splitter
from selfshot.search.backends import open_generator
from selfshot.settings import Settings, declared, same_as, setting
from selfshot.workflow.machine import MOST_SHARDS, Allowance

SECRETS = [key for key, (own, _) in declared(ModelSettings).items() if own.metadata["secret"]]
SHORT_RUN = 64  # problems of HumanEval that the default run takes
_FOLDER: dict[str, Any] = {"pattern": "^[^{}]+$", "expected": "a path without braces", "operational": True}

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Running(Settings):
    results: str = setting("results", "The folder for what you read.", **_FOLDER)
    intermediates: str = setting(".selfshot", "The folder for the stages' files and logs.", **_FOLDER)
    shards: int | Literal["auto"] = setting(
        "auto",
        "Jobs for each stage. `auto` takes as many as the GPUs, or else the cores and memory, of the run.",
        minimum=1,
        maximum=MOST_SHARDS,
        expected=f"a whole number from 1 to {MOST_SHARDS}, or auto",
    )
    job_memory_mb: int = setting(
        4000, "The memory that a job asks for, to hold the model or the tests.", minimum=1, operational=True
    )
    job_minutes: int = setting(
        240, "The time that a model or judging job asks for.", minimum=1, operational=True
    )
    gpu_partition: str | None = setting(
        None, "SLURM's partition for jobs that need a GPU. With null, that of the others.", operational=True
    )
    gpu_model: str | None = setting(
        None,
        "The kind of GPU to ask SLURM for, such as `h100`. With null, any.",
        pattern=r"^[\w.]+$",
        expected="letters, digits, dots and underscores, as Snakemake's SLURM plugin takes no others",
        operational=True,
    )
    gpu_workers: int | None = setting(
        None,
        "The processes of a solving job, which share its GPU. With null, up to 4 for a small model.",
        minimum=1,
        maximum=64,
        operational=True,
    )
    judge_threads: int | None = setting(
        None,
        "The programs that a judging job runs at once. With null, the jobs share the cores; on a cluster, 1.",
        minimum=1,
        operational=True,
    )


COMMON = (ProblemSettings, ModelSettings, JudgeSettings, FigureStyle, Running)  # which every target reads


@dataclass(frozen=True)
class _Resolved(Running):
    shards: int = same_as(Running, "shards")


class ProblemSource(Protocol):
    @property
    def key(self) -> str: ...

    def load(self) -> dict[str, Problem]: ...

    def origins(self) -> set[str]:
        """The files and folders that hold the hidden tests."""


@dataclass(frozen=True)
class JudgeSetup:
    settings: JudgeSettings
    key: str
    cache: Path
    workers: int = 1

    def open(self, hidden: Iterable[str] = ()) -> Judge:
        judge = Judge(self.settings, self.workers, cache=self.cache)
        for origin in hidden:
            judge.hide(origin)
        return judge


@dataclass(frozen=True)
class Saved:
    values: dict[str, dict[str, Any]]  # by the run's name
    facts: dict[str, str]
    allowance: Allowance
    plans: dict[str, tuple[str, str]]  # by a stage's key: its plan's class, and its run's name

    @staticmethod
    def read(variable: str) -> "Saved":
        if not os.environ.get(variable):
            raise SelfshotError(f"{variable} is not set: start the workflow with `selfshot run`.")
        path, secrets = json.loads(unquote(os.environ[variable]))
        (saved,) = read_records(Path(path), "run", Saved)
        return replace(saved, values={name: secrets | own for name, own in saved.values.items()})

    def run(self, name: str = "", threads: int | None = None) -> "Run":
        return Run(self.values[name], self.facts, self.allowance, name=name, threads=threads)


class Run:
    """The model, the problems and the judge are checked here. An experiment checks its own settings."""

    def __init__(
        self,
        values: Mapping[str, Any],
        facts: dict[str, str] | None = None,
        allowance: Allowance | None = None,
        *,
        name: str = "",
        threads: int | None = None,
    ) -> None:
        """A `name` marks a variant of another run. In a job, the judge has a worker for each of `threads`."""
        self._given, self._values, self._facts = dict(values), dict(values), {} if facts is None else facts
        self.name, self._threads, self.variants = name, threads, dict[str, Run]()
        self.allowance = allowance or Allowance()
        running = self.settings(Running)
        self.results = Path(running.results).expanduser()
        self.intermediates = Path(running.intermediates).expanduser()
        self.fact(f"font {self.given('figure_font')}", self.settings(FigureStyle).installed_font)
        model = self.settings(ModelSettings)
        store = Path(model.store or self.intermediates / "store").expanduser()
        model = replace(model, store=str(store), payer=self.fact("payer", lambda: model.address))
        asked = f"model {digest(model.significant())}"
        self.backend = open_generator(replace(model, **json.loads(self._facts.get(asked, "{}"))))
        resolved = {
            key: getattr(self.backend.settings, key)
            for key in ("model", "revision", "device", "dtype", "account", "unasked")
        }
        self._facts[asked] = json.dumps(resolved)
        self.problems = self.problem_set(self.settings(ProblemSettings))
        judging = self.settings(JudgeSettings)
        workers = threads or self.allowance.judges(1, judging.memory_limit_mb)
        key = self.fact(f"judge {digest(judging)}", judging.key)
        self.judge = JudgeSetup(judging, key, store / "verdicts", workers)
        self.is_auto = running.shards == "auto"
        if self.is_auto:
            count = partial(self.allowance.shards, self.backend, running.job_memory_mb, self._count)
            resolved["shards"] = int(self.fact(f"shards {name}", lambda: str(count())))
        self._values |= resolved
        self.running = self.settings(_Resolved)

    def variant(self, name: str, changes: Mapping[str, Any]) -> "Run":
        """Another run within this one's graph. It is saved with this one."""
        if name not in self.variants:
            values = self._given | dict(changes)
            self.variants[name] = Run(values, self._facts, self.allowance, name=name, threads=self._threads)
        return self.variants[name]

    @property
    def unasked(self) -> list[str]:
        """The servers, its variants' too, that could not be asked which model they serve."""
        models = (run.backend.settings for run in (self, *self.variants.values()))
        return sorted({str(model.base_url) for model in models if model.unasked})

    def judging(self, jobs: int, workers: int = 1) -> tuple[int, int]:
        """The threads and memory that each of `jobs` judging jobs asks for, so that they use the cores."""
        program = self.judge.settings.memory_limit_mb
        threads = self.running.judge_threads or self.allowance.judges(jobs, program)
        return threads, max(workers * self._worker_mb, threads * program)

    @property
    def _worker_mb(self) -> int:
        """For a process, and one program that it judges."""
        return self.running.job_memory_mb + self.judge.settings.memory_limit_mb

    def workers(self, model: ModelSettings) -> int:
        """The processes among which a job shares out its trials."""
        if model.device != "cuda" or model.base_url:
            return 1
        running = self.running
        count = partial(self.allowance.workers, model, running.shards, self._worker_mb)
        name = f"workers {self.name} {digest(model.significant())}"
        return running.gpu_workers or int(self.fact(name, lambda: str(count())))

    def _count(self, most: int) -> int:
        """The problems, up to `most`. Planning downloads nothing, and a benchmark to download is large."""
        settings = self.problems.settings
        if self.given("train_problems"):
            return most
        most = min(
            most, settings.limit if isinstance(settings.limit, int) else self.short_run(SHORT_RUN) or most
        )
        if most <= 2 or HUB_NAME.fullmatch(settings.problems) or release_named(settings.problems):
            return most
        return len(load_problems(replace(settings, limit=most)))

    def settings(self, kind: type[S]) -> S:
        return kind.of(self._values)

    def given(self, key: str) -> Any:
        """A key as the user wrote it, unchecked."""
        return self._values.get(key)

    def fact(self, name: str, find: Callable[[], str]) -> str:
        """What the main process found, which a job could find changed or be slow to find."""
        if name not in self._facts:
            self._facts[name] = find()
        return self._facts[name]

    def text(self, path: str) -> str:
        """A user's file, which the run itself may go on to overwrite."""
        return self.fact(f"file {path}", lambda: read_text(Path(path).expanduser()))

    def problem_set(self, settings: ProblemSettings) -> ProblemSet:
        return ProblemSet(settings, self.fact(f"problems {digest(settings)}", lambda: fingerprint(settings)))

    def splitter(
        self, rule: Rule | None, training: Iterable[str] = (), validation: str | None = None
    ) -> Splitter:
        """The run's problems, and the extra sets that `Sources` names."""
        template = self.problems.settings.mbpp_template
        extra = (
            [self.problem_set(ProblemSettings(name, template)) for name in names if name]
            for names in (training, [validation])
        )
        return Splitter(rule, self.problems, *extra)

    def short_run(self, size: int) -> int | None:
        """How many problems an experiment takes: `size` of HumanEval under `limit: auto`, or else all."""
        settings = self.problems.settings
        return size if (settings.limit, settings.problems.lower()) == ("auto", "humaneval") else None

    def provenance(self, *settings: Settings) -> Provenance:
        model, problems = self.backend.settings, self.problems
        shown = (
            problems.settings,
            model,
            self.judge.settings,
            *settings,
            self.settings(FigureStyle),
            self.running,
        )
        configuration = {key: value for part in shown for key, value in part.significant().items()}
        return Provenance(
            model.model,
            model.revision,
            problems.settings.problems,
            problems.key,
            {},
            self.judge.key,
            configuration,
            {},
        )

    def save(self, plans: Mapping[str, Any], variable: str) -> None:
        """Secrets may be written nowhere, so they reach the jobs in the variable that names the file."""
        values = {
            run.name: {key: value for key, value in run._given.items() if key not in SECRETS or not value}
            for run in (self, *self.variants.values())
        }
        places = {key: (f"{p.__module__}:{type(p).__name__}", p.run.name) for key, p in plans.items()}
        saved = Saved(values, self._facts, self.allowance, places)
        write_records(path := self.intermediates / "runs" / f"{digest(saved)}.jsonl", "run", [saved])
        secrets = {key: getattr(self.backend.settings, key) for key in SECRETS}
        # Percent-encoded, since cluster executors put the value in a shell command without escaping it.
        os.environ[variable] = quote(json.dumps([str(path), secrets]))
