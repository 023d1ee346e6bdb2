"""How many tokens' keys and values fit in memory."""

from dataclasses import dataclass
from typing import Any

MB = 2**20
CPU_BUDGET = 1024 * MB
CPU_LEAST_TOKENS = 4096  # so that a large model still holds a long prompt
MOST_TOKENS = 2**18  # several batches of long searches; more would only hoard a large card
GPU_RESERVE = 1024 * MB  # activations, kernels' workspaces and fragmentation


@dataclass(frozen=True)
class Footprint:
    layers: int
    layer_bytes: int  # a token's keys and values in one layer
    heads: int
    kv_heads: int
    vocabulary: int

    @staticmethod
    def of(config: Any, item_bytes: int) -> "Footprint":
        heads = config.num_attention_heads
        kv_heads = getattr(config, "num_key_value_heads", None) or heads
        dim = getattr(config, "head_dim", None) or config.hidden_size // heads
        layer_bytes = 2 * kv_heads * dim * item_bytes
        return Footprint(config.num_hidden_layers, layer_bytes, heads, kv_heads, config.vocab_size)

    @property
    def token_bytes(self) -> int:
        return self.layers * self.layer_bytes

    def tokens_on_cpu(self) -> int:
        return min(max(CPU_BUDGET // self.token_bytes, CPU_LEAST_TOKENS), MOST_TOKENS)

    def tokens_on_gpu(self, free_bytes: int, rows: int) -> int:
        """Fill what the weights leave free, less the worst that a pass of `rows` rows can need."""
        logits = 4 * rows * self.vocabulary * 4  # four float32 copies while drawing
        # Per cached token: one layer's gathered copy, and a mask column for each query head of a group.
        scratch = 2 * self.layer_bytes + 4 * rows * self.heads // self.kv_heads
        return min(max(free_bytes - GPU_RESERVE - logits, 0) // (self.token_bytes + scratch), MOST_TOKENS)
