"""The small modules that the models are chained from. They also take sparse features."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from polyprep.models.learning.dropout import Dropout
from polyprep.nn.sparse import SparseMatrix

_HALF_RANGE = 2**15


class Chain(nn.ModuleList):
    """Layers in sequence. Those that are not blocks of this file also get the graph."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(layers)

    def forward(self, x: Any, edges: Tensor, weights: Tensor | None) -> Any:
        for layer in self:
            x = layer(x) if isinstance(layer, _WITHOUT_GRAPH) else layer(x, edges, weights)
        return x


class Linear(nn.Module):
    """torch's Linear, with its weight laid out so that a sparse input gathers whole rows."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor | SparseMatrix) -> Tensor:
        return x @ self.weight + self.bias


class SparseDropout(Dropout):
    """Dropout that also takes a sparse matrix, and then drops among its entries."""

    def forward(self, input: Any) -> Any:
        if not isinstance(input, SparseMatrix):
            return super().forward(input)
        # An unchanged matrix keeps its transpose.
        return input.with_values(self(input.values)) if self.training and self.p else input


class Noise(nn.Module):
    """Uniform noise while training. It bounds the gradient through a dying channel's norm."""

    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.scale = deviation * math.sqrt(3) / _HALF_RANGE

    def forward(self, x: Tensor) -> Tensor:
        return x.add(_random_like(x).to(x.dtype), alpha=self.scale) if self.training else x


def _random_like(x: Tensor) -> Tensor:
    """Uniform int16, four from each draw: on the CPU the generator is most of the noise's cost."""
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
    return words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)


_WITHOUT_GRAPH = Linear, SparseDropout, Noise, nn.ReLU
