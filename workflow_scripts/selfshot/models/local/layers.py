"""Faster or more exact stand-ins for a model's linear layers."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from selfshot.models.local.choice import largest

EXACT_LOGITS = 32

Linear = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Packer:
    """Lays out weights for products of about `rows` rows in `dtype`, with 8-bit weights if `quantised`."""

    dtype: torch.dtype
    rows: int
    quantised: bool = False

    def gains_on(self, device: torch.device) -> bool:
        weight = torch.zeros(16, 16, dtype=self.dtype, device=device)
        return _on_x86(weight) and (self.dtype == torch.float32 or one_dnn(weight, None, 1) is not None)

    def prepare(self, model: Any) -> None:
        """Pack a stock model's weights, and make its best logits those of float32."""
        from transformers.pytorch_utils import Conv1D

        head = model.get_output_embeddings()
        if self.quantised or self.gains_on(model.device):
            for layer in model.modules():
                if type(layer) in (torch.nn.Linear, Conv1D):
                    layer.forward = self.pack(
                        layer.weight.T if type(layer) is Conv1D else layer.weight, layer.bias
                    )
                    if layer is not head:
                        layer.weight = torch.nn.Parameter(layer.weight.new_empty(0))
        head.forward = self.exact(head.forward, head.weight, head.bias)

    def rounded(self, weight: Tensor) -> Tensor:
        """With the values that it has in `dtype`. bfloat16 stays as it is, since widening changes none."""
        return weight if weight.dtype == torch.bfloat16 else weight.to(self.dtype)

    def pack(self, weight: Tensor, bias: Tensor | None) -> Linear:
        weight, bias = self.rounded(weight).contiguous(), None if bias is None else bias.to(self.dtype)
        if self.quantised or (self.dtype == torch.float32 and _on_x86(weight)):
            from selfshot.models.local.products import Product  # numba is slow to import

            return Product(weight, bias, quantised=self.quantised)
        if packed := one_dnn(weight, bias, self.rows):
            return packed
        return partial(torch.nn.functional.linear, weight=weight.clone(), bias=bias)  # not its file's pages

    def exact(self, head: Linear, weight: Tensor, bias: Tensor | None) -> Linear:
        if self.dtype == torch.float32 and not self.quantised:
            return head
        if weight.is_cpu and bias is None and self.dtype != torch.float16:
            return _float32_compiled(head, weight)
        return _float32(head, weight, bias)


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
    from selfshot.models.local.kernels import array  # numba is slow to import
    from selfshot.models.local.logits import refine

    weights = array(weight.detach())

    def forward(hidden: Tensor) -> Tensor:
        logits = rounded(hidden)[0]
        out = torch.empty(logits.shape)
        refine(array(logits), hidden[0].float().contiguous().numpy(), weights, EXACT_LOGITS, out.numpy())
        return out[None]

    return forward
