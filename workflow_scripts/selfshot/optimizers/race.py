"""Choose a recipe on training problems: all run a pilot, and those not clearly behind run a final."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev

from selfshot.errors import SelfshotError
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged, Score
from selfshot.models.tariff import Tariff
from selfshot.optimizers.optimizer import Learned
from selfshot.optimizers.sizing import DEEPEST, Priced, Spending
from selfshot.optimizers.training import Training
from selfshot.problems import Task
from selfshot.solvers.built_in import with_quota
from selfshot.solvers.decode import Decode
from selfshot.solvers.nearest import Pool
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher

PILOT_SHARE = 1 / 3  # of the budget
MARGIN = 1.5  # standard errors by which a recipe is clearly behind: three problems to none, or five to one
PROMPTS = 3  # that a recipe reads for a problem, about
BRANCH = 12  # tokens that HPB takes from one call to a server, about
PLAIN_PROMPT = 200  # characters that are too few to count

Standings = Mapping[str, Sequence[Priced]]  # by recipe, the baseline first, then by preference


@dataclass(frozen=True)
class Entrant:
    """A recipe that goes on to the test problems."""

    name: str
    quota: int | None = None  # in place of its own

    def of(self, recipes: Sequence[Recipe]) -> Recipe:
        (recipe,) = (each for each in recipes if each.name == self.name)
        if self.quota is None or not isinstance(search := recipe.solver, Searcher):
            return recipe
        return replace(recipe, solver=with_quota(search, self.quota))


@dataclass(frozen=True)
class Race:
    """Gives the winner, and then the rivals to test beside it."""

    budget: int  # in tokens, for all recipes together
    mean_quota: int
    most_written: int  # by one recipe for one problem
    tariff: Tariff = field(default_factory=Tariff)
    mean_cost: float | None = None  # for a problem, by the tariff

    def optimize(self, recipes: Sequence[Recipe], training: Training) -> Learned:
        judged = training.judged(self.pilot(recipes, training.tasks))
        judged += training.judged(self.final(recipes, training.tasks, judged))
        return Learned([entrant.of(recipes) for entrant in self.choose(recipes, judged)])

    def pilot(self, recipes: Sequence[Recipe], tasks: Sequence[Task]) -> list[Assignment]:
        """Nothing is known yet, so the cost is reckoned, at 3 characters a token."""
        statement = fmean(len(task.statement) for task in tasks)
        reading = fmean((statement + _prompt_length(each)) * (self._prompts(each) / 3) for each in recipes)
        cost, worst = (len(recipes) * (reading + written) for written in (self.mean_quota, self.most_written))
        if cost > self.budget:
            raise SelfshotError(
                f"One problem costs the {len(recipes)} recipes about {cost:,.0f} tokens, and `race_tokens` "
                f"is {self.budget:,}: raise it, or lower `mean_quota`."
            )
        size = max(1, int(min(PILOT_SHARE * self.budget / cost, self.budget / worst)))
        return [(recipe, task) for task in tasks[:size] for recipe in recipes]

    def _prompts(self, recipe: Recipe) -> float:
        """How often it reads a problem's prompt. A server is sent it for each branch of HPB."""
        is_hpb = isinstance(recipe.solver, Searcher) and recipe.solver.decoding.method == "hpb"
        is_served = self.tariff.unit != "passes"
        return max(PROMPTS, self.mean_quota / BRANCH) if is_hpb and is_served else PROMPTS

    def final(
        self, recipes: Sequence[Recipe], tasks: Sequence[Task], pilot: Iterable[Judged]
    ) -> list[Assignment]:
        scores = self.standings(recipes, pilot)
        left, start = finalists(levelled(recipes, scores, self.mean_cost)), len(scores[recipes[0].name])
        more = tasks[start : start + final_size(scores, left, self.budget)]
        return [(recipe, task) for task in more for recipe in recipes if recipe.name in left]

    def choose(self, recipes: Sequence[Recipe], judged: Iterable[Judged]) -> list[Entrant]:
        return entrants(recipes, self.standings(recipes, judged), self.mean_quota, self.mean_cost)

    def standings(self, recipes: Sequence[Recipe], judged: Iterable[Judged]) -> dict[str, list[Priced]]:
        scores: dict[str, list[Priced]] = {recipe.name: [] for recipe in recipes}
        for each in sorted(judged, key=lambda each: each.trial.task_id):
            scores[each.trial.label].append(Priced.of_trial(each, self.tariff))
        return scores


def levelled(recipes: Sequence[Recipe], race: Standings, mean_cost: float | None) -> Standings:
    """The standings, had no search cost more than the first with its prompt, and none than `mean_cost`."""
    limit, stopping, ran = mean_cost or math.inf, _stopping(recipes), _longest(race)
    levels: dict[str, float] = {}  # by prompt
    level = dict(race)
    for name in race:
        spending = _spending(race, name)
        if (spending.least if name in stopping else spending.mean) > limit:  # no quota would do
            level[name] = Spending(race[name], next(iter(race.values()))).greedy
        elif name in stopping and name in ran:
            level[name] = spending.cut(levels.setdefault(_prompt(race, name), min(spending.mean, limit)))
    return level


def tokens(scores: Iterable[Priced]) -> int:
    return sum(score.tokens for score in scores)


def solved(scores: Iterable[Score]) -> set[str]:
    return {score.task_id for score in scores if score.correct}


def final_size(pilot: Standings, finalists: Sequence[str], budget: int) -> int:
    """As many problems as the rest of the budget pays for, if each costs what the dearest so far did."""
    dearest = max(map(tokens, zip(*(pilot[name] for name in finalists), strict=True)))
    return max(0, budget - sum(map(tokens, pilot.values()))) // max(dearest, 1)


