"""Faster or more exact stand-ins for a loaded model's linear layers."""

import platform
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from selfshot.models.local.choice import largest

EXACT_LOGITS = 32

Linear = Callable[[Tensor], Tensor]


def prepare(model: Any, rows: int, *, quantised: bool = False) -> None:
    """Pack the weights that are left, and make the output layer's best logits those of float32."""
    head = model.get_output_embeddings()
    if quantised or can_pack(model):
        for layer in model.modules():
            if type(layer) in (torch.nn.Linear, Conv1D) and layer.weight.numel():
                layer.forward = pack([layer], rows, keep=layer is head, quantised=quantised)
    if quantised or model.dtype != torch.float32:
        is_compiled = head.weight.is_cpu and head.bias is None and model.dtype != torch.float16
        exact = _float32_compiled if is_compiled else partial(_float32, bias=head.bias)
        head.forward = exact(head.forward, head.weight)


def pack(layers: Sequence[Any], rows: int, *, keep: bool = False, quantised: bool = False) -> Linear:
    """One product for layers that read the same input. It takes over their weights, unless `keep`."""
    weight = torch.cat([layer.weight.T if type(layer) is Conv1D else layer.weight for layer in layers])
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    if not keep:
        for layer in layers:
            layer.weight = torch.nn.Parameter(weight.new_empty(0))
    if quantised or (weight.dtype == torch.float32 and _on_x86(weight)):
        from selfshot.models.local.products import Product  # numba is slow to import

        return Product(weight.contiguous(), bias, quantised=quantised)
    return one_dnn(weight, bias, rows) or partial(torch.nn.functional.linear, weight=weight, bias=bias)


def can_pack(model: Any) -> bool:
    weight = torch.zeros(16, 16, dtype=model.dtype, device=model.device)
    return _on_x86(weight) and (weight.dtype == torch.float32 or one_dnn(weight, None, 1) is not None)


def _on_x86(weight: Tensor) -> bool:
    return weight.is_cpu and platform.machine() == "x86_64"


def one_dnn(weight: Tensor, bias: Tensor | None, rows: int) -> Linear | None:
    """The only use of torch's private operations. None where they are slower, absent or changed."""
    if not _on_x86(weight) or weight.dtype == torch.float16:
        return None
    try:
        if weight.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return None
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), rows)
        linear = torch.ops.mkldnn._linear_pointwise.default
        linear(weight[:1], packed, bias, "none", [], "")
    except (AttributeError, RuntimeError, TypeError):
        return None
    return lambda hidden: linear(hidden, packed, bias, "none", [], "")


def _float32(rounded: Linear, weight: Tensor, bias: Tensor | None) -> Linear:
    """Rounding makes the best logits tie or swap. Compute those again, and keep the tail as it is."""

    def forward(hidden: Tensor) -> Tensor:  # [1, rows, width]
        logits = rounded(hidden)[0].float()
        _, best = largest(logits, EXACT_LOGITS)
        exact = (weight[best].float() * hidden[0, :, None].float()).sum(-1)
        return logits.scatter_(1, best, exact if bias is None else exact + bias[best])[None]

    return forward


def _float32_compiled(rounded: Linear, weight: Tensor) -> Linear:
    """The same in one pass over each row, while it is in the processor's cache."""
    from selfshot.models.local.kernels import array, refine  # numba is slow to import

    weights = array(weight.detach())

    def forward(hidden: Tensor) -> Tensor:
        logits = rounded(hidden)[0]
        out = torch.empty(logits.shape)
        refine(array(logits), hidden[0].float().contiguous().numpy(), weights, EXACT_LOGITS, out.numpy())
        return out[None]

    return forward
