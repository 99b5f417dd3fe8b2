"""Copies between the host and the card go through pinned memory, which is several times faster.

torch keeps pinned buffers, and hands them out again. Every copy here ends before the call does.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


def pinned(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A copy of `values`, ready to be sent to `device`."""
    buffer = _buffer(values.shape, getattr(torch, values.dtype.name), device)
    np.copyto(buffer.numpy(), values)
    return buffer


def _buffer(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")
