"""Tree attention for stock transformers models: each row attends to the slots of its own ancestors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from selfshot.models.local.loading import unsupported
from selfshot.models.local.slots import Placed

NAME = "selfshot_tree"


class Cache:
    """Keys and values by layer: [capacity, 2, kv_heads, dim] each, allocated on first use."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._layers: dict[int, Tensor] = {}

    def layer(self, index: int, like: Tensor) -> Tensor:
        """`like` is a batch of keys: [rows, kv_heads, dim]."""
        if index not in self._layers:
            shape = (self._capacity, 2, *like.shape[1:])
            if like.is_cpu:  # NumPy asks for huge pages, which scattered reads gain from
                raw = torch.from_numpy(np.empty(self._capacity * 2 * like[0].nbytes + 64, np.uint8))
                start = -raw.data_ptr() % 64
                self._layers[index] = raw[start : start - 64].view(like.dtype).view(shape)
            else:
                self._layers[index] = like.new_empty(shape)
        return self._layers[index]


class TreePass:
    """One forward pass's rows. The model hands it to every attention layer in turn."""

    def __init__(self, cache: Cache, rows: Sequence[Placed], device: torch.device, *, compiled: bool) -> None:
        self._cache = cache
        self._slots = np.concatenate([row.path for row in rows])
        self._ends = np.cumsum([0, *(len(row.path) for row in rows)])
        self._compiled = compiled
        self._layer = 0
        self.own = torch.from_numpy(self._slots[self._ends[1:] - 1]).to(device)  # each row's slot

    def next_layer(self, like: Tensor) -> Tensor:
        self._layer += 1
        return self._cache.layer(self._layer, like)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        # query: [rows, heads, dim]; key, value: [rows, kv_heads, dim]
        cache = self.next_layer(value).index_copy_(
            0, self.own, torch.stack([key.to(value.dtype), value], dim=1)
        )
        if self._compiled:
            return self.sparse(torch.empty(query.shape).copy_(query).mul_(scale), cache)
        return self._dense(query, cache, scale)

    @functools.cached_property
    def sparse(self) -> Callable[..., Tensor]:
        from selfshot.models.local.sparse import SparseAttention  # numba is slow to import

        return SparseAttention(np.split(self._slots, self._ends[1:-1]))

    def _dense(self, query: Tensor, cache: Tensor, scale: float) -> Tensor:
        rows, heads, dim = query.shape
        kv_heads = cache.shape[2]
        columns, mask = self._visible
        key, value = cache.index_select(0, columns).permute(1, 2, 0, 3)  # [kv_heads, columns, dim] each
        # The query heads that share a key head become extra rows, so keys are never repeated.
        grouped = query.to(cache.dtype).transpose(0, 1).reshape(kv_heads, -1, dim)
        out = torch.nn.functional.scaled_dot_product_attention(
            grouped[None], key[None], value[None], mask.repeat(heads // kv_heads, 1), scale=scale
        )
        return out.reshape(heads, rows, dim).transpose(0, 1).contiguous()

    @functools.cached_property
    def _visible(self) -> tuple[Tensor, Tensor]:
        """The slots that any row sees, [columns], and which row sees which, [rows, columns]."""
        columns, position = np.unique(self._slots, return_inverse=True)
        lengths = np.diff(self._ends)
        mask = np.zeros((len(lengths), len(columns)), bool)
        mask[np.repeat(np.arange(len(lengths)), lengths), position] = True
        return torch.from_numpy(columns).to(self.own.device), torch.from_numpy(mask).to(self.own.device)


def _tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, tree: TreePass, **options: Any
) -> tuple[Tensor, None]:
    if options.get("s_aux") is not None or key.shape != value.shape:
        config = module.config
        raise unsupported(config.name_or_path, config.model_type, "has sinks or latents in its attention")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    by_row = (states[0].transpose(0, 1) for states in (query, key, value))
    return tree.attend(next(by_row), next(by_row), next(by_row), scale)[None], None


AttentionInterface.register(NAME, _tree_attention)
