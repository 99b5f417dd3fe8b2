"""The layers that the models are made of. The first ones also take sparse features."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from polyprep.nn import PolynomialFilter
from polyprep.nn.dropout import Dropout
from polyprep.nn.sparse import SparseMatrix

_HALF_RANGE = 2**15


class Chain(nn.ModuleList):
    """Layers in sequence. Those that need the graph are given it."""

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


class DecomposedJacobiFilter(PolynomialFilter):
    """The filter of JacobiConv (Wang and Zhang, ICML 2022).

    Its k-th coefficient is α_k · Π_(j<k) bound · tanh(γ_j).

    Each channel has its own α, and all share γ, which so sets how fast the far hops fade or grow.
    Every α starts at 1: unlike the other filters, this one uses the graph from its first step.
    """

    def __init__(self, channels: int, order: int, a: float, b: float, bound: float) -> None:
        super().__init__(channels, order, "jacobi", a=a, b=b)
        self.bound = bound
        self.gamma = nn.Parameter(torch.full((order, 1), min(1 / bound, 1.0)))
        nn.init.ones_(self.alpha)

    def polynomial(self) -> tuple[Tensor, dict[str, Any]]:
        alpha, parameters = super().polynomial()
        fading = (self.bound * self.gamma.tanh()).cumprod(0)
        return torch.cat([alpha[:1], alpha[1:] * fading]), parameters


_WITHOUT_GRAPH = Linear, Dropout, Noise, nn.ReLU
