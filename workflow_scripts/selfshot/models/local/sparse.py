"""Attention on a CPU, where a compiled kernel reads each row's keys and values in place."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from selfshot.models.local import kernels
from selfshot.models.local.slots import Path


class SparseAttention:
    """Made once for a pass, from the slots that each row sees, and called for each layer."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._slots = np.concatenate(paths)
        self._ends = np.cumsum([0, *map(len, paths)])

    def __call__(self, scaled: Tensor, cache: Tensor, cap: float | None = None) -> Tensor:
        """`scaled` is the queries times the scale: [rows, heads, dim], float32. `cap` bounds the scores."""
        _, heads, dim = scaled.shape
        kv_heads = cache.shape[2]
        out = torch.empty_like(scaled)
        attend = kernels.attention(kv_heads, heads // kv_heads, dim, cache.element_size())
        attend(scaled.numpy(), cache.data_ptr(), self._slots, self._ends, cap or 0.0, out.numpy())
        return out.to(cache.dtype)
