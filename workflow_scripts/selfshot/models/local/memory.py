"""How much memory a model's weights take, and how large a batch and a cache fit beside them."""

import math
from dataclasses import dataclass
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.models.local.identity import config_of
from selfshot.models.settings import ModelSettings

MB = 2**20
CPU_BUDGET = 1024 * MB
CPU_LEAST_TOKENS = 4096  # so that a large model still holds a long prompt
MOST_TOKENS = 2**18  # several batches of long searches; more would only hoard a large card
GPU_RESERVE = 1024 * MB  # activations, kernels' workspaces and fragmentation
LEAST_BATCH, MOST_BATCH = 128, 1024  # nodes
ROWS_PER_NODE = 3  # a pass may hold this many times `batch_size` rows, with prompts and rebuilt ancestors
TILE = 128 * 128  # the outputs of a matrix product that one of a GPU's multiprocessors computes at a time


@dataclass(frozen=True)
class Footprint:
    token_bytes: int  # a token's keys and values
    layer_bytes: int  # the same in the largest layer
    group: int  # query heads that share a key head, at most
    vocabulary: int
    width: int

    @staticmethod
    def of(config: Any, item_bytes: int) -> "Footprint":
        differ = getattr(config, "is_heterogeneous", False)
        sizes, groups = [], []
        for layer in config.per_layer_config if differ else [config] * config.num_hidden_layers:
            heads = layer.num_attention_heads
            kv_heads = getattr(layer, "num_key_value_heads", None) or heads
            dim = getattr(layer, "head_dim", None) or layer.hidden_size // heads
            sizes.append(2 * kv_heads * dim * item_bytes)
            groups.append(heads // kv_heads)
        return Footprint(sum(sizes), max(sizes), max(groups), config.vocab_size, config.hidden_size)

    def tokens_on_cpu(self) -> int:
        return min(max(CPU_BUDGET // self.token_bytes, CPU_LEAST_TOKENS), MOST_TOKENS)

    def batch_on_gpu(self, free_bytes: int, multiprocessors: int) -> int:
        """The power of two at which the narrowest product has a tile for each multiprocessor, if it fits."""
        size = min(2 ** round(math.log2(multiprocessors * TILE / self.width)), MOST_BATCH)
        while size > LEAST_BATCH and _logits_bytes(size, self.vocabulary) > free_bytes / 4:
            size //= 2
        return max(size, LEAST_BATCH)

    def tokens_on_gpu(self, free_bytes: int, batch_size: int) -> int:
        """Fill what the weights leave free, less the worst that a pass can need."""
        # Per cached token: one layer's gathered copy, a mask column for each query head of a group, and
        # a place in each row's path.
        scratch = 2 * self.layer_bytes + 4 * ROWS_PER_NODE * batch_size * (self.group + 1)
        room = max(free_bytes - GPU_RESERVE - _logits_bytes(batch_size, self.vocabulary), 0)
        return min(room // (self.token_bytes + scratch), MOST_TOKENS)


def _logits_bytes(batch_size: int, vocabulary: int) -> int:
    return 12 * batch_size * vocabulary * 4  # float32 copies, while two batches draw


def engine_mb(model: ModelSettings) -> float | None:
    """What an engine needs of a GPU besides its context and reserve: weights, logits and any set cache."""
    if (weights := weights_mb(model)) is None:
        return None
    config = config_of(model)
    logits = _logits_bytes(model.batch_size or LEAST_BATCH, config.get("text_config", config)["vocab_size"])
    return weights + logits / MB + (model.kv_memory_mb or 0)


def weights_mb(model: ModelSettings) -> float | None:
    """An estimate, as they are loaded, before they are downloaded. None if the configuration does not say."""
    try:
        config = config_of(model)
        parameters = _parameters(config.get("text_config", config))
    except (SelfshotError, TypeError):
        return None
    return parameters * (4 if model.dtype in ("float32", "int8") else 2) / MB


def _parameters(config: dict[str, Any]) -> int:
    def size(*names: str) -> Any:
        return next(filter(None, map(config.get, names)), None)

    width, layers = size("hidden_size", "n_embd", "d_model"), size("num_hidden_layers", "n_layer", "n_layers")
    gated = size("moe_intermediate_size", "intermediate_size")
    experts = size("num_local_experts", "num_experts", "n_routed_experts") or 1
    layer = width * (4 * width + (3 * gated * experts if gated else 8 * width))
    return int(layers * layer + 2 * width * size("vocab_size"))
