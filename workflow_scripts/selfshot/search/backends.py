"""The one place that chooses a back end."""

from selfshot.models.backend import Backend
from selfshot.models.settings import ModelSettings
from selfshot.search.local_model import LocalModel


def open_generator(settings: ModelSettings) -> Backend:
    if settings.base_url:
        from selfshot.models.served.model import ServedModel  # its client library is slow to import

        return ServedModel(settings)
    return LocalModel(settings)
