"""The stages of `improve`: the plan says what each is handed, and its function what it does."""

from dataclasses import replace
from pathlib import Path

from selfshot.analysis.outputs import result_files
from selfshot.evaluation.record import Provenance
from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged
from selfshot.experiments.dividing import DividedTasks, prompt_of, screened
from selfshot.experiments.improve.optimizers import prompt_search_for
from selfshot.experiments.improve.record import Improvement
from selfshot.experiments.improve.settings import Improving
from selfshot.experiments.preflight import (
    Screening,
    showing_all_tests,
)
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding
from selfshot.models.tariff import Tariff
from selfshot.optimizers import calibration
from selfshot.optimizers.calibration import Calibrated
from selfshot.optimizers.prompts import FoundPrompts, PromptSearch
from selfshot.optimizers.race import Entrant, Race
from selfshot.optimizers.training import Training
from selfshot.problems import extraction
from selfshot.problems.settings import Dividing, Sources
from selfshot.problems.splitting import Splitter, TrainAndTest, set_aside
from selfshot.solvers.built_in import built_in_recipes, most_written, plain_search
from selfshot.solvers.confidence import UNFITTED
from selfshot.solvers.decode import Decode
from selfshot.solvers.given import Given
from selfshot.solvers.prompts import Style
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.recipe_file import Origin, own_recipe, parse_recipe
from selfshot.solvers.thoughts.card import Card
from selfshot.solvers.thoughts.solver import ThoughtSearch
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import JudgeSetup, Run
from selfshot.workflow.stage import Plan, Stage, TrialStage

FILES = [
    *("recipe.json", "prompt.json", "samples/chosen.jsonl", "samples/baseline.jsonl"),
    *("verified/training.jsonl", "verified/test.jsonl"),
    *result_files(["recipes", "changes", "race"], ["solved", "calibration"]),
]


class ImprovePlan(Plan):
    def __init__(self, run: Run) -> None:
        settings, style, decoding = run.settings(Improving), run.settings(Style), run.settings(Decoding)
        sources, dividing, screening = run.settings(Sources), run.settings(Dividing), run.settings(Screening)
        rule = TrainAndTest(dividing.train_share, dividing.split_seed or 0)
        training = (sources.train_problems, sources.validation_problems)
        super().__init__(
            run, problems := run.splitter(None) if settings.recipe else run.splitter(rule, *training)
        )
        prompt, model, self.prompt_search = prompt_of(run), run.backend, prompt_search_for(run)
        template = prompt.template if prompt else style.used.template()
        self.baseline = baseline = Decode(template, Decoding("greedy", max_tokens=decoding.max_tokens))
        self.recipes = recipes = [Recipe("greedy", baseline, programs=1)]
        provenance = run.provenance(screening, style, settings, dividing)
        provenance.configuration.update(max_tokens=decoding.max_tokens, seed=decoding.seed)
        provenance.configuration.update(train_problems=training[0], validation_problems=training[1])
        known = model.settings
        origin = Origin(known.model, known.revision, model.capabilities.remote, account=known.account)
        searching = replace(decoding, quota=settings.mean_quota)
        most, tariff = most_written(model.capabilities, searching), Tariff.of(model.settings)
        self.race = race = Race(settings.race_tokens, settings.mean_quota, most, tariff, settings.mean_cost)
        rivals = self._rivals(settings, searching)

        fitted = (screening, baseline, prompt, self.prompt_search is not None)
        self.tasks = tasks = Stage(self, split, problems, run.judge, model, *fitted, name="improve_split")
        found: object = FoundPrompts()
        piloted: object = []
        finished: object = []
        if settings.recipe:
            named = [(each, None) for each in rivals if each.name.lower() == settings.recipe.lower()]
            recipe, own = named[0] if named else parse_recipe(run.text(settings.recipe), settings.recipe)
            recipes.append(replace(recipe, name="given") if recipe.name == recipes[0].name else recipe)
            origin = own or origin
            entrants: object = [Entrant(recipes[-1].name)]
            holds = own and own.is_of(model)
            calibrated: object = Calibrated(recipe.confidence if holds and recipe.confidence else UNFITTED)
        else:
            recipes += rivals if settings.race == "all" else []
            if self.prompt_search:
                needs = (problems, run.judge, model, tasks, baseline, self.prompt_search)
                found = Stage(
                    self, find_prompts, *needs, name="improve_prompts", causes=[extraction.METHOD_VERSION]
                )
            piloted = TrialStage(self, pilot, tasks, recipes, found, race, name="improve_pilot")
            finished = TrialStage(self, final, tasks, recipes, found, race, piloted, name="improve_final")
            entrants = Stage(self, choose, recipes, found, race, piloted, finished, name="improve_choose")
            winner = (recipes, found, entrants, settings.confidence_tokens)
            calibrated = Stage(
                self,
                calibrate,
                *(problems, run.judge, model, tasks, *winner),
                name="improve_confidence",
                causes=[extraction.METHOD_VERSION],
            )
        tested = TrialStage(self, test, tasks, recipes, found, entrants, calibrated, name="improve_test")
        self.last = ReportStage(
            self,
            render,
            *(problems, tasks, model, settings.export_test, prompt, recipes, found, entrants),
            *(calibrated, piloted, finished, tested, race, origin),
            provenance=provenance,
            target="improve",
            files=FILES,
        )

    def _rivals(self, settings: Improving, decoding: Decoding) -> list[Recipe]:
        template, can = self.baseline.template, self.run.backend.capabilities
        rivals = built_in_recipes(template, can, decoding)
        if settings.thought_ranker:
            path = Path(settings.thought_ranker).expanduser().absolute()
            card, _ = Card.read_trained(path)
            search = plain_search(template, can, decoding)
            rivals.append(Recipe("thought", ThoughtSearch(str(path), card.prompting, search), 1))
        return rivals + [own_recipe(name, template) for name in dict.fromkeys(settings.solvers)]


