"""Where a server's replies lie in the store, and what is noted beside them."""

from pathlib import Path

from selfshot.files import digest, read_records, write_records
from selfshot.models.settings import ModelSettings
from selfshot.packs import has_packs


def server_key(settings: ModelSettings) -> str:
    """A header enters as it is configured, so the token that its variable holds may change."""
    extras = (settings.request_options, settings.request_headers, settings.chat_template_kwargs)
    return digest(*_identity(settings), *(extras if any(extras) else ()))


def replies_folder(settings: ModelSettings) -> Path | None:
    return Path(settings.store, "replies", server_key(settings)) if settings.store else None


def ledger(settings: ModelSettings) -> Path | None:
    """One count for a model, whatever options it is called with."""
    if not settings.store:
        return None
    return Path(settings.store, "replies", digest(*_identity(settings)), "budget.jsonl")


def recorded_owner(settings: ModelSettings) -> str | None:
    """Which software the stored replies were asked of, or None while there are none.

    It decides what a body holds, so it never changes: the arms of a comparison must be sampled alike.
    """
    if (folder := replies_folder(settings)) is None:
        return None
    # Looked at first, since they are written last.
    has_replies = has_packs(folder) or any(folder.glob("*/*.jsonl"))
    if (folder / "owner.jsonl").exists():
        return next(read_records(folder / "owner.jsonl", "owner", str), "")
    return "" if has_replies else None


def record_owner(settings: ModelSettings, owner: str) -> None:
    if (folder := replies_folder(settings)) and not (folder / "owner.jsonl").exists():
        write_records(folder / "owner.jsonl", "owner", [owner])


def _identity(settings: ModelSettings) -> tuple[str | None, ...]:
    return (settings.base_url or "").rstrip("/"), settings.model, settings.revision
