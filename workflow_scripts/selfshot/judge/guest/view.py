"""Where there is no Landlock: a root folder, in a mount namespace, that holds only what programs may read."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from .libc import make, prepared

ROOT = "/sys"  # any folder that the server does not need: only its own namespace sees it covered
STREAMS = "/dev/stdin", "/dev/stdout", "/dev/stderr"

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000


def build(readable: list[str], writable: list[str], names: list[str]) -> list[int]:
    """Mount the real paths under ROOT, with the links that lead to `names`. Return the three streams.

    The streams are files of the view, since it has no /proc through which /dev/stdin could lead to others.
    """
    _unshare()
    _mount(None, "/", _RECURSIVE | _PRIVATE)  # a later mount outside would arrive writable
    make(prepared("mount", b"tmpfs", os.fsencode(ROOT), b"tmpfs", _NO_SUID, b"mode=700"))
    for name in names:
        _copy_links(Path(name))
    for folder in _inside("/dev/fd"), _inside("/proc/self/fd"):
        folder.mkdir(parents=True)
        for number, stream in enumerate(STREAMS):
            (folder / str(number)).symlink_to(stream)
    for path in readable:
        if path not in (ROOT, "/dev", "/proc"):
            with suppress(FileNotFoundError, PermissionError):  # it stays out of sight
                _show(path)
    for point in _mount_points():
        _seal(point)
    for path in writable:
        _show(path)
    for stream in STREAMS:
        _create(_inside(stream))
        _mount(ROOT + stream, ROOT + stream, _BIND)
    _seal(ROOT)
    return [os.open(ROOT + stream, os.O_RDWR) for stream in STREAMS]


def _unshare() -> None:
    if not prepared("unshare", _NEW_MOUNTS)():  # root needs no user namespace, and reads more without one
        return
    user, group = os.geteuid(), os.getegid()
    make(prepared("unshare", _NEW_USER | _NEW_MOUNTS))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1\n", "gid_map": f"{group} {group} 1\n"}
    for name, text in maps.items():
        if (file := Path("/proc/self", name)).exists():  # gVisor has no setgroups
            file.write_text(text)


def _mount(source: str | None, target: str, flags: int) -> None:
    make(prepared("mount", os.fsencode(source or "none"), os.fsencode(target), None, flags, None))


def _inside(path: Path | str) -> Path:
    return Path(f"{ROOT}{path}")


def _create(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()


def _copy_links(path: Path) -> None:
    """Copy each symbolic link on the way to `path`, which may lead to nothing in the view."""
    folder = Path("/")
    for part in path.parts[1:]:
        step = folder / part
        if os.path.islink(step) and not os.path.lexists(_inside(step)):  # noqa: PTH114
            _inside(folder).mkdir(parents=True, exist_ok=True)
            _inside(step).symlink_to(step.readlink())
            _copy_links(folder / step.readlink())
        folder = Path(os.path.realpath(step))


def _show(path: str) -> None:
    if Path(path).is_dir():
        _inside(path).mkdir(parents=True, exist_ok=True)
    elif not _inside(path).exists():
        _create(_inside(path))
    _mount(path, ROOT + path, _BIND | _RECURSIVE)


def _mount_points() -> list[str]:
    """Those in the view. The list also has the ones that the view covers."""
    points = {line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()}
    plain = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in points)
    return [point for point in map(os.fsdecode, plain) if point.startswith(f"{ROOT}/")]


def _seal(point: str) -> None:
    try:
        kept = os.statvfs(point).f_flag & _NO_EXEC  # a user namespace may not clear it
    except (FileNotFoundError, PermissionError):  # no program can reach it either
        return
    _mount(None, point, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_DEVICES | kept)
