"""The few-shot paper's Figures 1 to 3, and those that go beyond it."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle
from statistics import fmean

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from selfshot.analysis import words
from selfshot.analysis.figures import (
    BLUE,
    COLUMN,
    GREY,
    MARKERS,
    ORANGE,
    PAGE,
    Chart,
    clip,
    forest,
    legend_above,
)
from selfshot.analysis.metrics import FORWARD_PASSES, PASS_1, PASS_ANY
from selfshot.evaluation.record import Arm
from selfshot.experiments.fewshot.findings import Finding
from selfshot.experiments.fewshot.record import Selection
from selfshot.experiments.fewshot.tables import NO_ABLATION, NO_STRATEGIES

MOST_LABELS = 70  # along a page-wide axis


def _label(task_id: str) -> str:
    return clip(task_id.rpartition("/")[2], 12)


def headline(found: list[Finding]) -> Chart:
    def label(finding: Finding) -> str:
        if finding.kind == "search":
            return "HPB vs sampling"
        arm, against = (
            clip(arm.called, 16) if arm.role in ("none", "given") else arm.role
            for arm in (finding.arm, finding.against)
        )
        sides = f"{arm} vs {against}"
        return f"{sides},\n{finding.arm.decoding.strategy}" if finding.kind == "transfer" else sides

    fair = [finding for finding in found if finding.metric is PASS_1 and not finding.biased]
    shown = fair[:1] + [f for f in fair[1:] if not f.comparison.too_few]  # those would flatten the scale
    if not shown:
        return Chart.absent("headline", "There is nothing to compare with the baseline.")
    caption = "Differences in pass@1, with 95% intervals. Grey ones are corrected for multiplicity."
    return forest(
        "headline", caption, [(label(f), f.comparison) for f in shown], "pass@1 difference (points)"
    )


def problems(arms: Sequence[Arm], selection: Selection) -> Chart:
    if not arms:
        return Chart.absent("problems", NO_STRATEGIES)
    key = next((arm for arm in arms if arm.decoding.method == "sampling"), arms[0])
    order = [
        s.task_id for s in sorted(key.on(selection.input + selection.held_out), key=PASS_1, reverse=True)
    ]

    def draw(axes: Axes) -> None:
        for arm, marker in zip(arms, cycle(MARKERS)):
            values = {score.task_id: PASS_1(score) for score in arm.scores}
            ys = [values.get(task_id, np.nan) for task_id in order]
            axes.plot(ys, marker, fillstyle="none", clip_on=False, label=words.strategy(arm))
        if len(order) <= MOST_LABELS:
            axes.set_xticks(range(len(order)), map(_label, order), rotation=90)
        axes.set(xlabel=f"problem, sorted by {words.strategy(key)}", ylabel="pass@1", ylim=(0, None))
        axes.grid(axis="x", linewidth=0.3)
        legend_above(axes, 2 if len(order) <= 24 else 4)

    size = (COLUMN if len(order) <= 24 else PAGE, 2.6)
    return Chart("problems", "pass@1 on each problem of the abridged set.", draw, size)


def prompts(selection: Selection) -> Chart:
    width, height = 58, 24  # characters that fit half a page
    texts = []
    for entry in selection.ranking[:2]:
        lines = [
            part
            for line in entry.code.strip().expandtabs(4).splitlines()
            for part in textwrap.wrap(line, width, subsequent_indent="      ↪ ") or [""]
        ]
        texts.append((entry.name, lines if len(lines) <= height else [*lines[:3], "…", *lines[4 - height :]]))

    def draw(axes: Axes) -> None:
        axes.set_axis_off()
        for x, place, (name, lines) in zip((0, 0.51), ("Best", "Second"), texts, strict=False):
            axes.text(x, 1.02, f"{place}: {clip(name)}", weight="bold", va="bottom")
            axes.text(x, 1, "\n".join(lines), family="monospace", size=6.5, va="top", in_layout=False)

    size = (PAGE, 0.35 + 0.115 * max(len(lines) for _, lines in texts))
    return Chart("prompts", "The highest-ranked demonstrations.", draw, size)


def ablation(selection: Selection) -> Chart:
    if not selection.ablation:
        return Chart.absent("ablation", NO_ABLATION)
    won = {step.size: selection.winners(step) for step in selection.ablation}

    def draw(axes: Axes) -> None:
        dots = [
            (n, value, wins / len(values))
            for n, values in won.items()
            for value, wins in Counter(values).items()
        ]
        xs, ys, shares = np.transpose(dots)
        axes.scatter(xs, ys, s=160 * shares, color=BLUE, alpha=0.45, linewidths=0, label="chosen")
        axes.plot(list(won), list(map(fmean, won.values())), color=ORANGE, label="mean")
        if selection.no_prompt:
            plain = selection.no_prompt.metrics[PASS_1.name]
            axes.axhline(
                plain, color=GREY, linestyle="--", linewidth=0.8, label=selection.called(selection.no_prompt)
            )
            axes.plot(0, plain, "o", color=GREY)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.margins(0.08)
        axes.set(xlabel="input problems, N", ylabel="pass@1 on the whole input set")
        legend_above(axes, 3)

    caption = "The prompt chosen by each subset of the input set; a dot's area is its share. In-sample."
    return Chart("ablation", caption, draw)


def heatmap(selection: Selection) -> Chart:
    entries = [*selection.ranking, *([selection.no_prompt] if selection.no_prompt else [])]
    cells = [{score.task_id: PASS_1(score) for score in entry.scores} for entry in entries]
    matrix = np.array([[cell.get(task_id, np.nan) for cell in cells] for task_id in selection.input])

    def draw(axes: Axes) -> None:
        palette = colormaps["viridis"].with_extremes(bad="white")
        image = axes.pcolormesh(matrix, cmap=palette, vmin=0, vmax=np.nan_to_num(matrix).max() or 1)
        axes.figure.colorbar(image, ax=axes, label="pass@1", pad=0.02, aspect=12)
        if len(entries) <= MOST_LABELS:
            names = [clip(selection.called(entry), 14) for entry in entries]
            axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90, size=6)
        if len(matrix) <= 30:
            axes.set_yticks(np.arange(len(matrix)) + 0.5, map(_label, selection.input))
        axes.invert_yaxis()
        axes.set(xlabel="candidate, best first", ylabel="input problem")

    size = (COLUMN if len(entries) <= 22 else PAGE, 1.4 + 0.13 * min(len(matrix), 30))
    caption = "Each candidate as a prompt on each input problem. Its own problem is left white."
    return Chart("heatmap", caption, draw, size)


def discovery(arms: Sequence[Arm]) -> Chart:
    if not arms:
        return Chart.absent("discovery", NO_STRATEGIES)

    def draw(axes: Axes) -> None:
        for arm, style in zip(arms, cycle(("-", "--", "-.", ":"))):
            found = np.sort([spent for score in arm.scores for spent, passed in score.trace if passed])
            spent = np.linspace(0, max(map(FORWARD_PASSES, arm.scores)), 200)
            correct = np.searchsorted(found, spent, side="right") / len(arm.scores)
            axes.plot(spent, correct, style, label=words.strategy(arm))
        axes.set(xlabel="forward passes per problem", ylabel="correct samples per problem")
        axes.set(xlim=(0, None), ylim=(0, None))
        legend_above(axes)

    return Chart("discovery", "Correct samples against forward passes, on all problems.", draw)


def sweep(arms: Sequence[Arm]) -> Chart:
    lines = defaultdict(list)
    for arm in sorted(arms, key=lambda arm: arm.decoding.quota):
        lines[f"{words.prompt(arm)}, {arm.decoding.strategy}, L={arm.decoding.distance}"].append(arm)

    def draw(axes: Axes) -> None:
        figure = axes.figure
        axes.remove()
        panels = figure.subplots(1, 2)
        for panel, metric in zip(panels, (PASS_1, PASS_ANY), strict=True):
            # Five markers against six colours, so that no pair repeats before the thirtieth line.
            for (label, line), marker in zip(lines.items(), cycle(MARKERS[:5])):
                xs, ys = ([x.mean(arm.scores) for arm in line] for x in (FORWARD_PASSES, metric))
                panel.plot(xs, ys, marker=marker, label=label if metric is PASS_1 else None)
            panel.set(xlabel="forward passes per problem", ylabel=metric.name, xlim=(0, None), ylim=(0, None))
        legend_above(panels[0], 3)

    return Chart(
        "sweep", "Accuracy against cost. Each point is one quota.", draw, (PAGE, 2.5 + 0.05 * len(lines))
    )
