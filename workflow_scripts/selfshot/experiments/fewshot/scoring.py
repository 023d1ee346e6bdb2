"""The targets that score prompts without searching for one: `prompts`, `sweep` and `greedy`."""

from dataclasses import replace
from pathlib import Path

from selfshot.analysis import usage
from selfshot.analysis.outputs import result_files
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import Provenance, arm_of, by_recipe
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged
from selfshot.experiments.fewshot.decodings import decoded, fitted, label
from selfshot.experiments.fewshot.record import NO_PROMPT, Experiment, baseline_alias
from selfshot.experiments.fewshot.settings import Generation, GivenPrompts, Sweep
from selfshot.experiments.fewshot.stages import SHORT_RUN
from selfshot.experiments.preflight import Broken, Screening, fitting, preflight, vacuous_among
from selfshot.files import digest
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.problems.loading import ProblemSet
from selfshot.settings import Settings
from selfshot.solvers import given
from selfshot.solvers.given import Given
from selfshot.solvers.prompts import Style
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import Run
from selfshot.workflow.stage import Plan, Stage, TrialStage

FILES = {
    "prompts": result_files(["prompts", "comparisons"], ["headline"]),
    "sweep": result_files(["sweep"], ["sweep"]),
    "greedy": result_files(["greedy"], [], ["baseline"]),
}


class ScoringPlan(Plan):
    """Each of `prompts`, the baseline first, under each of `decodings`, the costliest first."""

    def __init__(
        self, run: Run, target: str, prompts: list[Given], decodings: list[Decoding], *own: Settings
    ) -> None:
        super().__init__(run)
        self.prompts, self.decodings, problems, screening = (
            prompts,
            decodings,
            run.problems,
            run.settings(Screening),
        )
        limit = None if target == "greedy" else run.short_run(SHORT_RUN)  # published scores use every problem
        common = (screening, run.settings(Style), run.settings(Decoding), run.settings(Generation))
        self.broken = broken = Stage(self, preflight, problems, run.judge, screening.skip_broken)
        self.tasks = tasks = Stage(
            self, fit, run.backend, problems, broken, screening, limit, prompts, decodings
        )
        scored = TrialStage(
            self, score, tasks, prompts, decodings, name=target, rules=("score", "validate_score")
        )
        shown = (target, scored, tasks, problems, broken, prompts, decodings)
        self.last = ReportStage(
            self, render, *shown, provenance=run.provenance(*common, *own), target=target, files=FILES[target]
        )


class PromptsPlan(ScoringPlan):
    def __init__(self, run: Run) -> None:
        settings = run.settings(GivenPrompts)
        if settings.baseline not in (None, *settings.prompts):
            raise SelfshotError(f"`baseline` is {settings.baseline}: name one of `prompts`, or leave it out.")
        prompts = sorted(_prompts(run), key=lambda prompt: prompt.name != (settings.baseline or NO_PROMPT))
        decoding = fitted(run.settings(Decoding), run.backend.capabilities)
        super().__init__(run, "prompts", prompts, [decoding], settings)


class SweepPlan(ScoringPlan):
    def __init__(self, run: Run) -> None:
        settings, configured, can = run.settings(Sweep), run.settings(Decoding), run.backend.capabilities
        if not can.logprobs:
            raise SelfshotError("A server has no quota to sweep: set `server` to auto, or remove `base_url`.")
        searching = replace(configured, method="sampling" if configured.method == "sampling" else "hpb")
        decodings = [  # after the largest quota, the others find all their nodes in the store
            fitted(replace(searching, quota=quota, distance=distance, samples=None), can)
            for quota in sorted(set(settings.sweep_quotas), reverse=True)
            for distance in sorted(set(settings.sweep_distances), reverse=True)
        ]
        super().__init__(run, "sweep", _prompts(run), decodings, settings)


class GreedyPlan(ScoringPlan):
    def __init__(self, run: Run) -> None:
        bare = Given("no header", run.settings(Style).bare.template(), role="bare")
        super().__init__(
            run, "greedy", [bare], [Decoding("greedy", max_tokens=run.settings(Decoding).max_tokens)]
        )


def _prompts(run: Run) -> list[Given]:
    style, names = run.settings(Style).used, dict.fromkeys(run.settings(GivenPrompts).prompts)
    return [
        Given(NO_PROMPT, style.template(), role="none"),
        *(given.parse(run.text(n), n, style) for n in names),
    ]


def fit(
    backend: Backend,
    problems: ProblemSet,
    broken: list[Broken],
    screening: Screening,
    limit: int | None,
    prompts: list[Given],
    decodings: list[Decoding],
) -> list[Task]:
    for prompt in prompts:
        prompt.warn_of_options()
    tasks = given.unseen([p for p in prompts if p.role == "given"], screening.usable(problems, broken, limit))
    return fitting(
        backend, tasks, screening, lambda t: [p.template.request(t, decodings[0]) for p in prompts]
    )


def score(tasks: list[Task], prompts: list[Given], decodings: list[Decoding]) -> list[Assignment]:
    return [pair for d in decodings for p in prompts for pair in decoded(p.name, p.template, d, tasks)]


def render(
    folder: Path,
    target: str,
    scored: list[Judged],
    tasks: list[Task],
    problems: ProblemSet,
    broken: list[Broken],
    prompts: list[Given],
    decodings: list[Decoding],
    provenance: Provenance,
) -> None:
    """Make the tables, figures and report."""
    from selfshot.experiments.fewshot.report import publish  # its libraries are slow to import

    task_ids, known = [task.task_id for task in tasks], problems.load()
    judged = by_recipe(scored, task_ids)
    arms = tuple(
        arm_of(
            judged[label(p.name, d)],
            p.role,
            p.name,
            d,
            p.template.text,
            exported=target == "greedy",
            alias=baseline_alias(p.template) if p.role == "none" else "",
        )
        for p in prompts
        for d in reversed(decodings)
    )
    caveats = tuple(
        f"{prompt.name} was found with this model, on problems that are left out here. If the model solves "
        "those without a prompt, their absence flatters it: the run that found it corrects for that."
        for prompt in prompts
        if prompt.exported
        and prompt.exported.model == provenance.model
        and any(digest(problem.statement) in prompt.selected_on for problem in known.values())
    )
    completed, vacuous = provenance.completed(known, task_ids), vacuous_among(task_ids, broken)
    spent = usage.spent(scored)
    publish(Experiment(target, completed, arms, caveats=caveats, vacuous=vacuous, spent=spent), folder)
