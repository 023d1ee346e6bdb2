"""What a run of `learn` has come to: when to stop, which round to choose, and the arms of the test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from selfshot.analysis import usage
from selfshot.evaluation.record import Arm, Evaluation, Provenance, arm_of, by_recipe
from selfshot.evaluation.trials import Judged, Solved
from selfshot.experiments.dividing import DividedTasks
from selfshot.models.requests import Cost
from selfshot.models.settings import ModelSettings
from selfshot.optimizers.calibration import Calibrated
from selfshot.optimizers.training import has_passed
from selfshot.optimizers.tune.programs import Verified
from selfshot.problems import Problem, Task
from selfshot.problems.loading import ProblemSet
from selfshot.solvers.decode import Decode
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher

SEARCH, GREEDY = "search", "greedy"  # the recipes' names


@dataclass(frozen=True)
class Tasks:
    divided: DividedTasks
    training: list[Task]
    validation: list[Task]


def solved(trials: Sequence[Judged], recipe: str) -> int:
    return sum(has_passed(each) for each in trials if each.trial.label == recipe)


@dataclass(frozen=True)
class History:
    validations: Sequence[
        Sequence[Judged]
    ]  # the untrained model's, then each round's; empty if it did nothing

    @property
    def scores(self) -> list[tuple[int, int]]:
        """Greedy decoding only breaks the search's ties."""
        return [(solved(each, SEARCH), solved(each, GREEDY)) for each in self.validations if each]

    def has_stopped(self, patience: int) -> bool:
        searched = [score for score, _ in self.scores]
        if len(searched) < len(self.validations):
            return True
        return bool(searched) and len(searched) - 1 - searched.index(max(searched)) >= patience

    @property
    def best(self) -> int:
        """The best round, counted from 1, or 0 if there was none. Of equals, the later has seen more."""
        scores = self.scores
        return max(range(1, len(scores)), key=lambda number: (scores[number], number), default=0)

    @property
    def is_gain(self) -> bool:
        return bool(self.best) and self.scores[self.best][0] > self.scores[0][0]


@dataclass(frozen=True)
class Learned:
    provenance: Provenance
    problems: Mapping[str, Problem]
    tasks: Tasks
    base: ModelSettings  # of the untrained model
    recipes: Sequence[Recipe]  # the search, and greedy decoding
    searches: Sequence[Sequence[Judged]]  # by round
    sets: Sequence[Sequence[Verified]]  # by round
    history: History
    tests: Sequence[Sequence[Judged]]  # of the untrained model, and of the trained one if there is one
    second: ProblemSet | None
    seconds: Sequence[Sequence[Judged]]  # as `tests`
    calibrated: Calibrated  # for the model that is recommended

    @property
    def programs(self) -> Sequence[Verified]:
        """Those that the chosen round was trained on."""
        return self.sets[max(self.history.best, 1) - 1]

    @property
    def search(self) -> Searcher:
        solver = self.recipes[0].solver
        assert isinstance(solver, Searcher)
        return solver

    @cached_property
    def evaluation(self) -> Evaluation:
        """Its arms are the search's, untrained and trained, and then greedy decoding's."""
        arms = self._arms(self.recipes, self.tests, self.provenance)
        validations: list[list[Solved]] = [list(each) for each in self.history.validations]
        if validations:
            validations[self.history.best if self.history.is_gain else 0] += self.calibrated.trials
        stages = [*self.searches, *validations, *self.tests, *self.seconds]
        if self.provenance.is_served and self.history.best:
            stages = stages[:1]  # the rest was not paid for
        # Equal requests to two models are two searches, so each stage is counted alone.
        spent = Cost.total(map(usage.spent, stages))
        delivers, vacuous = int(self.history.is_gain), self.tasks.divided.vacuous
        return Evaluation("learn", self.provenance, arms, vacuous=vacuous, spent=spent, delivers=delivers)

    @cached_property
    def forgetting(self) -> Evaluation | None:
        if not self.second:
            return None
        problems, tried = self.second.load(), {each.trial.task_id for each in self.seconds[0]}
        known = replace(self.provenance, problems=self.second.settings.problems, data_hash=self.second.key)
        known = known.completed(problems, [name for name in problems if name in tried])
        return Evaluation("learn", known, self._arms(self.recipes[1:], self.seconds, known))

    def _arms(
        self, recipes: Sequence[Recipe], tests: Sequence[Sequence[Judged]], known: Provenance
    ) -> tuple[Arm, ...]:
        base, arms = self.base.model, list[Arm]()
        models = {"untrained": None if base == known.model else base, "trained": f"{base} (trained)"}
        for recipe in recipes:
            solver = recipe.solver
            assert isinstance(solver, Searcher | Decode)
            for (state, model), trials in zip(models.items(), tests, strict=False):
                own = by_recipe(trials, known.problem_hashes)[recipe.name]
                name, role = f"{state} {recipe.name}", "recipe" if arms else "none"
                arm = arm_of(
                    own, role, name, solver.decoding, solver.template.text, exported=recipe.name == SEARCH
                )
                arms.append(replace(arm, model=model))
        return tuple(arms)
