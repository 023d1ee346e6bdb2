"""The figure of `improve`: problems solved against cost."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from selfshot.analysis.figures import GREY, MARKERS, Chart, clip, legend_above
from selfshot.experiments.improve.record import Improvement
from selfshot.optimizers.sizing import Priced


def curve(scores: Sequence[Priced], greedy: Sequence[Priced]) -> list[tuple[float, int]]:
    """Mean cost and problems solved, had each search been cut off at some cost for greedy's program."""
    spent, first = (np.array([score.cost for score in each]) for each in (scores, greedy))
    after, before = (np.array([score.correct > 0 for score in each]) for each in (scores, greedy))
    points = []
    for cap in sorted({0, *spent.tolist()}):
        allowed = np.maximum(first, cap)
        solved = np.where(spent <= allowed, after, before)
        points.append((float(np.minimum(spent, allowed).mean()), int(solved.sum())))
    return points


def solved(run: Improvement) -> Chart:
    greedy, *others = run.arms.values()
    floor, tariff = run.priced[greedy.name], run.race.tariff

    def draw(axes: Axes) -> None:
        for arm, marker in zip(others, MARKERS, strict=False):
            x, y = zip(*curve(run.priced[arm.name], floor), strict=True)
            is_hpb = arm.decoding.method == "hpb"
            label = f"{clip(arm.name, 20)} (HPB)" if is_hpb else clip(arm.name)
            axes.plot(x, y, marker=marker, markevery=[-1], label=label, drawstyle="steps-post")
        axes.plot(*curve(floor, floor)[-1], "D", color=GREY, label=greedy.name)
        axes.set(xlabel=f"Mean {tariff.heading}, for a problem", ylabel=f"Solved, of {len(greedy.scores)}")
        axes.set(xlim=(0, None), ylim=(0, max(axes.get_ylim()[1], 1)))
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        legend_above(axes)

    caption = (
        "Test problems solved against cost. Along a line, a search that has not ended within a smaller "
        f"cost gives greedy's program. {tariff.meaning}"
    )
    return Chart("solved", caption, draw)
