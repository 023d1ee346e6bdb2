"""Give a recipe its confidence, and keep of it only what holds on problems that it was not fitted to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from selfshot.evaluation.trials import Solved
from selfshot.models.requests import Cost
from selfshot.optimizers.logistic import Labelled, fitted, shifted
from selfshot.optimizers.training import Training
from selfshot.problems import Task
from selfshot.solvers.built_in import with_quota
from selfshot.solvers.confidence import UNFITTED, Confidence
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Evidence

DOUBT = 0.5  # a search goes on while its best program is more likely wrong than right
FEWEST = 20  # problems with a passing program, to fit more than the rate
FEWEST_EACH = 3  # of them right, and wrong
FEWEST_TRIED = 10  # of another model's, to validate on
FOLDS = 10
_ALWAYS = replace(UNFITTED, doubt=1.0)

Rater = Callable[[str], Confidence]  # for a task's id, a confidence that was not fitted to it


@dataclass(frozen=True)
class Validation:
    """On problems that the confidence was not fitted to."""

    problems: int
    loss: float  # the mean log loss on the solver's program, where it passed
    rate_loss: float  # that of the plain rate
    solved: int  # by the solver's own choice
    solved_on: int | None = None  # by searching on in doubt, where that was tried


@dataclass(frozen=True)
class Calibrated:
    confidence: Confidence = UNFITTED
    problems: tuple[str, ...] = ()  # whose verdicts made it
    validation: Validation | None = None  # None where there was no model to validate
    quota: int | None = None  # in place of the recipe's, to pay for searching on
    trials: tuple[Solved, ...] = field(default=(), repr=False)  # for what they cost

    def of(self, recipe: Recipe) -> Recipe:
        if self.quota and isinstance(recipe.solver, Searcher):
            recipe = replace(recipe, solver=with_quota(recipe.solver, self.quota))
        return replace(recipe, confidence=self.confidence)


@dataclass(frozen=True)
class _Search:
    trial: Solved  # without its programs
    evidence: list[Evidence]  # on those that passed the examples
    right: list[bool]


@dataclass(frozen=True)
class _Problem:
    stopped: _Search  # as the solver is
    went_on: _Search

    @property
    def name(self) -> str:
        return self.stopped.trial.trial.task_id

    def search(self, confidence: Confidence) -> _Search:
        return self.went_on if confidence.doubts(self.stopped.evidence) else self.stopped

    def is_solved(self, confidence: Confidence) -> bool:
        search = self.search(confidence)
        return bool(search.right) and search.right[confidence.best(search.evidence)]


def calibrate(recipe: Recipe, training: Training, budget: int) -> Calibrated:
    """By cross-validation, on as many problems as a budget of tokens pays for.

    Searching on takes its cost out of the quota.
    """
    seen = _within(budget, recipe, training)
    result, rater = _cross_validated(seen)
    if not (result.validation and result.confidence.terms and isinstance(search := recipe.solver, Searcher)):
        return result
    plain = _cost([each.stopped for each in seen])
    more = _cost([each.search(rater(each.name)) for each in seen])
    share = min(plain.written / (more.written or 1), plain.prompt / (more.prompt or 1))
    cheaper = replace(result, quota=max(1, int(share * search.decoding.quota)))
    tasks = [task for task in training.tasks if task.task_id in result.problems]
    again = _observe(cheaper.of(recipe), training, tasks)
    result = _searching_on(replace(result, trials=(*result.trials, *_trials(again))), again, rater)
    return replace(result, quota=cheaper.quota) if result.confidence.doubt else result


def fit(recipe: Recipe, training: Training) -> Calibrated:
    """By cross-validation on all the problems, at the recipe's own quota."""
    seen = _observe(recipe, training, training.tasks)
    result, rater = _cross_validated(seen)
    return _searching_on(result, seen, rater) if result.confidence.terms else result


def carry_over(earlier: Calibrated, recipe: Recipe, validation: Training) -> Calibrated:
    """To another model, on problems that neither was fitted to. Only doubtful ones are searched further."""
    model = replace(earlier.confidence, doubt=DOUBT if earlier.confidence.terms else 0.0)
    seen = _observe(recipe, validation, validation.tasks, model)
    rate = _rate(seen)
    result = Calibrated(rate, (*earlier.problems, *(each.name for each in seen)), trials=_trials(seen))
    if not model.terms or rate.passing < FEWEST_TRIED:
        return result
    scores = _validation(seen, lambda _: replace(model, passing=rate.passing, right=rate.right))
    result = replace(result, validation=scores)
    if scores.loss >= scores.rate_loss:
        return result
    moved = shifted(replace(rate, intercept=model.intercept, terms=model.terms), _labelled(seen))
    return _searching_on(replace(result, confidence=moved), seen, lambda _: model)


