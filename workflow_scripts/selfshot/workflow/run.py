"""A run: the checked configuration, and the identities of its model, problems and judge.

Snakemake's main process makes it once and saves it. Jobs, and the Snakemake that a cluster starts for each
of them, read that file, so that `auto` or a moving hub branch means the same on every machine. Its path
travels in the environment, not in a rule's `params`: only a stage's folder decides what runs again.
"""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from selfshot.config import Config
from selfshot.errors import SelfshotError
from selfshot.files import digest, read_records, read_text, write_records
from selfshot.judge import JudgeSettings
from selfshot.models.settings import ModelSettings
from selfshot.problems import Problem, ProblemSettings, fingerprint, load_problems
from selfshot.search.backends import open_generator

VARIABLE = "SELFSHOT_RUN"


@dataclass(frozen=True)
class Folder:
    """Where a stage's files lie. Give it to `Run.folder` for a later stage, to chain their hashes."""

    root: str
    name: str
    key: str

    def __truediv__(self, file: str) -> str:
        return f"{self.root}/{self.name}-{self.key}/{file}"

    def log(self, job: str = "job") -> str:
        return self / f"{job}.log"

    def benchmark(self, job: str = "job") -> str:
        return self / f"{job}.benchmark.tsv"

    @property
    def outcomes(self) -> str:
        """The output of a rule that decodes; the rule `validate` makes `Run.verdicts` from it."""
        return self / "outcomes-{shard}.jsonl"


@dataclass(frozen=True)
class Run:
    config: Config
    model_key: str
    problems_key: str
    judge_key: str
    files: dict[str, str]  # the text of the split and prompts that were given, which the run may overwrite

    @staticmethod
    def resolve(config: Config) -> "Run":
        values = config.values | {key: _folder(config[key]) for key in ("results", "intermediates")}
        store = _folder(config["store"] or f"{values['intermediates']}/store")
        backend = open_generator(config.fill(ModelSettings, store=store))
        model = backend.settings
        return Run(
            Config(values | asdict(model)),
            backend.key,
            fingerprint(_problem_settings(config)),
            config.fill(JudgeSettings).key(),
            {
                name: read_text(Path(name).expanduser())
                for name in [config["split"], *config["prompts"]]
                if name
            },
        )

    def save(self) -> None:
        path = Path(self.config["intermediates"], "runs", f"{digest(self)}.jsonl")
        write_records(path, "run", [self])
        os.environ[VARIABLE] = str(path)

    @staticmethod
    def current() -> "Run":
        if VARIABLE not in os.environ:
            raise SelfshotError(f"{VARIABLE} is not set: start the workflow with `selfshot run`.")
        (run,) = read_records(Path(os.environ[VARIABLE]), "run", Run)
        return run

    def folder(self, name: str, *causes: object, version: int = 1) -> Folder:
        """Name a stage's folder by all that determines its files. Raise `version` when its method changes."""
        parts = [cause.key if isinstance(cause, Folder) else cause for cause in causes]
        return Folder(self.config["intermediates"], name, digest(name, version, parts))

    def verdicts(self, folder: Folder, shards: int | None = None) -> list[str]:
        return [folder / f"verdicts-{shard}.jsonl" for shard in range(shards or self.config["shards"])]

    @property
    def trial_key(self) -> str:
        """What determines every decoded and judged trial, besides its request."""
        return digest(self.model_key, self.problems_key, self.judge_key, self.config["shards"])

    @property
    def preflight(self) -> Folder:
        return self.folder("preflight", self.problems_key, self.judge_key, self.config["skip_broken"])

    @property
    def model(self) -> ModelSettings:
        return self.config.fill(ModelSettings)

    def problems(self) -> dict[str, Problem]:
        settings = _problem_settings(self.config)
        if fingerprint(settings) != self.problems_key:
            raise SelfshotError(f"{settings.problems} changed during the run: run the same command again.")
        return {problem.task_id: problem for problem in load_problems(settings)}

    @property
    def model_job(self) -> dict[str, int]:
        """Resources. A server is one of them, so that `concurrency` bounds the whole run's requests."""
        served = self.config["base_url"] is not None
        return {
            "gpu": int(not served and self.config["device"] == "cuda"),
            "server": int(served),
            "mem_mb": self.config["job_memory_mb"],
            "runtime": self.config["job_minutes"],
        }

    @property
    def judge_job(self) -> dict[str, int]:
        memory = self.config["job_memory_mb"] + self.config["memory_limit_mb"]
        return {"mem_mb": memory, "runtime": self.config["job_minutes"]}

    @property
    def small_job(self) -> dict[str, int]:
        """Short, but it may hold every problem and its tests."""
        return {"mem_mb": self.config["job_memory_mb"], "runtime": 30}


def _folder(path: str) -> str:
    return str(Path(path).expanduser())


def _problem_settings(config: Config) -> ProblemSettings:
    """`limit: auto` reads every problem, and leaves it to an experiment to take fewer."""
    return config.fill(ProblemSettings, limit=None if config["limit"] == "auto" else config["limit"])
