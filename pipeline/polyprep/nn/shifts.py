"""From a graph, in the forms that PyG users hold, to a shift operator."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import torch
from scipy import sparse
from torch import Tensor

from polyprep.core.errors import InputError
from polyprep.nn.sparse import Pattern, SparseMatrix, in_float64

Graph: TypeAlias = Tensor | sparse.sparray | sparse.spmatrix  # edge_index, or an adjacency matrix
ShiftName = Literal["normalized", "adjacency", "mean", "laplacian", "scaled-laplacian"]
MAX_ENTRIES = 2**31 - 1  # torch's sparse kernels index with int32


@dataclass(eq=False)
class ShiftBuilder:
    """Makes a layer's operator, and keeps it for as long as the same graph comes back."""

    name: ShiftName = "normalized"
    self_loops: bool = False
    undirected: bool = False
    lambda_max: float = 2.0
    _last: tuple[Tensor, Tensor | None, SparseMatrix] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.name not in get_args(ShiftName):
            known = ", ".join(get_args(ShiftName))
            raise InputError(f"There is no shift {self.name!r}. The shifts are {known}.")
        if not self.lambda_max > 0:
            raise InputError(f"lambda_max must be positive, and is {self.lambda_max}.")

    def __getstate__(self) -> dict[str, Any]:
        """A copied or saved layer does not carry the last graph with it."""
        return vars(self) | {"_last": None}

    def __call__(
        self, graph: Graph, edge_weight: Tensor | None, nodes: int, x: Tensor
    ) -> SparseMatrix:
        """The operator, on the device of `x` and in its type, or float32 if that is narrower."""
        edges, weights = _edges_of(graph, edge_weight, nodes)
        dtype = torch.promote_types(x.dtype, torch.float32)
        if self._last is not None:
            old_edges, old_weights, matrix = self._last
            made_for = len(matrix.pattern.offsets) - 1, matrix.values.dtype, matrix.values.device
            same_graph = _equal(edges, old_edges) and _equal(weights, old_weights)
            if same_graph and made_for == (nodes, dtype, x.device):
                return matrix
        _check(edges, weights, nodes)
        values = in_float64(torch.ones(edges.shape[1]) if weights is None else weights, x.device)
        keys, values = self._entries(edges.to(values.device).long(), values, nodes)
        keys, values = keys.to(x.device), values.to(dtype).to(x.device)
        pattern = Pattern.of(keys // nodes, keys % nodes, (nodes, nodes))
        matrix = SparseMatrix(pattern, values, self.undirected and self.name != "mean")
        self._last = edges.clone(), None if weights is None else weights.clone(), matrix
        return matrix

    def _entries(self, edges: Tensor, values: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
        """The operator's entries, as sorted keys row·N + column, and values."""
        if self.undirected:
            edges, values = symmetrized(edges, values, nodes)
        elif self.self_loops or "laplacian" in self.name:
            edges, values = _without_loops(edges, values)
        keys, values = _merged(edges[1] * nodes + edges[0], values, "sum")
        if self.self_loops:
            keys, values = _plus_identity(keys, values, 1, nodes)
        if self.name == "adjacency":
            return keys, values
        rows, columns = keys // nodes, keys % nodes
        degree = values.new_zeros(nodes).index_add_(0, rows, values)
        inverse = torch.where(degree > 0, 1 / degree, 0)
        if self.name == "mean":
            return keys, values * inverse[rows]
        values = values * (inverse[rows] * inverse[columns]).sqrt()
        if self.name == "normalized":
            return keys, values
        if self.name == "laplacian":
            return _plus_identity(keys, -values, 1, nodes)
        scale = 2 / self.lambda_max
        return _plus_identity(keys, -scale * values, scale - 1, nodes)


def symmetrized(edges: Tensor, weights: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Each edge once in each direction, at its largest weight, without loops; sorted by target."""
    edges, weights = _without_loops(torch.cat([edges, edges.flip(0)], 1), weights.repeat(2))
    keys, weights = _merged(edges[1] * nodes + edges[0], weights, "amax")
    return torch.stack([keys % nodes, keys // nodes]), weights


def _without_loops(edges: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    kept = edges[0] != edges[1]
    return edges[:, kept], weights[kept]


def _edges_of(graph: Graph, weights: Tensor | None, nodes: int) -> tuple[Tensor, Tensor | None]:
    """Sources and targets as (2, E). Entry (i, j) of a matrix is an edge from j to i."""
    if isinstance(graph, Tensor) and graph.layout == torch.strided:
        if graph.ndim != 2 or len(graph) != 2 or graph.is_floating_point():
            raise InputError(
                f"edge_index must hold integers in the shape (2, edges), and is {graph.dtype} "
                f"{tuple(graph.shape)}. Give an adjacency matrix in a sparse layout."
            )
        return graph, _constant(weights)
    if not isinstance(graph, Tensor) and not sparse.issparse(graph):
        raise InputError(
            "The graph must be an edge_index tensor, or a torch or scipy sparse matrix, "
            f"not {type(graph).__name__}."
        )
    if weights is not None:
        raise InputError("A sparse matrix holds its own weights, so leave out edge_weight.")
    if tuple(graph.shape) != (nodes, nodes):
        raise InputError(f"The matrix has shape {tuple(graph.shape)}, and x has {nodes:,} rows.")
    if isinstance(graph, Tensor):
        graph = graph.to_sparse_coo().coalesce()
        return graph.indices().flip(0), _constant(graph.values())
    graph = graph.tocsr().tocoo()  # scipy's repeated entries add up
    return torch.stack([torch.tensor(graph.col), torch.tensor(graph.row)]), torch.tensor(graph.data)


def _constant(weights: Tensor | None) -> Tensor | None:
    if weights is not None and weights.requires_grad and torch.is_grad_enabled():
        raise InputError("These layers give no gradient for edge weights. Detach the weights.")
    return None if weights is None else weights.detach()


def _check(edges: Tensor, weights: Tensor | None, nodes: int) -> None:
    if 2 * edges.shape[1] + nodes > MAX_ENTRIES:
        raise InputError(
            f"The graph has {edges.shape[1]:,} edges, too many for a full-graph layer. "
            "Use polyprep.precompute."
        )
    if edges.numel() and not 0 <= edges.min() <= edges.max() < nodes:
        raise InputError(
            f"The edges name nodes {int(edges.min()):,} to {int(edges.max()):,}, "
            f"and x has {nodes:,} rows."
        )
    if weights is not None and weights.shape != edges.shape[1:]:
        raise InputError(
            f"edge_weight has shape {tuple(weights.shape)}, for {edges.shape[1]:,} edges."
        )
    if weights is not None and not (weights.isfinite() & (weights >= 0)).all():
        raise InputError("Edge weights must be finite and not negative.")


def _equal(new: Tensor | None, old: Tensor | None) -> bool:
    if new is None or old is None:
        return new is old
    return (new.device, new.dtype) == (old.device, old.dtype) and torch.equal(new, old)


def _merged(keys: Tensor, values: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    distinct, places = keys.unique(return_inverse=True)
    merged = values.new_zeros(len(distinct))
    return distinct, merged.scatter_reduce_(0, places, values, reduce, include_self=False)


def _plus_identity(keys: Tensor, values: Tensor, by: float, nodes: int) -> tuple[Tensor, Tensor]:
    if by == 0:
        return keys, values
    diagonal = torch.arange(nodes, device=keys.device) * (nodes + 1)
    added = values.new_full((nodes,), by)
    return _merged(torch.cat([keys, diagonal]), torch.cat([values, added]), "sum")
