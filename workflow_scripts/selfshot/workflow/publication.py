"""A report is made in a hashed folder, then copied to the fixed paths that users read it at."""

import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import selfshot
from selfshot.files import (
    atomic,
    damaged,
    file_digest,
    read_records,
    read_text,
    write_records,
    write_text,
    writing,
)
from selfshot.workflow.stage import Plan, Stage

log = logging.getLogger(__name__)

CHECKSUMS = "checksums.jsonl"


class ReportStage(Stage):
    """`names` never depend on the settings, so that no file can outlive the run that wrote it."""

    def __init__(self, plan: Plan, function: Callable[..., None], target: str, names: Sequence[str]) -> None:
        # A variant's report may be left empty, so it is never the one that a run of its own would publish.
        causes = [selfshot.__version__, *(["variant"] if plan.run.name else [])]
        super().__init__(plan, function, f"render_{target}", [*names, CHECKSUMS], *causes)
        self.target = target
        self.destination = plan.run.results if target == "default" else plan.run.results / target
        self.copies = [str(self.destination / name) for name in names]
        # An empty file that says which report the copies are of, even where Snakemake's records are lost.
        self.stamp = self.destination / f".from-{self.key}"

    @staticmethod
    def shows(path: str) -> bool:
        """Whether `snakemake --report` includes the file."""
        return path.endswith((".csv", ".png", ".html", ".txt"))

    def _make(self, shard: int) -> None:
        """Tables and figures have no end mark, so their checksums tell whether they are still whole."""
        super()._make(shard)
        write_records(self.folder / CHECKSUMS, "checksums", (file_digest(Path(f)) for f in self.files[:-1]))

    def publish(self, shard: int) -> None:
        """Snakemake deletes a job's outputs before it starts, so this does nothing that is likely to fail."""
        self.copy_to(self.destination)

    def require_whole(self) -> None:
        checksums = read_records(self.folder / CHECKSUMS, "checksums", str)
        for file, checksum in zip(map(Path, self.files[:-1]), checksums, strict=True):
            if file_digest(file) != checksum:
                raise damaged(file)

    def copy_to(self, destination: Path) -> None:
        self.require_whole()
        with writing(stamp := destination / self.stamp.name):
            for earlier in destination.glob(".from-*"):
                earlier.unlink()
        for name in self.names[:-1]:
            with atomic(destination / name) as temporary:
                shutil.copyfile(self.folder / name, temporary)
        write_text(stamp, "")

    def restore(self) -> None:
        self.restore_in(self.destination)

    def restore_in(self, destination: Path) -> None:
        """Mend copies that were cut short, which Snakemake takes for up to date. Other edits are a user's."""
        if not (destination / self.stamp.name).exists():
            return
        for file, copy in ((self.folder / name, destination / name) for name in self.names[:-1]):
            if _is_cut_short(copy, file):
                log.warning("%s was cut short, and is restored.", copy)
                with atomic(copy) as temporary:
                    shutil.copyfile(file, temporary)


def _is_cut_short(copy: Path, file: Path) -> bool:
    if not (copy.is_file() and file.is_file() and copy.stat().st_size < file.stat().st_size):
        return False
    return file.read_bytes().startswith(copy.read_bytes())


def closing_words(reports: Iterable[ReportStage], wanted: set[str]) -> str:
    """The summary of the last report that was asked for, and where each one's files are."""
    summary, places = "", []
    for report in reports:
        folder = report.destination
        if str(report.stamp) in wanted:
            summary = read_text(folder / "summary.txt")
            names = dict.fromkeys("".join(name.partition("/")[:2]) for name in sorted(report.names[:-1]))
            places.append(f"In {folder}/: {', '.join(names)}")
        elif not report.stamp.exists() and any(folder.glob(".from-*")):
            places.append(f"{folder / 'report.html'} and its files are from an earlier configuration.")
    return "\n".join([f"\n{summary.rstrip()}\n", *places, ""]) if summary else ""
