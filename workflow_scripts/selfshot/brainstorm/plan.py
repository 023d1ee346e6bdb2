"""BRAINSTORM's folders, each named by all that determines it. The rules and their jobs both ask here."""

from pathlib import Path

from selfshot.analysis.outputs import EXPORT_FORMATS, report_files
from selfshot.brainstorm.methods import METHODS
from selfshot.brainstorm.settings import Counts, Prompting, RankerSettings
from selfshot.models.local import identity
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, fingerprint
from selfshot.workflow.publication import Publication
from selfshot.workflow.run import Folder, Run

SHORT_RUN = 40  # problems of HumanEval under `limit: auto`
RANKER = "ranker.safetensors"
TABLES = (
    *("methods", "comparisons", "improvement", "difficulty", "tags", "ratings"),
    *("instructions", "ranker", "learning_curve", "sources", "tokens"),
)
FIGURES = ("headline", "tags", "ratings", "learning_curve", "loss")
PUBLISHED = ("summary.json", "summary.txt", "thoughts.jsonl", "programs.jsonl", RANKER)


class Plan:
    def __init__(self, run: Run) -> None:
        config = run.config
        self.run = run
        self.prompting = config.fill(Prompting)
        self.counts = counts = config.fill(Counts)
        self.training = config.fill(RankerSettings)
        self.limit = (
            SHORT_RUN if config["limit"] == "auto" and config["problems"].lower() == "humaneval" else None
        )
        self.split_seed = config["split_seed"] or 0
        self.validation_sets = [self._extra(name) for name in filter(None, [config["validation_problems"]])]
        self.train_sets = [self._extra(name) for name in config["train_problems"]]

        extras = [list(map(fingerprint, sets)) for sets in (self.validation_sets, self.train_sets)]
        choice = (self.limit, self.split_seed, config.pick("source_filter", "skip_broken"))
        self.splits = run.folder("splits", run.problems_key, run.judge_key, extras, choice)
        self.thoughts = run.folder("thoughts", self.splits, run.trial_key, self.prompting)
        self.labels = run.folder("labels", self.thoughts, counts.programs_per_thought)
        self.encoder = run.folder("encoder", self._encoder())
        self.ranker = run.folder("ranker", self.labels, self.encoder, self.training, run.model.model)
        style = config.pick("thought_tokens", "program_tokens", "system_message", "seed")
        sampling = config.pick("brainstorm_temperature", "brainstorm_top_p", "programs_per_method")
        self.baselines = run.folder("baselines", self.splits, run.trial_key, style, sampling)
        self.final = run.folder("final", self.ranker, counts)
        self.report = run.folder("brainstorm", self.final, self.baselines, config["problems"])
        self.any_stage = Folder(config["intermediates"], "{stage}", "{key}")

    def judged_files(self, folder: Folder) -> list[str]:
        return [folder / f"judged-{shard}.jsonl" for shard in range(self.run.config["shards"])]

    @property
    def publication(self) -> Publication:
        exports = [
            f"samples/{m.replace(' ', '_')}.{style}.jsonl" for m in METHODS for style in EXPORT_FORMATS
        ]
        names = [*PUBLISHED, *report_files(TABLES, FIGURES), *exports]
        return Publication(self.report, Path(self.run.config["results"], "brainstorm"), names)

    @property
    def ranker_job(self) -> dict[str, int]:
        return self.run.model_job | {"gpu": int(self.run.config["device"] == "cuda"), "server": 0}

    def _extra(self, name: str) -> ProblemSettings:
        return ProblemSettings(name, self.run.config["mbpp_template"])

    def _encoder(self) -> object:
        """A hub name is not looked up, or the few-shot experiment could not be planned without it."""
        name = self.training.ranker
        if Path(name, "config.json").is_file():
            return identity.resolve(ModelSettings(name, device="cpu", dtype="float32")).revision
        return name, self.training.ranker_revision
