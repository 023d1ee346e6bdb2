"""Decoding and judging a shard of trials, for both experiments."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from selfshot.files import read_records, write_records
from selfshot.judge import Judge, JudgeSettings
from selfshot.search.backends import open_generator
from selfshot.workflow import trials
from selfshot.workflow.run import Run
from selfshot.workflow.trials import Decoded, Judged, Trial


def decode(run: Run, shard: Sequence[Trial], out: Path) -> None:
    write_records(out, "outcomes", trials.decode(open_generator(run.model), shard) if shard else [])


def open_judge(run: Run) -> Judge:
    return Judge(run.config.fill(JudgeSettings), cache=Path(run.config["store"], "verdicts"))


def read_outcomes(paths: Iterable[Path]) -> Iterator[Decoded]:
    for path in paths:
        yield from read_records(path, "outcomes", Decoded)


def read_verdicts(paths: Iterable[Path]) -> Iterator[Judged]:
    for path in paths:
        yield from read_records(path, "verdicts", Judged)


def validate(run: Run, outcomes: Path, out: Path) -> None:
    decoded = list(read_outcomes([outcomes]))
    with open_judge(run) as judge:
        write_records(out, "verdicts", trials.validate(judge, run.problems(), decoded))
