"""A picture of one HPB search: a row for each branch, under the branch that it left."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from selfshot.analysis.figures import BLUE, GREY, ORANGE, PAGE, Chart, legend_above
from selfshot.experiments.fewshot.record import Limb, Trace

BRANCHES = 24
CHARACTERS = 112  # across the page

_ENDS = {True: ("o", BLUE, "passed"), False: ("X", ORANGE, "failed"), None: (">", GREY, "unfinished")}
_VISIBLE = str.maketrans({"\n": "↵", "\t": "→", "\r": ""})


def tree(search: Trace | None) -> Chart:
    if search is None or not search.limbs:
        return Chart.absent("tree", "This run made no HPB search to draw.")
    limbs = search.limbs[:BRANCHES]
    tokens = [[_compact(token) for token in limb.tokens] for limb in limbs]
    columns: list[int] = []  # where each branch's text starts
    for limb in limbs:
        parent = limb.parent
        shared = [] if parent is None else tokens[parent][: limb.start - limbs[parent].start]
        columns.append(0 if parent is None else columns[parent] + len("".join(shared)))
    order = list(_depth_first(limbs))

    def draw(axes: Axes) -> None:
        for y, i in enumerate(order):
            x, text, parent = min(columns[i], CHARACTERS - 10), "".join(tokens[i]), limbs[i].parent
            if x + len(text) > CHARACTERS:
                text = text[: CHARACTERS - x - 1] + "…"
            marker, colour, _ = _ENDS[limbs[i].passed]
            if parent is not None:
                axes.plot([x, x], [order.index(parent) + 0.35, y + 0.35], color=GREY, linewidth=0.5)
            axes.plot([x, x + len(text) + 1], [y + 0.35] * 2, color=colour, linewidth=0.9)
            axes.plot(x + len(text) + 1, y + 0.35, marker, color=colour)
            axes.text(x + 0.2, y + 0.25, text, family="monospace", size=6.5, va="bottom", in_layout=False)
        for marker, colour, label in _ENDS.values():
            axes.plot([], [], marker, color=colour, label=label)
        axes.set_yticks(range(len(order)), [str(i + 1) for i in order])
        axes.set(xlim=(-1, CHARACTERS + 3), ylim=(len(order), -1), xticks=[], ylabel="order explored")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        legend_above(axes, 3)

    caption = f"The first {len(limbs)} of {len(search.limbs)} branches of the search on {search.task_id}."
    return Chart("tree", caption, draw, (PAGE, 0.6 + 0.17 * max(len(limbs), 4)))


def _compact(token: str) -> str:
    return token.translate(_VISIBLE).replace("    ", " ")


def _depth_first(limbs: Sequence[Limb]) -> Iterator[int]:
    """Later forks come first, so that no line crosses another branch's text."""
    children = defaultdict(list)
    for i, limb in sorted(enumerate(limbs), key=lambda pair: (pair[1].start, -pair[0])):
        children[limb.parent].append(i)
    stack = children[None]
    while stack:
        yield (i := stack.pop())
        stack += children[i]
