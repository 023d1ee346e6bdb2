"""Settings that may be written nowhere. They reach a run's jobs in the environment."""

import json
import os
import sys
from typing import Any
from urllib.parse import quote, unquote

from selfshot.models.settings import ModelSettings
from selfshot.settings import declared

VARIABLE = "SELFSHOT_SECRETS"
SECRETS = {key: field.name for key, (field, _) in declared(ModelSettings).items() if field.metadata["secret"]}


def export(settings: ModelSettings) -> None:
    """Percent-encoded, since cluster executors put the value in a shell command without escaping it."""
    os.environ[VARIABLE] = quote(json.dumps({key: getattr(settings, name) for key, name in SECRETS.items()}))


def exported() -> dict[str, Any]:
    return dict(json.loads(unquote(os.environ.get(VARIABLE, "{}"))))


def hide_from_command_line() -> None:
    """Snakemake's log begins with the command."""
    for index, argument in enumerate(sys.argv):
        for key in SECRETS:
            if f"{key}=" in argument:
                sys.argv[index] = f"{key}=[secret]"
