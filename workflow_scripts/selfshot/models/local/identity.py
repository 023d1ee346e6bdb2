"""Pin down which model a run uses, without loading it."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.files import digest, file_digest
from selfshot.models.local import devices
from selfshot.models.settings import ModelSettings

ENGINE_VERSION = 1  # raise it when the same settings would give other samples
DESCRIPTION_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.py"]
WEIGHT_FILES = ["*.safetensors", "pytorch_model*.bin"]
CONFIG = "config.json"
CONTENT_HASH = "sha256-"


def resolve(settings: ModelSettings) -> ModelSettings:
    """Replace each "auto", and a missing or moving revision, with what it means here and now."""
    settings = replace(settings, model=os.path.expanduser(settings.model))  # noqa: PTH111 (keeps a "./")
    device = devices.best_device() if settings.device == "auto" else settings.device
    dtype = devices.best_dtype(device) if settings.dtype == "auto" else settings.dtype
    if dtype == "int8" and device != "cpu":
        raise SelfshotError(
            "`dtype: int8` runs only on a CPU: set `device` to cpu, or serve the model and set `base_url`."
        )
    return replace(settings, device=device, dtype=dtype, revision=_revision(replace(settings, dtype=dtype)))


def fetch(settings: ModelSettings) -> None:
    """Download a hub model, so that a machine without network can load it from the same cache."""
    if Path(settings.model).is_dir():
        return
    from selfshot.models.local.download import download  # the hub's client is slow to import

    for weights in WEIGHT_FILES:
        try:
            folder = download(settings.model, settings.revision, [*DESCRIPTION_FILES, weights])
        except OSError as error:
            raise _unavailable(settings) from error
        if any(folder.glob(weights)):
            return
    if _named_gguf(settings):
        raise quantised(settings.model)
    raise SelfshotError(f"The model {settings.model} has no PyTorch weights: choose another `model`.")


def quantised(model: str) -> SelfshotError:
    return SelfshotError(
        f"The model {model} is quantised, which the engine does not run: "
        "serve it with vLLM, SGLang or llama.cpp, and set `base_url`."
    )


def _named_gguf(settings: ModelSettings) -> bool:
    return "gguf" in Path(settings.model).name.lower()


def _revision(settings: ModelSettings) -> str:
    revision = settings.revision or ""
    if Path(settings.model).is_dir():
        return revision if revision.startswith(CONTENT_HASH) else _content_hash(Path(settings.model))
    if re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    if revision != settings.dtype:
        return _commit(settings)
    # A branch named as the dtype is the main one, rounded. Main will do if it is here, or all there is.
    main = replace(settings, revision=None)
    if not _cached(settings) and (folder := _cached(main)) and any(any(folder.glob(w)) for w in WEIGHT_FILES):
        return folder.name
    try:
        return _commit(settings)
    except SelfshotError:
        return _commit(main)


def _cached(settings: ModelSettings) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError):
        if isinstance(
            path := try_to_load_from_cache(settings.model, CONFIG, revision=settings.revision), str
        ):
            return Path(path).parent
    return None


def _commit(settings: ModelSettings) -> str:
    """The cached one wins, so that an upload to the hub never changes a run under way."""
    from huggingface_hub import hf_hub_download

    if folder := _cached(settings):
        return folder.name
    try:
        return Path(hf_hub_download(settings.model, CONFIG, revision=settings.revision)).parent.name
    except (OSError, ValueError) as error:
        raise _unavailable(settings) from error


def _content_hash(folder: Path) -> str:
    if not (folder / CONFIG).is_file():
        if any(folder.glob("*.gguf")):
            raise quantised(str(folder))
        raise SelfshotError(f"{folder} has no config.json: set `model` to a folder that transformers saved.")
    patterns = [*DESCRIPTION_FILES, *WEIGHT_FILES]
    paths = {path for pattern in patterns for path in folder.glob(pattern)}
    return CONTENT_HASH + digest({path.name: file_digest(path) for path in paths})


def _unavailable(settings: ModelSettings) -> SelfshotError:
    if _named_gguf(settings):
        return quantised(settings.model)
    name = f"{settings.model} at `revision` {settings.revision}" if settings.revision else settings.model
    return SelfshotError(
        f"The model {name} is neither a folder nor available from the Hugging Face hub: "
        "check its name, your network and, for a gated model, HF_TOKEN."
    )
