"""The filter's kernels as a differentiable torch operation, with plain torch on a GPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyprep.models.mlp import kernels
from polyprep.nn.threads import even_cuts, in_threads


def contract(vectors: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Σ_k weights[k] · vectors[index, k] as float32. On the CPU the batch is never copied out."""
    if vectors.is_cpu and not vectors.requires_grad:  # the kernels differentiate only `weights`
        summed: Tensor = _Contract.apply(vectors, index, weights)  # type: ignore[no-untyped-call]
        return summed
    return (vectors[index, : len(weights)] * weights).sum(1)


class _Contract(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        stored = vectors.view(torch.uint16) if vectors.dtype == torch.float16 else vectors
        ctx.inputs = source, rows, factors = stored.numpy(), index.numpy(), _array(weights)
        out = torch.empty(len(rows), factors.shape[1])
        totals = out.numpy()
        in_threads(
            lambda part: kernels.contract(source, rows[part], factors, totals[part]),
            even_cuts(len(rows), factors.size),
        )
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[None, None, Tensor]:
        (source, rows, factors), given = ctx.inputs, _array(upstream[0])

        def gradient(part: slice) -> Any:
            total = np.zeros_like(factors)
            kernels.contract_gradient(source, rows[part], given[part], total)
            return total

        first, *others = in_threads(gradient, even_cuts(len(rows), factors.size))
        return None, None, torch.from_numpy(sum(others, first))


def _array(tensor: Tensor) -> Any:
    return tensor.detach().float().contiguous().numpy()
