"""How large a model's weights are, before they are downloaded."""

import json
from pathlib import Path
from typing import Any

from selfshot.models.local.memory import MB
from selfshot.models.settings import ModelSettings


def weights_mb(model: ModelSettings) -> float | None:
    """An estimate, as they are loaded. None if the model's configuration does not say."""
    try:
        config = json.loads(_config_file(model).read_bytes())
        parameters = _parameters(config.get("text_config", config))
    except (OSError, ValueError, TypeError):
        return None
    return parameters * (4 if model.dtype in ("float32", "int8") else 2) / MB


def _config_file(model: ModelSettings) -> Path:
    if Path(model.model).is_dir():
        return Path(model.model, "config.json")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # slow to import

    cached = try_to_load_from_cache(model.model, "config.json", revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(hf_hub_download(model.model, "config.json", revision=model.revision))


def _parameters(config: dict[str, Any]) -> int:
    def size(*names: str) -> Any:
        return next(filter(None, map(config.get, names)), None)

    width, layers = size("hidden_size", "n_embd", "d_model"), size("num_hidden_layers", "n_layer", "n_layers")
    gated = size("moe_intermediate_size", "intermediate_size")
    experts = size("num_local_experts", "num_experts", "n_routed_experts") or 1
    layer = width * (4 * width + (3 * gated * experts if gated else 8 * width))
    return int(layers * layer + 2 * width * size("vocab_size"))