def _cross_validated(seen: Sequence[_Problem]) -> tuple[Calibrated, Rater]:
    result = Calibrated(rate := _rate(seen), tuple(each.name for each in seen), trials=_trials(seen))
    is_enough = rate.passing >= FEWEST and FEWEST_EACH <= rate.right <= rate.passing - FEWEST_EACH
    if not is_enough or not (model := fitted(rate, _labelled(seen))).terms:
        return result, lambda _: rate
    passing = sorted((each for each in seen if each.stopped.right), key=lambda each: each.name)
    folds, models = {each.name: place % FOLDS for place, each in enumerate(passing)}, []
    for fold in range(FOLDS):
        others = [each for each in passing if folds[each.name] != fold]
        models.append(replace(fitted(_rate(others), _labelled(others)), doubt=DOUBT))

    def rater(name: str) -> Confidence:
        return models[folds.get(name, 0)]

    scores = _validation(seen, rater)
    kept = model if scores.loss < scores.rate_loss else rate
    return replace(result, confidence=kept, validation=scores), rater


def _validation(seen: Sequence[_Problem], rater: Rater) -> Validation:
    passing = [each for each in seen if each.stopped.right]

    def loss(rate: Rater) -> float:
        chances = ((rate(each.name).of(each.stopped.evidence[0]), each.stopped.right[0]) for each in passing)
        return -fmean(math.log(chance if is_right else 1 - chance) for chance, is_right in chances)

    plain = loss(lambda name: replace(rater(name), terms={}))
    return Validation(len(seen), round(loss(rater), 4), round(plain, 4), _rate(seen).right)


def _searching_on(result: Calibrated, seen: Sequence[_Problem], rater: Rater) -> Calibrated:
    """It is taken up unless it solves fewer."""
    assert result.validation
    scores = replace(result.validation, solved_on=(solved := sum(e.is_solved(rater(e.name)) for e in seen)))
    confidence = replace(result.confidence, doubt=DOUBT if solved >= scores.solved else 0.0)
    return replace(result, confidence=confidence, validation=scores)


def _within(budget: int, recipe: Recipe, training: Training) -> list[_Problem]:
    """In growing batches, with each problem after the first priced as the dearest so far."""
    tasks, seen = [task for task in training.tasks if task.examples], list[_Problem]()
    dearest = 1
    while batch := tasks[len(seen) :][: min(max(budget, 0) // dearest, 1 + 2 * len(seen))]:
        for each in _observe(recipe, training, batch):
            tokens = int(_cost([each.went_on]).tokens)
            budget, dearest = budget - tokens, max(dearest, tokens)
            seen.append(each)
    return seen


def _observe(
    recipe: Recipe, training: Training, tasks: Sequence[Task], further: Confidence = _ALWAYS
) -> list[_Problem]:
    """Each task is solved as the solver stands, and again with `further`, which pays only for the rest."""
    stopped = _searches(replace(recipe, confidence=UNFITTED), training, tasks)
    doubtful = [task for task, search in zip(tasks, stopped, strict=True) if further.doubts(search.evidence)]
    went_on = {
        s.trial.trial.task_id: s for s in _searches(replace(recipe, confidence=further), training, doubtful)
    }
    return [_Problem(search, went_on.get(search.trial.trial.task_id, search)) for search in stopped]


def _searches(recipe: Recipe, training: Training, tasks: Sequence[Task]) -> list[_Search]:
    solved = training.session.solve([(replace(recipe, programs=None), task) for task in tasks])
    pairs = ((training.problems[each.trial.task_id], text) for each in solved for text in each.evidence)
    verdicts = iter(list(training.session.judge.verdicts(pairs)))
    return [
        _Search(
            replace(each, outcome=replace(each.outcome, samples=()), programs=(), evidence={}),
            list(each.evidence.values()),
            [next(verdicts).passed for _ in each.evidence],
        )
        for each in solved
    ]


def _rate(seen: Sequence[_Problem]) -> Confidence:
    first = [each.stopped.right[0] for each in seen if each.stopped.right]
    return Confidence(len(first), sum(first))


def _labelled(seen: Sequence[_Problem]) -> list[Labelled]:
    return [
        Labelled(evidence, is_right, 0.5 / len(search.right))
        for each in seen
        for search in (each.stopped, each.went_on)
        for evidence, is_right in zip(search.evidence, search.right, strict=True)
    ]


def _trials(seen: Sequence[_Problem]) -> tuple[Solved, ...]:
    return tuple(
        replace(s.trial, trial=replace(s.trial.trial, request=None)) for s in (e.went_on for e in seen)
    )


def _cost(searches: Sequence[_Search]) -> Cost:
    return Cost.total(cost for search in searches for cost in search.trial.searches.values())
