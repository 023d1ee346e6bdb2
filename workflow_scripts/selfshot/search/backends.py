"""The one place that chooses a back end."""

from dataclasses import replace

from selfshot.errors import SelfshotError
from selfshot.models.backend import Backend
from selfshot.models.settings import ModelSettings
from selfshot.search.local_model import LocalModel
from selfshot.search.tree_model import TreeModel


def open_generator(settings: ModelSettings) -> Backend:
    if settings.base_url and not settings.server:
        if settings.tokenizer:
            raise SelfshotError("`tokenizer` is for HPB on a server: set `server=auto` too, or leave it out.")
        from selfshot.models.served.model import ServedModel  # its client library is slow to import

        return ServedModel(settings)
    return open_searcher(settings)


def open_searcher(settings: ModelSettings) -> TreeModel:
    """A back end that can search. A server whose kind is not named is asked for it."""
    if settings.base_url:
        from selfshot.search.server_model import ServerModel

        return ServerModel(replace(settings, server=settings.server or "auto"))
    if settings.server or settings.tokenizer:
        raise SelfshotError(
            "`server` and `tokenizer` are for a served model: set `base_url`, or leave them out."
        )
    return LocalModel(settings)
