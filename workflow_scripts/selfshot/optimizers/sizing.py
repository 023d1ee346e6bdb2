"""What a recipe cost in the race, and what a search would cost and solve at another size."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from selfshot.evaluation.trials import Judged, Score
from selfshot.models.requests import Cost
from selfshot.models.tariff import Tariff

DEEPEST = 4  # times the mean quota


@dataclass(frozen=True)
class Priced(Score):
    cost: float = 0  # by the user's tariff
    tokens: int = 0  # read and written, with a server's prompt once for each call

    @classmethod
    def of_trial(cls, trial: Judged, tariff: Tariff) -> "Priced":
        spent = Cost.total(trial.searches.values())
        return cls(**vars(trial.score), cost=tariff.cost(spent), tokens=round(spent.tokens))


class Spending:
    """Of one recipe, beside greedy decoding, which has run all of its problems."""

    def __init__(self, scores: Sequence[Priced], baseline: Sequence[Priced]) -> None:
        by_task = {score.task_id: score for score in baseline}
        self._scores, self.greedy = scores, [by_task[score.task_id] for score in scores]
        self._pairs = list(zip(scores, self.greedy, strict=True))
        self.mean = fmean(score.cost for score in scores)
        self.least = fmean(score.cost for score in self.greedy)
        # What unsolved problems cost after greedy grows with the quota, at most in proportion.
        self._growing = fmean(0 if own.correct else max(own.cost - g.cost, 0) for own, g in self._pairs)

    @property
    def spare(self) -> float:
        """Two standard errors of the mean."""
        costs = [score.cost for score in self._scores]
        return 2 * stdev(costs) / math.sqrt(len(costs)) if len(costs) > 1 else 0

    def at(self, scale: float) -> float:
        """The mean cost at so many times the quota."""
        return self.mean + (scale - 1) * self._growing

    def scale(self, mean_cost: float) -> float:
        """The inverse of `at`, between nothing and `DEEPEST`."""
        if not self._growing:
            return min(1, max(mean_cost, 0) / self.mean) if self.mean else 1
        return min(max(1 + (mean_cost - self.mean) / self._growing, 0), DEEPEST)

    def cut(self, mean_cost: float) -> list[Priced]:
        """The scores, had it given up at the cost that makes this mean, and kept greedy's program."""
        if self.mean <= mean_cost:
            return list(self._scores)

        def capped(cap: float) -> float:
            return fmean(min(own.cost, max(cap, greedy.cost)) for own, greedy in self._pairs)

        caps = sorted(score.cost for score in self._scores)
        cap = [0, *caps][bisect_right(caps, mean_cost, key=capped)]
        return [own if own.cost <= max(cap, greedy.cost) else greedy for own, greedy in self._pairs]
