"""A cell is one model on one benchmark. Its seeds are repeats: a problem's score is its mean over them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean, stdev

from selfshot.analysis import cut_off
from selfshot.analysis.metrics import PASS_1
from selfshot.analysis.statistics import Comparison, compare
from selfshot.evaluation.record import Arm
from selfshot.experiments.study.record import Repeat

METHOD, BASELINE = 0, 1  # in `Repeat.sides`


@dataclass(frozen=True)
class Spread:
    """Of the seeds' pass@1."""

    mean: float
    sd: float | None  # None with one seed


@dataclass(frozen=True)
class Cell:
    model: str
    benchmark: str
    repeats: Sequence[Repeat]
    comparison: Comparison | None = None  # None if every seed was skipped

    @property
    def ran(self) -> list[Repeat]:
        return [repeat for repeat in self.repeats if not repeat.skipped]

    def means(self, side: int) -> list[float]:
        return [PASS_1.mean(repeat.sides[side].scores) for repeat in self.ran]

    def spread(self, side: int) -> Spread:
        means = self.means(side)
        return Spread(fmean(means), stdev(means) if len(means) > 1 else None)

    def by_problem(self, side: int) -> dict[str, float]:
        """Each problem's mean over the seeds that tested it."""
        values = defaultdict(list)
        for score in (score for repeat in self.ran for score in repeat.sides[side].scores):
            values[score.task_id].append(PASS_1(score))
        return {task: fmean(own) for task, own in values.items()}

    def gains(self) -> dict[str, float]:
        before = self.by_problem(BASELINE)
        return {task: value - before[task] for task, value in self.by_problem(METHOD).items()}

    def weights(self) -> dict[str, float] | None:
        """Each seed's own weights, a problem counting 0 in a seed that took it for its input set."""
        own = [repeat.evaluation.weights() if repeat.evaluation else {} for repeat in self.ran]
        total = defaultdict[str, float](float)
        for repeat, weights in zip(self.ran, own, strict=True):
            for score in repeat.sides[BASELINE].scores:
                total[score.task_id] += weights.get(score.task_id, 1) / len(own)
        return total if any(own) else None

    @property
    def decoding(self) -> str:
        """The baseline's, of a cell that ran."""
        return str(self.ran[0].sides[BASELINE].decoding)

    @property
    def cost(self) -> float | None:
        """The method's prompt and written tokens on the test problems, as a multiple of the baseline's."""
        ours, theirs = (sum(tokens(repeat.sides[side]) for repeat in self.ran) for side in (METHOD, BASELINE))
        return ours / theirs if theirs else None

    @property
    def warning(self) -> str | None:
        """That replies which were cut off or empty could explain some seed's result."""
        found = (cut_off.warning(*r.sides, r.evaluation.length_setting) for r in self.ran if r.evaluation)
        return next(filter(None, found), None)


@dataclass(frozen=True)
class Contrast:
    """A model against the first that ran on the same benchmark."""

    cell: Cell
    against: Cell
    measure: str
    comparison: Comparison


def tokens(arm: Arm) -> float:
    return fmean(score.prompt_tokens + score.forward_passes for score in arm.scores) + arm.preparation


def cells_of(repeats: Sequence[Repeat]) -> list[Cell]:
    """The cells that ran share the 5% error rate, however many seeds each has."""
    groups = groupby(repeats, lambda repeat: (repeat.place.model, repeat.place.benchmark))
    cells = [Cell(*name, list(own)) for name, own in groups]
    family = sum(bool(cell.ran) for cell in cells)
    return [replace(cell, comparison=against_baseline(cell, family)) if cell.ran else cell for cell in cells]


def against_baseline(cell: Cell, family: int = 1) -> Comparison:
    return _paired(cell.by_problem(METHOD), cell.by_problem(BASELINE), family, weights=cell.weights())


def contrasts(cells: Sequence[Cell]) -> list[Contrast]:
    pairs = []
    for _, group in groupby((cell for cell in cells if cell.ran), lambda cell: cell.benchmark):
        first, *others = group
        pairs += [(cell, first) for cell in others if cell.gains().keys() & first.gains().keys()]
    found, family = [], 2 * len(pairs)
    for cell, first in pairs:
        score = _paired(cell.by_problem(METHOD), first.by_problem(METHOD), family)
        gain = _paired(cell.gains(), first.gains(), family, bound=2)
        found += [Contrast(cell, first, "score", score), Contrast(cell, first, "gain", gain)]
    return found


def _paired(
    ours: Mapping[str, float],
    theirs: Mapping[str, float],
    family: int,
    bound: float = 1,
    weights: Mapping[str, float] | None = None,
) -> Comparison:
    shared = [task for task in ours if task in theirs]
    return compare(
        [ours[task] for task in shared],
        [theirs[task] for task in shared],
        family=family,
        bound=bound,
        weights=[weights[task] for task in shared] if weights else None,
    )
