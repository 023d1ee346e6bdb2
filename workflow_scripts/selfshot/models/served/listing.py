"""What a server says of itself and of its model."""

import threading
from dataclasses import dataclass
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.models.served.client import Client
from selfshot.models.served.dialects import DIALECTS
from selfshot.models.served.responses import read_owner
from selfshot.models.settings import ModelSettings


@dataclass(frozen=True)
class Listing:
    kind: str  # a key of DIALECTS
    limit: int | None  # positions that a call may use
    size: int | None  # tokens in the vocabulary
    sources: tuple[str, ...]  # hub names or folders that it loaded the model from


def read_listing(settings: ModelSettings, client: Client, stopped: threading.Event) -> Listing:
    listed = client.ask("/v1/models", None, stopped)
    kind = _kind(settings, read_owner(listed))
    models = [model for model in _field(listed, list, "data") or () if isinstance(model, dict)]
    names = [str(model.get("id")) for model in models]
    if kind == "vllm" and names and settings.model not in names:
        raise SelfshotError(
            f"The server at {settings.base_url} does not serve {settings.model}: "
            f"set `model` to {' or '.join(names[:5])}."
        )
    models.sort(key=lambda model: model.get("id") != settings.model)  # an adapter lists less than its base
    dialect = DIALECTS[kind]
    details = client.ask(dialect.details, None, stopped) if dialect.details else None
    limits = [
        *(_field(model, int, "max_model_len") for model in models),
        _field(details, int, "default_generation_settings", "n_ctx"),
    ]
    limit = next(filter(None, limits), None)
    size = _field(models[0], int, "meta", "n_vocab") if models else None
    sources = [_field(details, str, "tokenizer_path"), *(_field(model, str, "root") for model in models[:2])]
    return Listing(kind, limit and limit - dialect.unusable, size, tuple(filter(None, sources)))


def _kind(settings: ModelSettings, owner: str) -> str:
    if settings.server == "auto" and owner not in DIALECTS:
        raise SelfshotError(
            f"The server at {settings.base_url} does not say that it is vLLM, SGLang or llama.cpp, which HPB "
            f"needs: if it is one, set `server` to {', '.join(DIALECTS)}; "
            "if not, leave `server` out and sample."
        )
    if owner in DIALECTS and settings.server not in ("auto", owner):
        raise SelfshotError(
            f"The server at {settings.base_url} is {owner}, not {settings.server}: set `server` to auto."
        )
    return owner if owner in DIALECTS else str(settings.server)


def _field(document: Any, kind: type, *path: str) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document if isinstance(document, kind) else None
