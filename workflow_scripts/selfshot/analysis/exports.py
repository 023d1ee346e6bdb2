"""What a run leaves for other programs: its record, its tidy table, its summary and its samples."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from selfshot.analysis import cut_off
from selfshot.analysis.metrics import METRICS, means
from selfshot.analysis.report import Report, Section, write_report
from selfshot.analysis.tables import Table
from selfshot.analysis.usage import Usage
from selfshot.evaluation.record import EXPERIMENT_FILE, Arm, Attempt, Evaluation
from selfshot.files import FORMAT_VERSION, write_json, write_text

_INEXACT = (
    "On {} of the problems, a token that the server did not return could have changed a search: for the "
    "exact ones, serve the model with a higher --max-logprobs and change `revision`."
)


def write_results(
    folder: Path,
    evaluation: Evaluation,
    report: Report,
    fields: Mapping[str, object],
    compared: Sequence[tuple[Arm, Arm]] | None = None,
    warnings: Iterable[str | None] | None = None,
) -> None:
    """Write what `outputs.result_files` lists. `fields` are the experiment's own, for summary.json.

    `compared` holds the pairs of arms that the answer speaks of: by default, each arm with the baseline.
    `warnings` holds `cut_off.warning` for each pair, from a caller that has them already.
    """
    baseline, *others = arms = evaluation.arms
    compared = [(arm, baseline) for arm in others] if compared is None else compared
    report, usage = _with_cut_off(report, evaluation, compared, warnings), Usage.of(evaluation)
    if evaluation.provenance.is_served:
        report = replace(report, answer=[*report.answer, usage.sentence(evaluation.provenance)])
    if evaluation.provenance.counts_tokens:
        report = report.of_server()
    if inexact := sorted({score.task_id for arm in arms for score in arm.scores if not score.exact}):
        report = replace(report, answer=[report.answer[0], _INEXACT.format(len(inexact)), *report.answer[1:]])
    if note := evaluation.vacuous_note:
        report = replace(report, answer=[report.answer[0], note, *report.answer[1:]])
    counts = dict(zip(cut_off.labels(arms), map(cut_off.counts, arms), strict=True))
    write_report(report, folder)
    evaluation.write(folder / EXPERIMENT_FILE)
    table = evaluation.table()
    write_text(
        folder / "scores.csv", Table("scores", "", list(table.columns), table.to_numpy().tolist()).csv()
    )
    scores = means(table, METRICS).rename(columns={"recipe": "prompt"})
    summary = {
        **{"format": "summary", "version": FORMAT_VERSION, "target": evaluation.target},
        **{"answer": report.answer[0], "usage": usage, **fields, "scores": scores.to_dict("records")},
        "cut_off": {label: cut for label, (cut, _) in counts.items()},
        "empty": {label: empty for label, (_, empty) in counts.items()},
        **({"inexact": inexact} if inexact else {}),
        **({"vacuous": evaluation.vacuous} if evaluation.vacuous else {}),
        "tables": {block.name: block.records() for block in report.blocks if isinstance(block, Table)},
        "provenance": report.provenance,
    }
    write_json(folder / "summary.json", summary)
    write_text(folder / "summary.txt", report.closing_words())


def _with_cut_off(
    report: Report,
    evaluation: Evaluation,
    compared: Sequence[tuple[Arm, Arm]],
    warnings: Iterable[str | None] | None,
) -> Report:
    """Count the replies that were cut off or empty. If they could explain the answer, it says that first."""
    setting, baseline = evaluation.length_setting, evaluation.arms[0]
    if warnings is None:
        warnings = (cut_off.warning(arm, against, setting) for arm, against in compared)
    first, *rest = report.answer
    if warning := next(filter(None, warnings), None) if compared else cut_off.lone_warning(baseline, setting):
        first = f"{warning} {first}"
    elif remark := cut_off.remark([baseline, *(arm for arm, _ in compared[:1])], setting):
        rest.insert(next((i for i, b in enumerate(rest) if not isinstance(b, str)), len(rest)), remark)
    section = Section("Cut-off and empty replies", [cut_off.table(evaluation.arms, setting)])
    return replace(report, answer=[first, *rest], sections=[*report.sections, section])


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
