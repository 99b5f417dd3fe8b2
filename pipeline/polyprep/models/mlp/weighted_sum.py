"""A filter's sum over the terms. On the CPU it passes over memory only once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyprep.core.compiled import fused_kernel
from polyprep.nn.threads import even_cuts, in_threads
from polyprep.views.kernels.simd import decode


def weighted_sum(vectors: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Σ_k weights[k] · vectors[index, k] as float32. On the CPU the batch is never copied out."""
    if vectors.is_cpu and not vectors.requires_grad:  # the kernels differentiate only `weights`
        summed: Tensor = _WeightedSum.apply(vectors, index, weights)  # type: ignore[no-untyped-call]
        return summed
    return (vectors[index, : len(weights)] * weights).sum(1)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        stored = vectors.view(torch.uint16) if vectors.dtype == torch.float16 else vectors
        ctx.inputs = source, rows, factors = stored.numpy(), index.numpy(), _array(weights)
        out = torch.empty(len(rows), factors.shape[1])
        totals = out.numpy()
        in_threads(
            lambda part: _sum(source, rows[part], factors, totals[part]),
            even_cuts(len(rows), factors.size),
        )
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[None, None, Tensor]:
        (source, rows, factors), given = ctx.inputs, _array(upstream[0])

        def gradient(part: slice) -> Any:
            total = np.zeros_like(factors)
            _gradient(source, rows[part], given[part], total)
            return total

        first, *others = in_threads(gradient, even_cuts(len(rows), factors.size))
        return None, None, torch.from_numpy(sum(others, first))


def _array(tensor: Tensor) -> Any:
    return tensor.detach().float().contiguous().numpy()


@fused_kernel
def _sum(vectors: Any, index: Any, weights: Any, out: Any) -> None:
    """out[i] = Σ_k weights[k] · vectors[index[i], k]"""
    for i in range(len(index)):
        total = out[i]
        total[:] = 0
        for k in range(len(weights)):
            vector, weight = vectors[index[i], k], weights[k]
            for c in range(len(total)):
                total[c] += weight[c] * decode(vector[c])


@fused_kernel
def _gradient(vectors: Any, index: Any, upstream: Any, out: Any) -> None:
    """out[k] += Σ_i upstream[i] · vectors[index[i], k]"""
    # Backwards, since the forward pass left its last rows in the cache.
    for i in range(len(index) - 1, -1, -1):
        row = upstream[i]
        for k in range(len(out)):
            vector, total = vectors[index[i], k], out[k]
            for c in range(len(total)):
                total[c] += row[c] * decode(vector[c])
