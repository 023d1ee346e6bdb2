"""An append-only file of checksummed records, for work that must outlive a killed job."""

import fcntl
import logging
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from filelock import FileLock, Timeout

from selfshot.errors import SelfshotError
from selfshot.files import FORMAT_VERSION, atomic, require_version, writing

log = logging.getLogger(__name__)

T = TypeVar("T")

_lockable: set[int] = set()  # file systems, by device number


def require_locks(folder: Path) -> None:
    """Without flock, filelock takes a file's existence for the lock, and waits for ever on an old one."""
    with writing(folder):
        existing = folder if folder.is_dir() else folder.parent
        if (device := existing.stat().st_dev) in _lockable:
            return
        with tempfile.TemporaryFile(dir=existing) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                raise SelfshotError(
                    f"The file system of {folder.absolute()} has no locks ({error.strerror}): work and keep "
                    "`store` on another, or have it mounted with `flock`."
                ) from error
        _lockable.add(device)


class _Line(msgspec.Struct):
    version: int
    crc: int
    record: msgspec.Raw


class Journal(Generic[T]):
    """Hold the lock while reading or appending: as a context manager, or through `acquire`.

    Every line stands alone, so the file may lose any part, or be deleted, at any time. It is opened
    only under the lock and closed after each use, which is what NFS needs to show other hosts the data.
    """

    def __init__(self, path: Path, schema: type[T]) -> None:
        self.path = path
        self._decoder = msgspec.json.Decoder(schema)
        self._lock = FileLock(path.with_suffix(".lock"), thread_local=False)
        # The checksum starts from the file's name, so that a line from another journal never passes.
        self._crc = zlib.crc32(path.name.encode())

    def acquire(self, *, wait: bool = True) -> bool:
        with writing(self.path):
            require_locks(self.path.parent)
            try:
                self._lock.acquire(blocking=wait)
            except Timeout:
                return False
        return True

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> "Journal[T]":
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def read(self) -> list[T]:
        """Return the sound records in order. Damaged lines are reported and removed."""
        try:
            lines = self.path.read_bytes().splitlines(keepends=True)
        except FileNotFoundError:
            return []
        sound = [(line, record) for line in lines if (record := self._decode(line)) is not None]
        if damaged := len(lines) - len(sound):
            log.warning("%s has %d damaged entries, which will be computed again.", self.path, damaged)
            with atomic(self.path) as temporary:
                temporary.write_bytes(b"".join(line for line, _ in sound))
        return [record for _, record in sound]

    def append(self, records: Iterable[T]) -> None:
        if lines := b"".join(map(self._encode, records)):
            with writing(self.path), self.path.open("ab") as file:
                file.write(lines)

    def _encode(self, record: T) -> bytes:
        raw = msgspec.json.encode(record)
        return (
            msgspec.json.encode(_Line(FORMAT_VERSION, self._checksum(FORMAT_VERSION, raw), msgspec.Raw(raw)))
            + b"\n"
        )

    def _decode(self, line: bytes) -> T | None:
        try:
            parsed = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        if not line.endswith(b"\n") or parsed.crc != self._checksum(parsed.version, bytes(parsed.record)):
            return None
        require_version(parsed.version, self.path)
        try:
            return self._decoder.decode(parsed.record)
        except msgspec.DecodeError as error:  # the checksum shows that it was written like this
            raise SelfshotError(
                f"{self.path} holds a record that this selfshot does not know ({error}): "
                "upgrade to read it, or choose another `store`."
            ) from error

    def _checksum(self, version: int, raw: bytes) -> int:
        return zlib.crc32(b"%d%s" % (version, raw), self._crc)
