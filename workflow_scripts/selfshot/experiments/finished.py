"""Open a finished run of any experiment, by its folder."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from selfshot.analysis.outputs import UNASKED, UNFINISHED
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import EXPERIMENT_FILE, Evaluation
from selfshot.experiments.brainstorm.migration import read_evaluation
from selfshot.experiments.study import record as study
from selfshot.files import read_text

if TYPE_CHECKING:
    from pandas import DataFrame


def load_results(folder: str | os.PathLike[str]) -> "DataFrame":
    """A finished run's tidy table: a row for each recipe and problem, with its counts, cost and metrics."""
    from selfshot.analysis.frames import tidy  # scipy is slow to import

    path = Path(folder).expanduser()
    if (path / study.STUDY_FILE).exists():
        _require_finished(path)
        repeats = [
            replace(r, evaluation=_completed(r.evaluation)) if r.evaluation else r for r in study.read(path)
        ]
        return study.tidy(repeats, path)
    return tidy(read_run(path), os.fspath(folder))


def read_run(run: Path, *, is_gated: bool = False) -> Evaluation:
    """A run that is gated speaks for a deployment, which it must have asked."""
    folder, found = _located(run)
    server = found.provenance.configuration.get("base_url")
    if is_gated and any(server in read_text(mark).splitlines() for mark in _marks(folder, UNASKED)):
        raise SelfshotError(
            f"The last run into {folder} could not ask {server} which model it serves, so its stored scores "
            "may be another model's: run it again when the server answers, or with a new `revision` if the "
            "server will not list its models."
        )
    return found


def _located(run: Path) -> tuple[Path, Evaluation]:
    """The folder's own results, or else those of the one target that has run there."""
    for folder in (run, run / "results"):
        if found := _results_in(folder):
            return folder, found
    if (run / study.STUDY_FILE).exists():
        raise SelfshotError(f"{run} is a study: name one of the folders MODEL/PROBLEMS/seed-N in {run}/runs.")
    root = run / "results" if (run / "results").is_dir() else run
    targets = {folder: found for folder in sorted(root.glob("*/")) if (found := _results_in(folder))}
    if len(targets) == 1:
        return targets.popitem()
    if (root / "study" / study.STUDY_FILE).exists():
        raise SelfshotError(f"{run} holds a study: name {root / 'study'}, or one of its runs.")
    if targets:
        raise SelfshotError(f"{run} holds several runs: name one of {', '.join(map(str, targets))}.")
    raise SelfshotError(f"{run} has no {EXPERIMENT_FILE}: name the results folder of a finished run.")


def _results_in(folder: Path) -> Evaluation | None:
    _require_finished(folder)
    if (folder / EXPERIMENT_FILE).exists():
        return _completed(Evaluation.read(folder / EXPERIMENT_FILE))
    return _completed(read_evaluation(folder)) if (folder / "programs.jsonl").exists() else None


def _marks(folder: Path, name: str) -> list[Path]:
    """A study's mark holds for its runs, in runs/MODEL/PROBLEMS/SEED."""
    studies = [above for above in folder.resolve().parents[3:4] if (above / study.STUDY_FILE).exists()]
    return [each / name for each in (folder, *studies) if (each / name).exists()]


def _require_finished(folder: Path) -> None:
    for mark in _marks(folder, UNFINISHED):
        raise SelfshotError(
            f"The last run into {mark.parent} failed or has not ended, so any results there are an earlier "
            f"run's: run it again to its end, or delete {mark} to read those."
        )


def _completed(run: Evaluation) -> Evaluation:
    """Work out what records of release 0.1 do not say: the arm that is delivered, and the tests shown."""
    if run.delivers is not None or run.target not in ("improve", "brainstorm"):
        return run
    if run.target == "brainstorm":
        return replace(
            run, delivers=next((i for i, a in enumerate(run.arms) if a.name == "ranked thought"), 0)
        )
    # The chosen recipe alone kept its programs, and is first among the rivals.
    chosen = 0 if run.arms[0].attempts or len(run.arms) == 1 else 1
    counted = re.search(r"In (\d+) test problems? the examples are all of the tests", " ".join(run.caveats))
    shown, scored = int(counted[1]) if counted else 0, tuple(score.task_id for score in run.arms[0].scores)
    if shown < len(scored):
        return replace(run, delivers=chosen, unnamed_shown=shown)
    return replace(run, delivers=chosen, provenance=replace(run.provenance, all_shown=scored))
