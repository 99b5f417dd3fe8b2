"""Dropout in one pass over memory, with plain torch on a GPU.

torch's CPU dropout draws its numbers one at a time, which can outlast the layer itself.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from polyprep.core.compiled import kernel
from polyprep.nn.sparse import SparseMatrix
from polyprep.nn.threads import even_cuts, in_threads


class Dropout(nn.Dropout):
    """Of a tensor, or among the entries of a sparse matrix."""

    if TYPE_CHECKING:

        def __call__(self, input: Tensor) -> Tensor: ...

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseMatrix):  # an unchanged one keeps its transpose
            return input.with_values(self(input.values)) if self.training and self.p else input
        return self._fused(input, False) if self._fuses(input) else super().forward(input)

    def after_relu(self, values: Tensor) -> Tensor:
        return self._fused(values, True) if self._fuses(values) else self(values.relu())

    def _fuses(self, values: Tensor) -> bool:
        return self.training and self.p > 0 and values.is_cpu and values.dtype == torch.float32

    def _fused(self, values: Tensor, rectify: bool) -> Tensor:
        key = int(torch.randint(2**32, ()))
        dropped: Tensor = _Drop.apply(values, key, self.p, rectify)  # type: ignore[no-untyped-call]
        return dropped


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, key: int, rate: float, rectify: bool) -> Tensor:
        ctx.key, ctx.rate = key, rate
        out = _drop(values, key, rate, floor=0.0 if rectify else -np.inf)
        ctx.save_for_backward(out if rectify else None)
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        def work(part: slice, outputs: Any, given: Any, out: Any) -> None:
            _rectified_gradient(outputs, given, out, ctx.rate)

        if (rectified := ctx.saved_tensors[0]) is None:
            return _drop(upstream[0], ctx.key, ctx.rate), None, None, None
        return _elementwise(work, rectified, upstream[0]), None, None, None


def _drop(values: Tensor, key: int, rate: float, floor: float = -np.inf) -> Tensor:
    def work(part: slice, given: Any, out: Any) -> None:
        _drop_by_hash(given, out, part.start, key, rate, floor)

    return _elementwise(work, values)


def _elementwise(work: Callable[..., None], *inputs: Tensor) -> Tensor:
    """Calls work(part, *inputs, out) on parts of the flattened tensors."""
    out = torch.empty(inputs[0].shape)
    flat = [tensor.detach().float().contiguous().numpy().ravel() for tensor in (*inputs, out)]
    in_threads(lambda part: work(part, *(array[part] for array in flat)), even_cuts(out.numel(), 1))
    return out


@kernel
def _drop_by_hash(values: Any, out: Any, start: int, key: int, rate: float, floor: float) -> None:
    """Dropout of max(values, floor), by a hash of each position (lowbias32): no mask is kept."""
    u32 = np.uint32
    first, threshold, scale = u32(start + key), u32(rate * 2.0**32), np.float32(1 / (1 - rate))
    least = np.float32(floor)
    for i in range(len(values)):
        h = u32(first + u32(i))
        h = u32(u32(h ^ (h >> u32(16))) * u32(0x7FEB352D))
        h = u32(u32(h ^ (h >> u32(15)) ^ u32(key)) * u32(0x846CA68B))
        value = least if values[i] < least else values[i]
        out[i] = value * (scale if h >= threshold else np.float32(0))


@kernel
def _rectified_gradient(outputs: Any, upstream: Any, out: Any, rate: float) -> None:
    """A positive output was neither rectified nor dropped."""
    scale = np.float32(1 / (1 - rate))
    for i in range(len(out)):
        out[i] = upstream[i] * (scale if outputs[i] > 0 else np.float32(0))
