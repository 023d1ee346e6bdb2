"""What a finished `improve` knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from selfshot.analysis import usage
from selfshot.evaluation.record import Arm, Evaluation, Provenance, arm_of, by_recipe
from selfshot.evaluation.trials import Judged
from selfshot.models.requests import Cost, Decoding
from selfshot.optimizers.calibration import Calibrated
from selfshot.optimizers.prompts import FoundPrompts
from selfshot.optimizers.race import Race, Standings
from selfshot.optimizers.sizing import Priced
from selfshot.problems import Problem
from selfshot.solvers.decode import Decode
from selfshot.solvers.given import Given
from selfshot.solvers.recipe import Recipe


@dataclass(frozen=True)
class Improvement:
    provenance: Provenance
    problems: Mapping[str, Problem]  # training and test
    task_ids: Sequence[str]  # of the test problems
    recipes: Sequence[Recipe]  # that were tested, the baseline first
    chosen: Recipe
    calibrated: Calibrated
    tested: Sequence[Judged]
    raced: Sequence[Judged]
    standings: Standings  # empty where the recipe was given
    race: Race
    source: str  # of the training problems
    overlapping: int
    found: FoundPrompts
    prompt: Given | None  # the user's
    known: int  # test problems that were left out, as it had seen them
    vacuous: tuple[str, ...]
    all_shown: int  # test and training problems that were left out for showing all their tests

    @cached_property
    def trials(self) -> Mapping[str, Sequence[Judged]]:
        return by_recipe(self.tested, self.task_ids)

    @cached_property
    def arms(self) -> dict[str, Arm]:
        return {
            recipe.name: arm_of(
                self.trials[recipe.name],
                "recipe" if place else "none",
                recipe.name,
                _decoding(recipe) or _decoding(self.recipes[0]) or Decoding(),
                exported=recipe.name == self.chosen.name,
            )
            for place, recipe in enumerate(self.recipes)
        }

    @cached_property
    def priced(self) -> dict[str, list[Priced]]:
        """The test's scores with their costs, by recipe."""
        return {n: [Priced.of_trial(t, self.race.tariff) for t in own] for n, own in self.trials.items()}

    def cost(self, arm: Arm) -> float:
        """For a test problem, on average."""
        return fmean(score.cost for score in self.priced[arm.name])

    @property
    def baseline(self) -> Arm:
        return self.arms[self.recipes[0].name]

    @property
    def winner(self) -> Arm:
        return self.arms[self.chosen.name]

    @property
    def exported(self) -> tuple[Arm, Decode]:
        """The prompt that was tested alone and is the same for every problem. Without one, the baseline."""
        return [(self.arms[r.name], r.solver) for r in self.recipes if type(r.solver) is Decode][-1]

    @property
    def added_tokens(self) -> float:
        """The prompt tokens that it adds to a call."""
        pairs = zip(self.exported[0].scores, self.baseline.scores, strict=True)
        return round(fmean(new.prompt_tokens - old.prompt_tokens for new, old in pairs), 1)

    @property
    def evaluation(self) -> Evaluation:
        spent = Cost.total(
            [self.found.own_cost, usage.spent([*self.raced, *self.calibrated.trials, *self.tested])]
        )
        arms = tuple(self.arms.values())
        chosen = list(self.arms).index(self.chosen.name)
        found = Evaluation("improve", self.provenance, arms, vacuous=self.vacuous, delivers=chosen)
        return replace(
            found, spent=spent, rewriting=self.found.rewriting_cost if self.found.rewriter else None
        )

    @property
    def with_examples(self) -> int:
        return sum(bool(self.problems[name].examples) for name in self.task_ids)

    @cached_property
    def shown(self) -> float | None:
        """The share of a test problem's tests that its examples show, on average."""
        shares = [share for name in self.task_ids if (share := self.problems[name].shown_share) is not None]
        return fmean(shares) if shares else None


def _decoding(recipe: Recipe) -> Decoding | None:
    found = getattr(recipe.solver, "decoding", None)
    return found if isinstance(found, Decoding) else None