def finalists(pilot: Standings) -> list[str]:
    """The baseline is always one."""
    return list(dict.fromkeys([next(iter(pilot)), *_contenders(pilot)]))


def winner(race: Standings) -> str:
    """On a few dozen problems the leader is often only the luckiest, so it must lead clearly to be taken."""
    baseline, ran = next(iter(race)), _longest(race)
    beaten = len(solved(race[baseline]))
    return next((name for name in _contenders(ran) if len(solved(ran[name])) > beaten), baseline)


def entrants(
    recipes: Sequence[Recipe], race: Standings, mean_quota: int, mean_cost: float | None = None
) -> list[Entrant]:
    """The winner, the best HPB and plain sampling, and the best prompt, with quotas that cost alike."""
    searches = {recipe.name: recipe.solver for recipe in recipes if isinstance(recipe.solver, Searcher)}
    level = levelled(recipes, race, mean_cost)
    names = [winner(level)]
    own = {name: each for name, each in searches.items() if not _prompt(race, name)}
    hpb = [name for name, each in own.items() if each.decoding.method == "hpb"]
    sampling = [
        n for n, each in own.items() if n not in hpb and (each.poses, each.passers) == (("given",), 1)
    ]
    for rivals in hpb, sampling:
        if rivals and names[0] not in rivals:
            ran = _longest({name: level[name] for name in rivals})
            names.append(max(ran, key=lambda name: len(solved(ran[name]))))
    names = list(dict.fromkeys([*names, *_best_prompt(recipes, race, names[0])]))
    quotas = _quotas(recipes, race, names[0], mean_quota, mean_cost)
    return [Entrant(name, quotas.get(name)) for name in names]


def _quotas(
    recipes: Sequence[Recipe], race: Standings, winner: str, mean_quota: int, mean_cost: float | None
) -> dict[str, int]:
    """Each search may cost `mean_cost`, or else what the first finalist with the winner's prompt does."""
    spending = {name: _spending(race, name) for name in _stopping(recipes)}
    if mean_cost is not None:
        return {n: int(mean_quota * s.scale(mean_cost - s.spare)) or 1 for n, s in spending.items()}
    quotas = {
        recipe.name: affordable(race[recipe.name], mean_quota)
        for recipe in recipes
        if isinstance(recipe.solver, Searcher) and recipe.solver.decoding.samples is None
    }
    alike = {name: race[name] for name in spending if _prompt(race, name) == _prompt(race, winner)}
    if not (first := next(iter(_longest(alike)), None)):
        return quotas
    allowed = spending.pop(first).at(quotas.get(first, mean_quota) / mean_quota)
    scales = {name: max(each.scale(allowed), 1 / DEEPEST) for name, each in spending.items()}
    return quotas | {name: round(mean_quota * scale) or 1 for name, scale in scales.items()}


def _prompt(race: Standings, name: str) -> str:
    """The recipe that is this search's prompt alone, or "" for the baseline's prompt."""
    alone = name.rpartition(" + ")[0]
    return alone if alone in race else ""


def _spending(race: Standings, name: str) -> Spending:
    alone = race.get(_prompt(race, name), ())
    return Spending(race[name], alone if len(alone) >= len(race[name]) else next(iter(race.values())))


def _stopping(recipes: Sequence[Recipe]) -> list[str]:
    """The searches that end at the first passing program, whose cost follows their quota."""
    return [r.name for r in recipes if isinstance(r.solver, Searcher) and r.solver.passers == 1]


def affordable(scores: Sequence[Score], mean_quota: int) -> int:
    """Move quota from the problems that ended early to the rest, leaving two standard errors to spare."""
    spent = [score.forward_passes for score in scores]
    spare = 2 * stdev(spent) / math.sqrt(len(spent)) if len(spent) > 1 else mean_quota
    exhausted = max(sum(passes >= mean_quota for passes in spent), 1) / len(spent)
    more = max(mean_quota - fmean(spent) - spare, 0) / exhausted
    return min(mean_quota + int(more), DEEPEST * mean_quota)


def _best_prompt(recipes: Sequence[Recipe], race: Standings, winner: str) -> list[str]:
    """Of those that are the same for every problem: the winner's, or else the furthest ahead of greedy."""
    baseline, *others = recipes
    names, gains = [recipe.name for recipe in others if type(recipe.solver) is Decode], {}
    if own := [name for name in (winner, winner.rpartition(" + ")[0]) if name in names]:
        return own[:1]
    for name in names:
        ran = {score.task_id for score in race[name]}
        gains[name] = len(solved(race[name])) - len(solved(race[baseline.name]) & ran)
    return [name for name in sorted(gains, key=lambda name: -gains[name])[:1] if gains[name] > 0]


def _prompt_length(recipe: Recipe) -> float:
    template, pool = getattr(recipe.solver, "template", None), getattr(recipe.solver, "pool", None)
    length: float = len(template.text) if isinstance(template, Template) else 0
    if isinstance(pool, Pool):
        length += pool.shots * fmean(len(shot.statement + shot.text) for shot in pool.solved)
    return max(0, length - PLAIN_PROMPT)


def _longest(race: Standings) -> Standings:
    most = max(map(len, race.values()), default=0)
    return {name: scores for name, scores in race.items() if len(scores) == most}


def _contenders(race: Standings) -> list[str]:
    """Those that are not clearly behind the leader. All have run the same problems."""
    won = {name: solved(scores) for name, scores in race.items()}
    leader = max(won.values(), key=len)
    return [
        name for name, own in won.items() if len(leader) - len(own) <= MARGIN * math.sqrt(len(leader ^ own))
    ]
