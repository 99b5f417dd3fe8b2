"""The general graph convolution layer."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_ORDER
from polyprep.nn.bases.classical import chebyshev_steps, monomial_steps
from polyprep.nn.bases.recurrence import clenshaw, recur
from polyprep.nn.bases.space import Space
from polyprep.nn.shifts import Graph, ShiftBuilder, ShiftName
from polyprep.nn.sparse import SparseMatrix

_STEPS = {"monomial": monomial_steps, "chebyshev": chebyshev_steps}


class GraphConvolution(nn.Module):
    """The convolution of which GCN, ChebNet, mean GraphSAGE and linear message passing are cases:

        X' = σ(Σ_k S^k X H_k + b),  k in `hops`.

    The graph is read as PyG reads it: messages go from edge_index[0] to edge_index[1], and
    repeated edges add up. `weight[i]`, of shape (in_channels, out_channels), is H_k for `hops[i]`.

    Args:
        in_channels: The columns of X.
        out_channels: The columns of X'.
        hops: The powers k that have a weight matrix, such as `[1]` or `range(3)`.
        shift: S. One of `normalized` (P = D^-1/2 A D^-1/2), `adjacency` (A), `mean` (D^-1 A),
            `laplacian` (L = I - P) and `scaled-laplacian` (2L/lambda_max - I).
        basis: `chebyshev` puts T_k(S) in place of S^k.
        self_loops: Give every node one self loop, of weight 1.
        lambda_max: The largest eigenvalue that `scaled-laplacian` assumes.
        activation: σ. Default: none.
        normalize: Scale the rows of X' to unit length.
        bias: Whether to add b.

    Shapes:
        x (nodes, in_channels), dense or sparse; edge_index (2, edges), or a sparse
        (nodes, nodes) matrix; edge_weight (edges,). The output is (nodes, out_channels).

    Example:
        >>> gcn = GraphConvolution(16, 64, hops=[1], self_loops=True, activation=torch.relu)
        >>> h = gcn(torch.randn(100, 16), torch.randint(100, (2, 500)))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hops: Sequence[int] = (0, 1),
        *,
        shift: ShiftName = "normalized",
        basis: Literal["monomial", "chebyshev"] = "monomial",
        self_loops: bool = False,
        lambda_max: float = 2.0,
        activation: Callable[[Tensor], Tensor] | None = None,
        normalize: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.hops = tuple(hops) if isinstance(hops, Sequence) else ()
        if not 0 < len(self.hops) == len(set(self.hops) & set(range(MAX_ORDER + 1))):
            raise InputError(
                f"hops must list distinct powers from 0 to {MAX_ORDER}, such as [1] or range(3), "
                f"and is {hops!r}."
            )
        if basis not in _STEPS:
            raise InputError(f"A convolution's basis is {' or '.join(_STEPS)}, not {basis!r}.")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.activation, self.normalize = activation, normalize
        self._steps = _STEPS[basis](max(self.hops))
        self._shift = ShiftBuilder(shift, self_loops, lambda_max=lambda_max)
        self.weight = nn.Parameter(torch.empty(len(self.hops), in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for weight in self.weight:
            nn.init.xavier_uniform_(weight)
        if self.bias is not None:
            self.bias.zero_()

    def forward(
        self, x: Tensor | SparseMatrix, edge_index: Graph, edge_weight: Tensor | None = None
    ) -> Tensor:
        if x.shape[1:] != (self.in_channels,):
            raise InputError(
                f"x must have the shape (nodes, {self.in_channels}), and has {tuple(x.shape)}."
            )
        space = Space(self._shift(edge_index, edge_weight, x.shape[0], self.weight).__matmul__)
        # S commutes with the weights, so it multiplies whichever side is narrower.
        dense = isinstance(x, Tensor) and x.layout == torch.strided
        narrower = dense and self.in_channels < self.out_channels
        out = self._shift_first(space, x) if narrower else self._weights_first(space, x)
        if self.bias is not None:
            out = out + self.bias
        out = out.to(self.weight.dtype)
        if self.activation is not None:
            out = self.activation(out)
        return nn.functional.normalize(out) if self.normalize else out

    def extra_repr(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}"
        return f"{sizes}, hops={self.hops}, shift={self._shift.name!r}"

    def _shift_first(self, space: Space, x: Tensor | SparseMatrix) -> Tensor:
        terms = list(recur(space, x, self._steps))
        joined = torch.cat([terms[k] for k in self.hops], 1)
        return joined.to(self.weight.dtype) @ self.weight.flatten(0, 1)

    def _weights_first(self, space: Space, x: Tensor | SparseMatrix) -> Tensor:
        products = (x @ self.weight.transpose(0, 1).flatten(1)).split(self.out_channels, 1)
        by_hop = dict(zip(self.hops, products, strict=True))
        out: Tensor = clenshaw(space, self._steps, map(by_hop.get, range(max(self.hops), -1, -1)))
        return out
