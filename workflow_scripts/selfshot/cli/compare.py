"""Tabulate finished runs on the problems that they share, and say when they are not comparable."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.evaluation.record import EXPERIMENT_FILE, Evaluation
from selfshot.experiments.brainstorm.migration import read_evaluation


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="selfshot compare", description=__doc__)
    parser.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a results folder; the rest are compared with the first",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="also write the tables as CSV, Markdown and LaTeX"
    )
    options = parser.parse_args(arguments)
    if len({run.resolve() for run in options.runs}) < len(options.runs):
        raise SelfshotError("A run is named twice: give each folder once.")
    runs = {str(run): _read(run) for run in options.runs}

    from selfshot.analysis.runs import compare_runs  # scipy is slow to import

    tables = compare_runs(runs)
    print("\n".join(table.markdown() for table in tables if table.rows), end="")
    for table in tables if options.out else ():
        table.write(options.out)


def _read(run: Path) -> Evaluation:
    """The folder's own results, or else those of the one target that has run there."""
    for folder in (run, run / "results"):
        if found := _results_in(folder):
            return found
    root = run / "results" if (run / "results").is_dir() else run
    targets = {folder: found for folder in sorted(root.glob("*/")) if (found := _results_in(folder))}
    if len(targets) == 1:
        return targets.popitem()[1]
    if targets:
        raise SelfshotError(f"{run} holds several runs: name one of {', '.join(map(str, targets))}.")
    raise SelfshotError(f"{run} has no {EXPERIMENT_FILE}: name the results folder of a finished run.")


def _results_in(folder: Path) -> Evaluation | None:
    if (folder / EXPERIMENT_FILE).exists():
        return Evaluation.read(folder / EXPERIMENT_FILE)
    return read_evaluation(folder) if (folder / "programs.jsonl").exists() else None
