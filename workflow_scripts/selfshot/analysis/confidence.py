"""How often a program that passed its examples was right, and how well a recipe's confidence foretold it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import binomtest, rankdata

from selfshot.analysis.figures import BLUE, GREY, Chart
from selfshot.analysis.report import Block
from selfshot.analysis.words import count
from selfshot.evaluation.trials import Judged
from selfshot.optimizers.calibration import Calibrated

SURE = 0.85
EDGES = (0.15, 0.5, SURE)  # between the calibration plot's bins
RESAMPLES = 2000


@dataclass(frozen=True)
class Reliability:
    """Of one recipe's test trials."""

    calibrated: Calibrated
    chances: Sequence[float]  # one for each problem whose program passed its examples
    right: Sequence[bool]

    @classmethod
    def of(cls, calibrated: Calibrated, trials: Sequence[Judged]) -> "Reliability":
        passing = sorted((each for each in trials if each.evidence), key=lambda each: each.trial.task_id)
        chances = [calibrated.confidence.of(each.evidence[each.programs[0]]) for each in passing]
        return cls(calibrated, chances, [each.verdicts[0].passed for each in passing])

    def summary(self) -> dict[str, object]:
        confidence, sure = self.calibrated.confidence, self._between(SURE, 1)
        recipe = {"passing": confidence.passing, "right": confidence.right, "doubt": confidence.doubt}
        return {
            "passing": len(self.right),
            "right": sum(self.right),
            "auc": self._auc,
            "sure": {"passing": len(sure), "right": sum(self.right[i] for i in sure)}
            if confidence.passing
            else None,
            "recipe": recipe | {"features": list(confidence.terms)} if confidence.passing else None,
            "validation": self.calibrated.validation,
        }

    def words(self) -> Iterator[str]:
        if not self.right:
            return
        said = (
            f"On {count(len(self.right), 'test problem')} the recipe's program passed the examples, and on "
            f"{sum(self.right)} of those ({fmean(self.right):.0%}) it was right."
        )
        if auc := self._auc:
            sure = self._between(SURE, 1)
            said += (
                f" Its confidence tells them apart with an AUC of {auc['value']:.2f} (95% interval "
                f"{auc['low']:.2f} to {auc['high']:.2f}). Of {len(sure)} that it rated {SURE:.0%} or more, "
                f"{sum(self.right[i] for i in sure)} were right."
            )
        yield said

    def section(self) -> dict[str, list[Block]]:
        return {"Confidence": [*self._making(), self._chart()]}

    def _making(self) -> Iterator[str]:
        confidence, scores = self.calibrated.confidence, self.calibrated.validation
        if not confidence.passing:
            yield "The recipe has no confidence: it was measured on no problem with a passing program."
            return
        yield (
            f"Where the recipe's confidence was measured, {confidence.right} of "
            f"{count(confidence.passing, 'passing program')} were right."
        )
        if scores:
            yield (
                f"On problems that it was not fitted to, a model of which are right had a log loss of "
                f"{scores.loss:.2f}, and the plain rate {scores.rate_loss:.2f}."
            )
        if not confidence.terms:
            needs = "" if scores else " There were too few right and wrong ones to validate a model."
            yield f"The recipe gives every passing program that rate.{needs}"
        if scores and scores.solved_on is not None:
            yield (
                f"Searching on from a doubtful program solved {scores.solved_on} of {scores.problems}, and "
                f"stopping {scores.solved}, so the recipe {'searches on' if confidence.doubt else 'stops'}."
            )

    def _between(self, low: float, high: float) -> list[int]:
        return [place for place, chance in enumerate(self.chances) if low <= chance < high]

    @cached_property
    def _auc(self) -> dict[str, float] | None:
        """With a percentile bootstrap's interval, which draws right and wrong programs apart."""
        chances, right = np.array(self.chances), np.array(self.right, dtype=bool)
        if not self.calibrated.confidence.terms or right.all() or not right.any():
            return None
        groups, rng = (chances[right], chances[~right]), np.random.default_rng(0)
        drawn = [np.vstack([each, rng.choice(each, (RESAMPLES, len(each)))]) for each in groups]
        hits, misses = map(len, groups)
        areas = (rankdata(np.hstack(drawn), axis=1)[:, :hits].mean(axis=1) - (hits + 1) / 2) / misses
        low, high = np.quantile(areas[1:], [0.025, 0.975])
        return {"value": float(areas[0]), "low": float(low), "high": float(high)}

    def _chart(self) -> Chart:
        if not (self.right and self.calibrated.confidence.passing):
            return Chart.absent("calibration", "No test program was given a confidence.")

        def draw(axes: Axes) -> None:
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
            for own in filter(None, map(self._between, (0, *EDGES), (*EDGES, 1))):
                x, test = (
                    fmean(self.chances[i] for i in own),
                    binomtest(sum(self.right[i] for i in own), len(own)),
                )
                axes.plot([x, x], test.proportion_ci(method="wilson"), color=BLUE)
                axes.plot(x, test.statistic, "o", color=BLUE)
                axes.annotate(str(len(own)), (x, test.statistic), (4, -8), textcoords="offset points")
            axes.set(xlabel="Confidence", ylabel="Share that is right", xlim=(0, 1.05), ylim=(-0.08, 1.03))

        caption = (
            "Test programs that passed their examples, in bins of confidence, with each bin's size and 95% "
            "interval. A confidence that means what it says lies on the diagonal."
        )
        return Chart("calibration", caption, draw)
