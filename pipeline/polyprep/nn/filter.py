"""The polynomial filter layer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_ORDER
from polyprep.nn.bases import SQRT_BETA_FLOOR, chebyshev_coefficients, find_basis
from polyprep.nn.bases.basis import Basis
from polyprep.nn.filter_sums import ChebyshevSum, OptBasisSum
from polyprep.nn.shifts import Graph, ShiftBuilder
from polyprep.nn.sparse import FusedSpace, in_float64
from polyprep.settings.names import BasisName


class PolynomialFilter(nn.Module):
    """The filter of Guo and Wei, "Graph Neural Networks with Learnable and Optimal Polynomial
    Bases" (ICML 2023), in any of polyprep's bases:

        z = Σ_k α_k g_k(P) x,  k = 0..order,  P = D^-1/2 A D^-1/2.

    The graph is read as `precompute` reads it: undirected, with each edge once (at its largest
    weight) and without loops. `alpha`, of shape (order+1, channels), starts at the identity
    filter. The favard basis also learns `gamma` and `sqrt_beta`.

    Args:
        channels: The columns of x.
        order: The highest degree, K.
        basis: One of the eight bases.
        shared: Learn one filter for all channels.
        nonnegative: Pass α through a ReLU, as BernNet and ChebNetII do.
        self_loops: Give every node one self loop.
        parameters: Jacobi's `a` and `b`, or where Favard's `gamma` and `sqrt_beta` start.

    Shapes:
        x (nodes, channels); edge_index (2, edges), or a sparse (nodes, nodes) matrix;
        edge_weight (edges,). The output has the shape of x.

    Example:
        >>> layer = PolynomialFilter(16, order=10, basis="favard")
        >>> z = layer(torch.randn(100, 16), torch.randint(100, (2, 500)))
    """

    def __init__(
        self,
        channels: int,
        order: int,
        basis: BasisName = "optbasis",
        *,
        shared: bool = False,
        nonnegative: bool = False,
        self_loops: bool = False,
        **parameters: Any,
    ) -> None:
        super().__init__()
        if not 0 <= order <= MAX_ORDER:
            raise InputError(f"The order is {order}, and must be from 0 to {MAX_ORDER}.")
        self.channels, self.order, self.basis = channels, order, basis
        self.nonnegative = nonnegative
        self._start = self._rule.resolve(parameters)
        self._shift = ShiftBuilder(self_loops=self_loops, undirected=True)
        self.alpha = nn.Parameter(torch.empty(order + 1, 1 if shared else channels))
        if not self._rule.adaptive:  # the rule checks its own parameters
            chebyshev_coefficients(basis, np.zeros(self.alpha.shape), **self._start)
        if self._rule.learnable:
            self.gamma = nn.Parameter(torch.empty_like(self.alpha))
            self.sqrt_beta = nn.Parameter(torch.empty_like(self.alpha))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        starts = {"alpha": self._rule.identity(self.order), **self._start}
        for name, parameter in self.named_parameters():
            start = torch.as_tensor(starts[name])
            by_hop = start.reshape(len(start), -1)[: self.order + 1] if start.ndim else start
            parameter.copy_(by_hop)

    def forward(self, x: Tensor, edge_index: Graph, edge_weight: Tensor | None = None) -> Tensor:
        if x.shape[1:] != (self.channels,) or not x.is_floating_point():
            raise InputError(
                f"x must hold floats in the shape (nodes, {self.channels}), "
                f"and is {x.dtype} {tuple(x.shape)}."
            )
        matrix = self._shift(edge_index, edge_weight, len(x), x)
        signal = x.to_dense().to(matrix.values.dtype).contiguous()
        weights = self._weights().to(signal.dtype).to(signal.device)
        weights = weights.expand(-1, self.channels).contiguous()
        summed: Any = OptBasisSum if self._rule.adaptive else ChebyshevSum
        z: Tensor = summed.apply(signal, weights, FusedSpace(matrix))
        return z.to(x.dtype)

    def extra_repr(self) -> str:
        return f"{self.channels}, order={self.order}, basis={self.basis!r}"

    def polynomial(self) -> tuple[Tensor, dict[str, Any]]:
        """α and the basis's parameters, as the filter uses them: after the ReLU and √β's floor."""
        alpha = self.alpha.relu() if self.nonnegative else self.alpha
        if not self._rule.learnable:
            return alpha, dict(self._start)
        return alpha, {"gamma": self.gamma, "sqrt_beta": self.sqrt_beta.clamp(SQRT_BETA_FLOOR)}

    @property
    def _rule(self) -> Basis:
        return find_basis(self.basis)

    def _weights(self) -> Tensor:
        """OptBasis's α, or any other filter's Chebyshev coefficients.

        The basis's rule then runs on K+1 coefficients and not on the graph, so its parameters
        cost nothing per node.
        """
        alpha, parameters = self.polynomial()
        if self._rule.adaptive:
            return alpha
        alpha = in_float64(alpha, alpha.device)
        if self._rule.learnable:
            parameters = {name: value.to(alpha.device) for name, value in parameters.items()}
        coefficients: Tensor = chebyshev_coefficients(self.basis, alpha, **parameters)
        return coefficients
