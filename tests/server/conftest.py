import os
from dataclasses import replace

import pytest

from selfshot.models.served import client
from selfshot.models.served.model import ServedModel
from selfshot.models.settings import ModelSettings
from server.asking import KEY
from server.mock_server import MockServer


@pytest.fixture
def server():
    with MockServer() as mock:
        yield mock


@pytest.fixture
def model(server, tmp_path, monkeypatch):
    """Opens a model on `server`, with changes to its settings."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(client, "RETRIES", 1)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    settings = ModelSettings("m", store=str(tmp_path), base_url=server.url)
    return lambda **changes: ServedModel(replace(settings, **changes))
