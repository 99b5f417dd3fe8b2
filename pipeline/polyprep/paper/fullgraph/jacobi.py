"""The filter of JacobiConv (Wang and Zhang, "How Powerful are Spectral Graph Neural Networks")."""

from typing import Any

import torch
from torch import Tensor, nn

from polyprep.nn import PolynomialFilter


class DecomposedJacobiFilter(PolynomialFilter):
    """A Jacobi filter whose k-th coefficient is α_k · Π_(j<k) bound · tanh(γ_j).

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
