import functools

import pytest

from engine.oracle import Oracle, save_model
from selfshot.models.settings import ModelSettings
from selfshot.search.local_model import LocalModel


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("toy"), "llama")


@pytest.fixture(scope="session")
def oracle(toy):
    return Oracle(toy)


@pytest.fixture(scope="session")
def new_model(toy):
    return lambda **settings: LocalModel(
        ModelSettings(**{"model": toy, "device": "cpu", "dtype": "float32"} | settings)
    )


@pytest.fixture(scope="session")
def model(new_model):
    """Like `new_model`, but loaded once for the same settings."""
    return functools.cache(new_model)
