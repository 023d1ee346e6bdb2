"""Copies between the host and a GPU that are queued behind the card's work, and do not wait for it.

That takes pinned memory. torch reuses a pinned block only once the copies that were queued on it are done.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def staged(values: NDArray[Any], device: torch.device) -> Tensor:
    """For a copy to `device` with `non_blocking`."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def send(values: Any, device: torch.device) -> Tensor:
    """Whole numbers arrive as int64, and others as float64."""
    return staged(np.array(values), device).to(device, non_blocking=True)


def fetch(*tensors: Tensor) -> Callable[[], list[NDArray[np.float64]]]:
    """Queue one copy of them all. The result waits for that copy, and for nothing that was queued later."""
    shapes = [tensor.shape for tensor in tensors]
    flat, copied = torch.cat([tensor.flatten().double() for tensor in tensors]), None
    if flat.is_cuda:
        stream = torch.cuda.current_stream(flat.device)
        flat = torch.empty(len(flat), dtype=flat.dtype, pin_memory=True).copy_(flat, non_blocking=True)
        copied = stream.record_event()

    def wait() -> list[NDArray[np.float64]]:
        if copied:
            copied.synchronize()
        values, ends = flat.numpy(), accumulate(shape.numel() for shape in shapes)
        return [
            values[end - each.numel() : end].reshape(each) for each, end in zip(shapes, ends, strict=True)
        ]

    return wait
