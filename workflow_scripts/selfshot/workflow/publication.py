"""A report is made in a hashed folder, then copied to the fixed paths that users read it at."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import selfshot
from selfshot.analysis.outputs import UNASKED, UNFINISHED
from selfshot.evaluation.record import Provenance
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
from selfshot.workflow.targets import DEFAULT

log = logging.getLogger(__name__)

CHECKSUMS = "checksums.jsonl"


def folder_of(target: str, results: Path) -> Path:
    return results if target == DEFAULT else results / target


def mark_unfinished(folder: Path, is_unfinished: bool = True) -> None:
    """Results that a run has yet to replace, or failed to, must not be taken for its own."""
    with suppress(OSError):  # a folder that cannot be written to stops the run with its own message
        if is_unfinished:
            (folder / UNFINISHED).touch()
        else:
            (folder / UNFINISHED).unlink()


def mark_unasked(folder: Path, servers: Sequence[str]) -> None:
    """Beside the results, which are the same bytes whether or not a server answered."""
    if servers:
        write_text(folder / UNASKED, "".join(f"{server}\n" for server in servers))
    else:
        with suppress(OSError):
            (folder / UNASKED).unlink()


class ReportStage(Stage):
    """A name among `files` that ends in a slash is a folder of files, and is replaced whole."""

    def __init__(
        self,
        plan: Plan,
        function: Callable[..., None],
        *arguments: object,
        target: str,
        files: Sequence[str],
        causes: Sequence[object] = (),
        provenance: Provenance | None = None,
    ) -> None:
        """`provenance` goes to the function's last parameter, of that name, with the rules that led here."""
        arguments = (*arguments, provenance) if provenance else arguments
        # A variant's report may be left empty, so it is never the one that a run of its own would publish.
        causes = [*causes, selfshot.__version__, bool(plan.run.name)]
        super().__init__(
            plan, function, *arguments, name=f"render_{target}", files=[*files, CHECKSUMS], causes=causes
        )
        self.target, self._provenance = target, provenance
        self.destination = folder_of(target, plan.run.results)
        # An empty file that says which report the copies are of, even where Snakemake's records are lost.
        self.stamp = self.destination / f".from-{self.key}"

    def _make(self, shard: int) -> None:
        """Tables and figures have no end mark, so their checksums tell whether they are still whole."""
        if self._provenance:
            edges = tuple(sorted({edge for stage in self.lineage() for edge in stage.edges()}))
            self._arguments["provenance"] = replace(self._provenance, rules=edges)
        super()._make(shard)
        write_records(
            self.folder / CHECKSUMS, "checksums", (file_digest(self.folder / f) for f in self._leaves())
        )

    def _leaves(self) -> Iterator[str]:
        """The names of its files, with those in each folder. Hidden ones are Snakemake's."""
        for name in self.names[:-1]:
            if name.endswith("/"):
                yield from sorted(name + path.name for path in (self.folder / name).glob("[!.]*"))
            else:
                yield name

    def publish(self) -> None:
        """Snakemake deletes a job's outputs before it starts, so this does nothing that is likely to fail."""
        self.copy_to(self.destination)
        mark_unfinished(self.destination, False)

    def require_whole(self) -> None:
        checksums = list(read_records(self.folder / CHECKSUMS, "checksums", str))
        files = [self.folder / name for name in self._leaves()]
        if len(files) != len(checksums):
            raise damaged(self.folder)
        for file, checksum in zip(files, checksums, strict=True):
            if file_digest(file) != checksum:
                raise damaged(file)

    def copy_to(self, destination: Path) -> None:
        self.require_whole()
        with writing(stamp := destination / self.stamp.name):
            for earlier in destination.glob(".from-*"):
                earlier.unlink()
            for name in self.names:
                if name.endswith("/") and (destination / name).exists():
                    shutil.rmtree(destination / name)
        for name in self._leaves():
            self.copy(name, destination)
        write_text(stamp, "")

    def copy(self, name: str, destination: Path) -> None:
        with atomic(destination / name) as temporary:
            shutil.copyfile(self.folder / name, temporary)

    def restore(self) -> None:
        self.restore_in(self.destination)

    def restore_in(self, destination: Path) -> None:
        """Mend copies that were cut short, which Snakemake takes for up to date. Other edits are a user's."""
        if not (destination / self.stamp.name).exists():
            return
        for name in self._leaves():
            if _is_cut_short(destination / name, self.folder / name):
                log.warning("%s was cut short, and is restored.", destination / name)
                self.copy(name, destination)


def _is_cut_short(copy: Path, file: Path) -> bool:
    if not (copy.is_file() and file.is_file() and copy.stat().st_size < file.stat().st_size):
        return False
    return file.read_bytes().startswith(copy.read_bytes())


def closing_words(reports: Iterable[ReportStage], wanted: set[str]) -> str:
    """The summary of the last report that was asked for, and where each one's files are."""
    summary, places = "", []
    for report in reports:
        folder = report.destination
        if report.target in wanted:
            summary = read_text(folder / "summary.txt")
            names = dict.fromkeys("".join(name.partition("/")[:2]) for name in sorted(report.names[:-1]))
            places.append(f"In {folder}/: {', '.join(names)}")
        elif not report.stamp.exists() and any(folder.glob(".from-*")):
            places.append(f"{folder / 'report.html'} and its files are from an earlier configuration.")
    return "\n".join([f"\n{summary.rstrip()}\n", *places, ""]) if summary else ""
