"""What a run leaves for other programs: its record, its tidy table, its summary and its samples."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from selfshot.analysis.metrics import METRICS, means
from selfshot.analysis.report import Report, write_report
from selfshot.analysis.tables import Table
from selfshot.evaluation.record import EXPERIMENT_FILE, Attempt, Evaluation
from selfshot.files import FORMAT_VERSION, write_json, write_text


def write_results(folder: Path, evaluation: Evaluation, report: Report, fields: Mapping[str, object]) -> None:
    """Write what `outputs.result_files` lists. `fields` are the experiment's own, for summary.json."""
    write_report(report, folder)
    evaluation.write(folder / EXPERIMENT_FILE)
    table = evaluation.table()
    write_text(
        folder / "scores.csv", Table("scores", "", list(table.columns), table.to_numpy().tolist()).csv()
    )
    scores = means(table, METRICS).rename(columns={"recipe": "prompt"})
    summary = {
        **{"format": "summary", "version": FORMAT_VERSION, "target": evaluation.target},
        **{"answer": report.answer[0], **fields, "scores": scores.to_dict("records")},
        "tables": {block.name: block.records() for block in report.blocks if isinstance(block, Table)},
        "provenance": report.provenance,
    }
    write_json(folder / "summary.json", summary)
    write_text(folder / "summary.txt", report.closing_words())


def write_samples(attempts: Sequence[Attempt], folder: Path, name: str) -> None:
    # human-eval appends the completion to the stub, so a chat's whole program follows it and redefines it.
    completions = ("\n" + a.program if a.completion is None else a.completion for a in attempts)
    lines = (
        {"task_id": a.task_id, "completion": text} for a, text in zip(attempts, completions, strict=True)
    )
    write_lines(folder / f"{name}.human-eval.jsonl", lines)
    write_lines(
        folder / f"{name}.evalplus.jsonl", ({"task_id": a.task_id, "solution": a.program} for a in attempts)
    )


def write_lines(path: Path, lines: Iterable[object]) -> None:
    write_text(path, "".join(json.dumps(line) + "\n" for line in lines))
