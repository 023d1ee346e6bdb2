"""The figure of `improve`: problems solved against tokens."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from selfshot.analysis.figures import GREY, MARKERS, Chart, clip, legend_above
from selfshot.evaluation.trials import Score
from selfshot.experiments.improve.record import Improvement


def curve(scores: Sequence[Score], greedy: Sequence[Score]) -> list[tuple[float, int]]:
    """Mean tokens and problems solved, had each search been cut off at some quota for greedy's program."""
    spent, first = (np.array([score.forward_passes for score in each]) for each in (scores, greedy))
    after, before = (np.array([score.correct > 0 for score in each]) for each in (scores, greedy))
    points = []
    for quota in sorted({0, *spent.tolist()}):
        allowed = np.maximum(first, quota)
        solved = np.where(spent <= allowed, after, before)
        points.append((float(np.minimum(spent, allowed).mean()), int(solved.sum())))
    return points


def solved(run: Improvement) -> Chart:
    greedy, *others = run.arms.values()

    def draw(axes: Axes) -> None:
        for arm, marker in zip(others, MARKERS, strict=False):
            x, y = zip(*curve(arm.scores, greedy.scores), strict=True)
            is_hpb = arm.decoding.method == "hpb"
            label = f"{clip(arm.name, 20)} (HPB)" if is_hpb else clip(arm.name)
            axes.plot(x, y, marker=marker, markevery=[-1], label=label, drawstyle="steps-post")
        axes.plot(*curve(greedy.scores, greedy.scores)[-1], "D", color=GREY, label=greedy.name)
        axes.set(xlabel="Mean tokens written for a problem", ylabel=f"Solved, of {len(greedy.scores)}")
        axes.set(xlim=(0, None), ylim=(0, max(axes.get_ylim()[1], 1)))
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        legend_above(axes)

    caption = (
        "Test problems solved against tokens. Along a line, a search that has not ended within a smaller "
        "quota gives greedy's program."
    )
    return Chart("solved", caption, draw)
