"""How often a comparison is settled on the number of problems that it asked for, and on half of them."""

import argparse

import numpy as np

from selfshot.analysis.statistics import Floats, compare
from selfshot.analysis.tables import Cell, Table

# Problems, those of them that got better and worse, by how much, and the margin
SEEN = [
    (20, 0, 2, 1, 0),
    (60, 8, 3, 1, 0),
    (60, 3, 6, 1, 0),
    (164, 9, 15, 1, 0),
    (60, 12, 7, 0.2, 0),
    (60, 0, 0, 1, 0.03),
    (60, 3, 3, 1, 0.05),
    (60, 2, 6, 1, 0.02),
]


def power(seen: Floats, problems: int, margin: float, runs: int) -> float:
    """Draw differences like those seen, and count the runs with a verdict or no loss beyond the margin."""
    rng = np.random.default_rng(0)
    found = (compare(rng.choice(seen, problems).tolist(), [0] * problems, margin=margin) for _ in range(runs))
    return sum(c.verdict != "not distinguishable" or bool(margin and c.low >= -margin) for c in found) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    rows: list[list[Cell]] = []
    for problems, better, worse, size, margin in SEEN:
        seen = size * np.repeat([1.0, -1.0, 0.0], [better, worse, problems - better - worse])
        needed = compare(seen.tolist(), [0] * problems, margin=margin).problems_needed or problems
        powers = (power(seen, count, margin, runs) for count in (needed, needed // 2))
        rows.append([problems, better, worse, f"{size:g}", f"{100 * margin:g}", needed, *powers])
    columns = ("problems", "better", "worse", "by", "margin", "needed", "settled", "settled on half")
    print(Table("needed", f"{runs} runs for each.", columns, rows).markdown())


if __name__ == "__main__":
    main()
