"""How programs are run."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.files import digest, file_digest
from selfshot.judge.interpreter import describe
from selfshot.settings import Settings, setting

METHOD_VERSION = 3  # raise it when the same program could get another verdict
_CODE = (".py", ".so")


@dataclass(frozen=True)
class JudgeSettings(Settings):
    time_limit: float | None = setting(
        None,
        "CPU seconds for one test. With null, each problem's own limit.",
        exclusiveMinimum=0,
        maximum=3600,
    )
    memory_limit_mb: int = setting(
        1024, "The memory that a judged program may take.", minimum=1, maximum=2**20
    )
    output_limit_mb: int = setting(
        16, "What a judged program may write to each stream or file.", minimum=1, maximum=1024
    )
    python: str | None = setting(None, "The interpreter for judged programs. With null, selfshot's own.")
    import_paths: tuple[str, ...] = setting((), "Folders that judged programs may read and import from.")
    sandbox: bool = setting(True, "With false, the model's programs run unconfined, with your rights.")

    def folders(self) -> list[Path]:
        folders = [Path(path).expanduser().resolve() for path in self.import_paths]
        for folder in folders:
            if not folder.is_dir():
                raise SelfshotError(f"import_paths names {folder}, which is not a folder: correct it.")
        return folders

    def key(self) -> str:
        """Hash the settings, the interpreter and the files under `import_paths`.

        The packages of selfshot's own environment are left out, so that installing one does not make a
        whole experiment stale. The verdict cache adds them.
        """
        interpreter = describe(self.python)
        packages = interpreter.packages() if self.python else []
        return digest(
            METHOD_VERSION, self, interpreter.version, packages, list(map(_folder_hash, self.folders()))
        )


def _folder_hash(folder: Path) -> str:
    """Code counts by its content. Data may be large, and counts by its size and date."""
    code = hashlib.sha256()
    for parent, children, names in os.walk(folder):
        children[:] = sorted(child for child in children if not child.startswith((".", "__pycache__")))
        if {"summary.json", "report.html"} <= set(names):  # a run's own results
            children.clear()
            continue
        if Path(parent) == Path.cwd():  # where the configuration and logs are
            names[:] = (name for name in names if name.endswith(_CODE))
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and os.access(path, os.R_OK):
                stat = path.stat()
                mark = file_digest(path) if path.suffix in _CODE else (stat.st_size, stat.st_mtime_ns)
                code.update(bytes(path.relative_to(folder)) + digest(mark).encode())
    return code.hexdigest()
