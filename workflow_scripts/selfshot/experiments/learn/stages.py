"""The stages of `learn`: the plan says what each is handed, and its function what it does."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from selfshot.analysis.outputs import result_files
from selfshot.analysis.words import count
from selfshot.errors import SelfshotError, TooFewSolved
from selfshot.evaluation.record import Provenance
from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged
from selfshot.experiments.dividing import OwnPrompt, prompt_of, screened
from selfshot.experiments.learn.record import GREEDY, SEARCH, History, Learned, Tasks
from selfshot.experiments.learn.settings import Learning
from selfshot.experiments.preflight import Screening, find_broken, fitting
from selfshot.files import digest, read_records, write_records, writing
from selfshot.models.backend import Backend
from selfshot.models.local.card import describe
from selfshot.models.local.identity import ADAPTER_CONFIG
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Decoding
from selfshot.optimizers import calibration
from selfshot.optimizers.calibration import Calibrated
from selfshot.optimizers.training import Training
from selfshot.optimizers.tune.lessons import lessons
from selfshot.optimizers.tune.programs import Gatherer, Verified, select
from selfshot.optimizers.tune.settings import Tuning
from selfshot.problems import ProblemSettings, Task, extraction, identity
from selfshot.problems.loading import ProblemSet
from selfshot.problems.overlap import Seen
from selfshot.problems.settings import Sources
from selfshot.problems.splitting import Splitter, TrainAndTest, WithValidation
from selfshot.search.backends import open_generator
from selfshot.solvers.built_in import built_in_recipes, with_quota
from selfshot.solvers.decode import Decode
from selfshot.solvers.given import Given
from selfshot.solvers.prompts import Style, Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher
from selfshot.workflow.publication import ReportStage, folder_of
from selfshot.workflow.run import JudgeSetup, Run
from selfshot.workflow.stage import METHOD_VERSION, Model, Plan, Precondition, Stage, Trained, TrialStage

FILES = [
    *(
        "recipe.json",
        "training.jsonl",
        "samples/chosen.jsonl",
        "samples/baseline.jsonl",
        "model/",
        "adapter/",
    ),
    *result_files(["arms", "rounds", "second"], ["rounds", "calibration"]),
]
WEIGHTS = "weights"  # a round's, in its stage's folder
DONE = "done.jsonl"  # stands for a folder of weights, whose files depend on the model
FEWEST_PROGRAMS = 4
PASSING = 4  # programs to find that pass the examples, for each that is wanted: many fail the other tests
MOST_QUOTAS = 4  # that one unsolved problem gets


class LearnPlan(Plan):
    def __init__(self, run: Run) -> None:
        self.settings = settings = run.settings(Learning)
        self.tuning = tuning = run.settings(Tuning)
        style, decoding, sources = run.settings(Style), run.settings(Decoding), run.settings(Sources)
        rule = WithValidation(TrainAndTest(1 - settings.test_share, sources.split_seed or 0))
        super().__init__(
            run, problems := run.splitter(rule, sources.train_problems, sources.validation_problems)
        )
        self.weights = base = self._weights()
        prompt, screening = prompt_of(run), run.settings(Screening)
        template = prompt.template if prompt else style.used.template()
        self.baseline = baseline = Decode(template, Decoding("greedy", max_tokens=decoding.max_tokens))
        self.search = searcher = _search(template, base or run.backend, decoding)
        recipes = [Recipe(SEARCH, searcher, programs=1), Recipe(GREEDY, baseline, programs=1)]
        fits = Precondition(lambda _: self._require_means())
        screen = (problems, run.judge, run.backend, screening, baseline, prompt, fits)
        self.tasks = tasks = Stage(self, split, *screen, name="learn_split")

        def validated(model: Model, trained: Stage | None) -> Stage:
            return TrialStage(self, validation, tasks, recipes, trained, model=model, name="learn_validation")

        searches: list[Stage] = []
        sets: list[Stage] = []
        trainings: list[Stage] = []
        history = [validated(base, None)] if base else []
        model: Model = run.backend
        for _ in range(settings.rounds if base else 1):
            each = _search(template, base if base and sets else run.backend, decoding)
            gatherer = replace(each, passers=PASSING * settings.programs_per_problem)
            earlier: object = sets[-1] if sets else []
            stopping = (list(history), settings.patience) if sets else ([], 1)
            given = (tasks, gatherer, settings.round_quota, earlier, *stopping)
            searches.append(TrialStage(self, search, *given, model=model, name="learn_search"))
            given_set = (problems, run.judge, earlier, searches[-1], settings.programs_per_problem)
            sets.append(Stage(self, build_set, *given_set, name="learn_set"))
            if base:
                taught = (base, tuning, decoding.seed, tasks, baseline, earlier, sets[-1])
                trainings.append(Stage(self, train, *taught, model=base, name="learn_train", files=[DONE]))
                model = Trained(trainings[-1], WEIGHTS, base)
                history.append(validated(model, trainings[-1]))

        models: list[Model] = [base or run.backend]
        exported = None
        if base:
            exported = Stage(
                self, export, base, trainings, history, model=base, name="learn_export", files=[DONE]
            )
            models.append(Trained(exported, "model", base))
        first = with_quota(_search(template, run.backend, decoding), settings.round_quota)
        calibrated = Stage(
            self,
            calibrate,
            *(problems, run.judge, tasks, run.backend, first, base, recipes[0], trainings, history),
            model=base,
            name="learn_confidence",
            causes=[searches[0], extraction.METHOD_VERSION],
        )
        tests = [
            TrialStage(self, test, tasks, recipes, calibrated, model=each, name="learn_test", causes=sets[:1])
            for each in models
        ]
        second, seconds = None, []
        if settings.second_problems and base:
            second = run.problem_set(
                ProblemSettings(settings.second_problems, run.problems.settings.mbpp_template)
            )
            needs = (second, problems, run.judge, base, baseline)
            others = Stage(self, split_second, *needs, name="learn_second_split")
            seconds = [
                TrialStage(
                    self, test_second, others, recipes[1], model=each, problems=second, name="learn_second"
                )
                for each in models
            ]
        provenance = run.provenance(screening, style, run.settings(OwnPrompt), settings, tuning)
        provenance.configuration.update(
            {key: getattr(decoding, key) for key in ("quota", "distance", "max_tokens", "seed")},
            **{key: getattr(sources, key) for key in ("train_problems", "validation_problems", "split_seed")},
        )
        self.last = ReportStage(
            self,
            render,
            *(problems, tasks, models[0], recipes, searches, sets, history, exported, tests, second, seconds),
            calibrated,
            provenance=provenance,
            target="learn",
            files=FILES,
        )

    def _weights(self) -> Backend | None:
        """The model that is trained."""
        run, name = self.run, self.settings.weights
        if name and not run.backend.capabilities.remote:
            raise SelfshotError("`weights` is for a served model: set `base_url`, or name them as `model`.")
        if run.backend.capabilities.remote and not name:
            return None
        local = dict.fromkeys(("base_url", "server", "tokenizer", "revision")) | {"model": name}
        base = run.variant("weights", local).backend if name else run.backend
        results = folder_of("learn", run.results)
        if Path(base.settings.model).resolve().is_relative_to(results.resolve()):
            raise SelfshotError(
                f"This run would replace {base.settings.model}, which it starts from: copy that out of "
                f"{results}, or set another `results`."
            )
        return base

    def _require_means(self) -> None:
        if self.weights:
            self.weights.fetch()
            if not self.run.allowance.cluster_jobs:  # there the job asks for it
                self.tuning.require_means(self.weights.settings)

    @property
    def threads(self) -> int:
        """Of a training job. The next round waits for it, so on a CPU it takes every core."""
        model = (self.weights or self.run.backend).settings
        return max(model.threads, self.run.allowance.judges(1, 1) if model.device == "cpu" else 1)

    @property
    def gpus(self) -> int:
        return self.tuning.tune_gpus if self.weights and self.weights.settings.device == "cuda" else 0

    @property
    def memory_mb(self) -> int:
        need = self.tuning.memory_mb(self.weights.settings) if self.weights else None
        return max(self.run.running.job_memory_mb, need or 0)


def _search(template: Template, model: Backend, decoding: Decoding) -> Searcher:
    solver = built_in_recipes(template, model.capabilities, decoding)[0].solver
    assert isinstance(solver, Searcher)
    return solver


def split(
    problems: Splitter,
    judge: JudgeSetup,
    backend: Backend,
    screening: Screening,
    baseline: Decode,
    prompt: Given | None,
    trainable: Precondition,
) -> Tasks:
    trainable.check([])
    divided = screened(problems, judge, backend, screening, baseline, prompt)
    training = [task for task in divided.training if task.task_id in problems.division.train]
    validating = [task for task in divided.training if task.task_id in problems.division.validation]
    if not (training and validating):
        raise SelfshotError(
            f"No {'validation' if training else 'training'} problem is left: give more problems, "
            "or `train_problems` and `validation_problems`."
        )
    return Tasks(replace(divided, training=[]), training, validating)


def search(
    tasks: Tasks,
    searcher: Searcher,
    quota: int,
    known: list[Verified],
    history: list[list[Judged]],
    patience: int,
) -> list[Assignment]:
    solved = {each.task_id for each in known}
    unsolved = [task for task in tasks.training if task.task_id not in solved]
    if not unsolved or History(history).has_stopped(patience):
        return []
    quota = min(MOST_QUOTAS * quota, quota * len(tasks.training) // len(unsolved))
    gatherer = Gatherer(with_quota(searcher, quota))
    return [(Recipe("gather", gatherer), task) for task in unsolved]


def build_set(
    problems: Splitter, judge: JudgeSetup, known: list[Verified], searched: list[Judged], most: int
) -> list[Verified]:
    if not searched:
        return known
    with judge.open() as opened:
        programs = known + select(searched, problems.load(), opened, most)
    if len(programs) < FEWEST_PROGRAMS:
        raise TooFewSolved(
            f"The search of {count(len(searched), 'training problem')} gave "
            f"{count(len(programs), 'verified program')}, and training needs {FEWEST_PROGRAMS}: "
            "raise `round_quota`, or give easier problems or a stronger `model`."
        )
    return programs


def train(
    folder: Path,
    base: Backend,
    tuning: Tuning,
    seed: int,
    tasks: Tasks,
    prompt: Decode,
    before: list[Verified],
    programs: list[Verified],
) -> None:
    """Each round starts from the untrained model, so one that found nothing new has nothing to train."""
    if programs == before:
        write_records(folder / DONE, "weights", [])
        return
    by_name, options = {task.task_id: task for task in tasks.training}, base.settings.chat_template_kwargs
    vocabulary = Vocabulary(describe(base.settings))
    taught = lessons(programs, by_name, prompt, vocabulary, options or {}, tuning.tune_epochs, seed)
    if not taught:
        raise TooFewSolved("No verified program continues its problem's prompt: set `format=chat`.")
    job = digest(METHOD_VERSION, base.key, base.settings.model, tuning.significant(), taught, seed)
    if done := _weights_of(job, folder.parent):
        with writing(folder / WEIGHTS):
            shutil.copytree(done, folder / WEIGHTS, dirs_exist_ok=True)
    else:
        # OpenMP's threads spin for milliseconds at each barrier, which is ruinous where a core is shared.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        from selfshot.optimizers.tune import training  # torch is slow to import

        training.train(training.Job(base.settings, tuning, taught, seed), folder / WEIGHTS)
    write_records(folder / DONE, "weights", [job])


def _weights_of(job: str, intermediates: Path) -> Path | None:
    """A setting such as `patience` or `quota` gives a round another folder, but seldom another set."""
    for done in sorted(intermediates.glob(f"learn_train-*/{DONE}")):
        if job in read_records(done, "weights", str) and done.with_name(WEIGHTS).is_dir():
            return done.with_name(WEIGHTS)
    return None


def validation(tasks: Tasks, recipes: list[Recipe], trained: Path | None) -> list[Assignment]:
    if trained and not (trained / WEIGHTS).is_dir():
        return []
    return [(recipe, task) for recipe in recipes for task in tasks.validation]


def export(folder: Path, base: Backend, trainings: list[Path], history: list[list[Judged]]) -> None:
    from selfshot.models.local.loading import load_weights  # torch is slow to import
    from selfshot.optimizers.tune.saving import save_model

    chosen = trainings[(best := History(history).best) - 1] / WEIGHTS
    settings = replace(base.settings, model=str(chosen), revision=None)
    save_model(load_weights(settings), settings, folder / "model")
    with writing(adapter := folder / "adapter"):
        shutil.rmtree(adapter, ignore_errors=True)
        if (chosen / ADAPTER_CONFIG).is_file():
            shutil.copytree(chosen, adapter)
    write_records(folder / DONE, "weights", [best])


def calibrate(
    problems: Splitter,
    judge: JudgeSetup,
    tasks: Tasks,
    backend: Backend,
    first: Searcher,
    base: Backend | None,
    recipe: Recipe,
    trainings: list[Path],
    history: list[list[Judged]],
) -> Calibrated:
    """A trained model has memorised the training problems, so the fit is to the first round's stored search.

    The validation problems then try it on the model that is recommended.
    """
    known, rounds = problems.load(), History(history)
    with Session(backend, judge.open(problems.origins())) as session:
        fitted = calibration.fit(replace(recipe, solver=first), Training.on(session, known, tasks.training))
    if not base:
        return replace(fitted, trials=())  # the first round has counted them
    if rounds.is_gain:
        chosen = trainings[rounds.best - 1] / WEIGHTS
        base = open_generator(replace(base.settings, model=str(chosen), revision=None))
    with Session(base, judge.open(problems.origins())) as session:
        return calibration.carry_over(fitted, recipe, Training.on(session, known, tasks.validation))


def test(tasks: Tasks, recipes: list[Recipe], calibrated: Calibrated) -> list[Assignment]:
    return [
        (recipe, task) for recipe in (calibrated.of(recipes[0]), *recipes[1:]) for task in tasks.divided.test
    ]


def split_second(
    second: ProblemSet, problems: Splitter, judge: JudgeSetup, backend: Backend, baseline: Decode
) -> list[Task]:
    """Problems like those that train or validate are left out here, so that the rounds owe it nothing."""
    seen, division = Seen(), problems.division
    for name, problem in (division.train | division.validation).items():
        seen.add([(identity(replace(problem, task_id=name.partition("/")[2])), problem.statement)])
    if not (new := {n: p for n, p in second.load().items() if not seen.has(identity(p), p.statement)}):
        raise SelfshotError("Every one of `second_problems` is like a training problem: give another set.")
    broken = {each.task_id for each in find_broken(new, judge, True)}
    sound = [problem.task for name, problem in new.items() if name not in broken]
    return fitting(backend, sound, Screening(skip_unfit=True), lambda task: [baseline.request(task)])


def test_second(tasks: list[Task], recipe: Recipe) -> list[Assignment]:
    return [(recipe, task) for task in tasks]


def render(
    folder: Path,
    problems: Splitter,
    tasks: Tasks,
    base: Backend,
    recipes: list[Recipe],
    searches: list[list[Judged]],
    sets: list[list[Verified]],
    history: list[list[Judged]],
    exported: Path | None,
    tests: list[list[Judged]],
    second: ProblemSet | None,
    seconds: list[list[Judged]],
    calibrated: Calibrated,
    provenance: Provenance,
) -> None:
    from selfshot.experiments.learn.exports import export_files  # its libraries are slow to import
    from selfshot.experiments.learn.report import publish

    known = problems.load()
    run = Learned(
        provenance.completed(known, [task.task_id for task in tasks.divided.test]),
        known,
        tasks,
        base.settings,
        recipes,
        searches,
        sets,
        History(history),
        tests,
        second,
        seconds,
        calibrated,
    )
    export_files(run, publish(run, folder), exported, folder)
