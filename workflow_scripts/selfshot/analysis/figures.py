"""One figure type and one style: legible at column width, colour-blind safe, the same bytes every time."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from selfshot.analysis.statistics import Comparison
from selfshot.files import atomic

COLUMN, PAGE = 3.3, 6.8  # inches

# Okabe and Ito's palette
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
BLUE, ORANGE = COLOURS[:2]
GREY = "#777777"
MARKERS = "os^Dv<"

STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8,
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
    "text.parse_math": False,  # labels hold users' and models' text
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}
_METADATA: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "png": {}}


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    caption: str
    draw: Callable[[Axes], object]
    size: tuple[float, float] = (COLUMN, 2.4)

    @classmethod
    def absent(cls, name: str, reason: str) -> "Chart":
        """Stands in for a figure that this run has no data for."""

        def draw(axes: Axes) -> None:
            axes.set_axis_off()
            axes.text(0.5, 0.5, textwrap.fill(reason, 50), ha="center", va="center", color=GREY)

        return cls(name, "", draw, (COLUMN, 0.7))

    @cached_property
    def images(self) -> dict[str, bytes]:
        images = {}
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
            figure = Figure(figsize=self.size, layout="constrained")
            self.draw(figure.add_subplot())
            for suffix, metadata in _METADATA.items():
                figure.savefig(image := io.BytesIO(), format=suffix, metadata=metadata)
                figure.set_layout_engine("none")  # laying out is half of the cost
                images[suffix] = image.getvalue()
        return images

    def write(self, folder: Path) -> None:
        for suffix, image in self.images.items():
            with atomic(folder / f"{self.name}.{suffix}") as temporary:
                temporary.write_bytes(image)


def clip(label: str, width: int = 28) -> str:
    """Shorten from the left: ids and paths differ at their ends."""
    return label if len(label) <= width else "…" + label[1 - width :]


def distinct_labels(labels: Sequence[str], width: int) -> list[str]:
    """Shorten them, but never so that two that differ read the same."""
    for wide in range(width, max(map(len, labels), default=0)):
        half = wide // 2
        middle = [
            text if len(text) <= wide else f"{text[:half]}…{text[half + 1 - wide :]}" for text in labels
        ]
        for short in ([clip(label, wide) for label in labels], middle):
            if len(set(short)) == len(set(labels)):
                return short
    return list(labels)


def legend_above(axes: Axes, columns: int = 2) -> None:
    axes.figure.legend(loc="outside upper center", ncols=columns, columnspacing=1.2, handletextpad=0.4)


def forest(name: str, caption: str, rows: Sequence[tuple[str, Comparison]], xlabel: str) -> Chart:
    """Differences with their intervals, in points. An uncorrected, so primary, comparison stands out."""

    def draw(axes: Axes) -> None:
        axes.axvline(0, color="black", linewidth=0.6)
        for y, (_, c) in enumerate(rows):
            colour, width = (BLUE, 2.2) if c.family == 1 else (GREY, 1.2)
            axes.plot(
                [100 * c.low, 100 * c.high], [y, y], color=colour, linewidth=width, solid_capstyle="butt"
            )
            axes.plot(100 * c.difference, y, "o", color=colour, markersize=3 + width)
        axes.set_yticks(range(len(rows)), [label for label, _ in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=xlabel)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)

    return Chart(name, caption, draw, (COLUMN, 0.7 + 0.3 * len(rows)))
