"""The Llama family's forward pass on a CPU, as four matrix products and five compiled steps per layer.

The stock modules make some fifty small calls per layer, which cost a small model a quarter of its time.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from selfshot.models.local import kernels
from selfshot.models.local.attention import TreePass
from selfshot.models.local.kernels import array
from selfshot.models.local.layers import Linear, can_pack, pack

FAMILY = {"LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM"}


@dataclass(frozen=True)
class _Layer:
    attention_norm: Any
    qkv: Linear
    output: Linear
    mlp_norm: Any
    gate_up: Linear
    down: Linear


class FusedLlama:
    @staticmethod
    def fits(model: Any) -> bool:
        stock = type(model).__module__.startswith("transformers.models.") and type(model).__name__ in FAMILY
        return stock and model.config.hidden_act == "silu" and can_pack(model)

    def __init__(self, model: Any, rows: int, *, quantised: bool = False) -> None:
        fuse = partial(pack, rows=rows, quantised=quantised)
        self._model = model
        self._dim = model.model.layers[0].self_attn.head_dim
        self._final_norm = model.model.norm.weight.float().numpy()
        self._layers = [
            _Layer(
                layer.input_layernorm.weight.float().numpy(),
                fuse([layer.self_attn.q_proj, layer.self_attn.k_proj, layer.self_attn.v_proj]),
                fuse([layer.self_attn.o_proj]),
                layer.post_attention_layernorm.weight.float().numpy(),
                fuse([layer.mlp.gate_proj, layer.mlp.up_proj]),
                fuse([layer.mlp.down_proj]),
            )
            for layer in model.model.layers
        ]

    def run(self, tokens: Tensor, positions: Tensor, wanted: Tensor, tree: TreePass) -> Tensor:
        model, config, rows = self._model, self._model.config, tokens.shape[1]
        heads, kv_heads, epsilon = config.num_attention_heads, config.num_key_value_heads, config.rms_norm_eps
        update = model.model.embed_tokens(tokens[0])  # [rows, width]
        residual, normed = torch.zeros(update.shape), torch.empty_like(update)
        queries, gated = torch.empty(rows, heads, self._dim), update.new_empty(rows, config.intermediate_size)
        cos, sin = (array(part[0].contiguous()) for part in model.model.rotary_emb(residual, positions))
        like = update.new_empty(1, kv_heads, self._dim)

        def normalise(update: Tensor, weight: Any) -> Tensor:
            kernels.add_and_normalise(array(residual), array(update), weight, epsilon, array(normed))
            return normed

        for layer in self._layers:
            cache = tree.next_layer(like)
            projected = layer.qkv(normalise(update, layer.attention_norm)).view(rows, -1, self._dim)
            kernels.rotate_and_store(
                array(projected), cos, sin, array(tree.own), array(cache), array(queries)
            )
            update = layer.output(tree.sparse(queries, cache).view(rows, -1))
            kernels.gate(array(layer.gate_up(normalise(update, layer.mlp_norm))), array(gated))
            update = layer.down(gated)
        logits: Tensor = model.lm_head(normalise(update, self._final_norm)[None, wanted])
        return logits
