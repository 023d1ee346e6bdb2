"""An append-only list of checksummed records, for work that must outlive a killed job."""

import logging
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from filelock import FileLock, Timeout

from selfshot.errors import SelfshotError
from selfshot.files import FORMAT_VERSION, require_version, writing
from selfshot.store.packs import OwnFile, Packed, Shelf

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Line(msgspec.Struct):
    version: int
    crc: int
    record: msgspec.Raw


_LINE = b'{"version":%d,"crc":%d,"record":%s}\n'


class Journal(Generic[T]):
    """Hold the lock while reading or appending: as a context manager, or through `acquire`.

    `path` names it: FOLDER/NAME.jsonl or FOLDER/NA/NAME.jsonl. It lies in one of FOLDER's packs, unless
    selfshot 0.1 began it at `path`. Every line stands alone, so any part may be lost or deleted at any time.
    """

    def __init__(self, path: Path, schema: type[T]) -> None:
        self._path = path
        self._decoder = msgspec.json.Decoder(schema)
        self._packed = Packed(path.parents[1 if path.parent.name == path.name[:2] else 0], path.stem)
        self._own_lock: FileLock | None = None
        # The checksum starts from the name, so that a line from another journal never passes.
        self._crc = zlib.crc32(path.name.encode())

    def acquire(self, *, wait: bool = True) -> bool:
        if not self._packed.writer_lock.acquire(wait=wait):
            return False
        try:
            if self._path.exists():  # selfshot 0.1 may be writing it, and knows only this lock
                self._own_lock = FileLock(self._path.with_suffix(".lock"), thread_local=False)
                with writing(self._path), suppress(Timeout):
                    self._own_lock.acquire(blocking=wait)
                if not self._own_lock.is_locked:
                    self.release()
                    return False
        except BaseException:
            self.release()
            raise
        return True

    def release(self) -> None:
        if self._own_lock:
            self._own_lock.release()
        self._packed.writer_lock.release()

    def __enter__(self) -> "Journal[T]":
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def read(self) -> list[T]:
        """Return the sound records in order. Damaged lines are reported and forgotten."""
        shelf = self._shelf()
        lines = shelf.read()
        decoded = {offset: self._decode(line, shelf.path) for offset, line in lines.items()}
        sound = {offset: record for offset, record in decoded.items() if record is not None}
        if damaged := len(lines) - len(sound):
            log.warning("%s has %d damaged entries, which will be computed again.", shelf.path, damaged)
            shelf.keep({offset: lines[offset] for offset in sound})
        return list(sound.values())

    def append(self, records: Iterable[T]) -> None:
        start, raws = self._checksum(FORMAT_VERSION, b""), map(msgspec.json.encode, records)
        if lines := [_LINE % (FORMAT_VERSION, zlib.crc32(raw, start), raw) for raw in raws]:
            self._shelf().append(b"".join(lines))

    def _shelf(self) -> Shelf:
        """With both, the pack's came first, since selfshot 0.1 cannot see it, and what is stored stands."""
        return OwnFile(self._path) if self._path.exists() and not self._packed.exists() else self._packed

    def _decode(self, line: bytes, source: Path) -> T | None:
        try:
            parsed = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        if not line.endswith(b"\n") or parsed.crc != self._checksum(parsed.version, bytes(parsed.record)):
            return None
        require_version(parsed.version, source)
        try:
            return self._decoder.decode(parsed.record)
        except msgspec.DecodeError as error:  # the checksum shows that it was written like this
            raise SelfshotError(
                f"{source} holds a record that this selfshot does not know ({error}): "
                "upgrade to read it, or choose another `store`."
            ) from error

    def _checksum(self, version: int, raw: bytes) -> int:
        return zlib.crc32(b"%d%s" % (version, raw), self._crc)
