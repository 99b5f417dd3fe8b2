"""Copies between the host and the card go through pinned memory, which is several times faster.

torch keeps pinned buffers, and hands them out again. Every copy here ends before its call does, so
a thread never has more than one buffer of each size.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyprep.core.errors import PolyprepError

PIECE_VALUES = 2**20


def pinned(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A copy of `values`, ready to be sent to `device`."""
    buffer = _buffer(values.shape, getattr(torch, values.dtype.name), device)
    np.copyto(buffer.numpy(), values)
    return buffer


def upload(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A flat array of any length, sent a piece at a time."""
    out = torch.empty(len(values), dtype=getattr(torch, values.dtype.name), device=device)
    for piece in _pieces(len(values)):
        out[piece].copy_(pinned(values[piece], device))
    return out


def download(values: torch.Tensor) -> NDArray[Any]:
    """The reverse of `upload`."""
    buffer = _buffer((min(len(values), PIECE_VALUES),), values.dtype, values.device)
    out = np.empty(len(values), buffer.numpy().dtype)
    for piece in _pieces(len(values)):
        out[piece] = buffer[: piece.stop - piece.start].copy_(values[piece]).numpy()
    return out


@contextmanager
def explaining_no_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise card_is_full() from None


def card_is_full() -> PolyprepError:
    return PolyprepError(
        "The GPU ran out of memory, perhaps because another program took some. Run the same "
        "command again: it keeps the finished work, and plans for what is free."
    )


def _pieces(length: int) -> list[slice]:
    return [slice(at, min(at + PIECE_VALUES, length)) for at in range(0, length, PIECE_VALUES)]


def _buffer(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")