def split(
    problems: Splitter,
    judge: JudgeSetup,
    backend: Backend,
    screening: Screening,
    baseline: Decode,
    prompt: Given | None,
    finds_prompts: bool,
) -> DividedTasks:
    tasks = screened(problems, judge, backend, screening, baseline, prompt)
    if not finds_prompts:
        return tasks
    racing, for_prompts = set_aside(tasks.training)
    return replace(tasks, training=racing, for_prompts=tuple(for_prompts))


def find_prompts(
    problems: Splitter,
    judge: JudgeSetup,
    backend: Backend,
    tasks: DividedTasks,
    baseline: Decode,
    prompt_search: PromptSearch,
) -> FoundPrompts:
    known = problems.load()
    own = {task.task_id: known[task.task_id] for task in tasks.for_prompts}
    with Session(backend, judge.open(problems.origins())) as session:
        return prompt_search.run(
            Recipe("greedy", baseline), Training(session, own, [*tasks.test, *tasks.training])
        )


def pilot(tasks: DividedTasks, recipes: list[Recipe], found: FoundPrompts, race: Race) -> list[Assignment]:
    return race.pilot(found.joining(recipes), tasks.training)


def final(
    tasks: DividedTasks, recipes: list[Recipe], found: FoundPrompts, race: Race, pilot: list[Judged]
) -> list[Assignment]:
    return race.final(found.joining(recipes), tasks.training, pilot)


def choose(
    recipes: list[Recipe], found: FoundPrompts, race: Race, pilot: list[Judged], final: list[Judged]
) -> list[Entrant]:
    return race.choose(found.joining(recipes), pilot + final)


def calibrate(
    problems: Splitter,
    judge: JudgeSetup,
    backend: Backend,
    tasks: DividedTasks,
    recipes: list[Recipe],
    found: FoundPrompts,
    entrants: list[Entrant],
    budget: int,
) -> Calibrated:
    with Session(backend, judge.open(problems.origins())) as session:
        training = Training.on(session, problems.load(), tasks.training)
        return calibration.calibrate(entrants[0].of(found.joining(recipes)), training, budget)


def test(
    tasks: DividedTasks,
    recipes: list[Recipe],
    found: FoundPrompts,
    entrants: list[Entrant],
    calibrated: Calibrated,
) -> list[Assignment]:
    tested = _tested(found.joining(recipes), entrants, calibrated)
    return [(recipe, task) for recipe in tested for task in tasks.test]


def render(
    folder: Path,
    problems: Splitter,
    tasks: DividedTasks,
    backend: Backend,
    export_test: bool | None,
    prompt: Given | None,
    recipes: list[Recipe],
    found: FoundPrompts,
    entrants: list[Entrant],
    calibrated: Calibrated,
    pilot: list[Judged],
    final: list[Judged],
    tested: list[Judged],
    race: Race,
    origin: Origin,
    provenance: Provenance,
) -> None:
    """Make the tables, figures and report."""
    from selfshot.experiments.improve.exports import export, export_verified
    from selfshot.experiments.improve.report import publish  # its libraries are slow to import

    known, task_ids = problems.load(), [task.task_id for task in tasks.test]
    recipes = found.joining(recipes)
    winner = entrants[0].of(recipes)  # one that was given keeps its own confidence, whatever the model
    improvement = Improvement(
        provenance.completed(known, [*task_ids, *showing_all_tests(problems.division.test)]),
        known,
        task_ids,
        _tested(recipes, entrants, calibrated),
        calibrated.of(winner) if pilot else winner,
        calibrated,
        tested,
        pilot + final,
        race.standings(recipes, pilot + final) if pilot else {},
        race,
        tasks.source,
        tasks.overlapping,
        found,
        prompt,
        tasks.known,
        tasks.vacuous,
        tasks.shown,
    )
    export(improvement, publish(improvement, origin, folder), origin, backend, folder)
    export_verified(improvement, problems.main.settings, export_test, folder)


def _tested(recipes: list[Recipe], entrants: list[Entrant], calibrated: Calibrated) -> list[Recipe]:
    """The baseline, and then the entrants. The winner may be either."""
    tested = [recipes[0], *(entrant.of(recipes) for entrant in entrants if entrant.name != recipes[0].name)]
    return [calibrated.of(each) if each.name == entrants[0].name else each for each in tested]
