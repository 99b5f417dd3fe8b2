"""The models. Each is a function from (recipe, input columns, outputs) to a chain of layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from polyprep.nn import GraphConvolution, PolynomialFilter
from polyprep.nn.bases import find_basis
from polyprep.nn.dropout import Dropout
from polyprep.paper.fullgraph import pyg_layers
from polyprep.paper.fullgraph.layers import Chain, DecomposedJacobiFilter, Linear, Noise
from polyprep.paper.fullgraph.recipes import UNTUNED_JACOBI, FullGraphRecipe
from polyprep.runs.filters import personalised_pagerank
from polyprep.settings.names import BasisName


def _hidden(r: FullGraphRecipe, inputs: int) -> list[nn.Module]:
    return [Dropout(r.input_dropout), Linear(inputs, r.hidden), nn.ReLU(), Dropout(r.dropout)]


def mlp(r: FullGraphRecipe, inputs: int, outputs: int) -> Chain:
    return Chain(*_hidden(r, inputs), Linear(r.hidden, outputs))


def hidden_filter(r: FullGraphRecipe, inputs: int, outputs: int, basis: BasisName) -> Chain:
    """OptBasisGNN and FavardGNN: one filter for each hidden channel."""
    layer = PolynomialFilter(r.hidden, r.order, basis)
    noise = [Noise(1e-5)] if find_basis(basis).adaptive else []
    classifier = Dropout(r.input_dropout), Linear(r.hidden, outputs)
    return Chain(*_hidden(r, inputs), *noise, layer, *classifier)


def output_filter(r: FullGraphRecipe, inputs: int, outputs: int, basis: BasisName) -> Chain:
    """BernNet and ChebNetII: one non-negative filter on an MLP's outputs."""
    layer = PolynomialFilter(outputs, r.order, basis, shared=True, nonnegative=True)
    return Chain(*mlp(r, inputs, outputs), Dropout(r.dropout), layer)


def pagerank(r: FullGraphRecipe, inputs: int, outputs: int, learned: bool) -> Chain:
    """APPNP keeps personalised PageRank's α, and GPR-GNN learns from there."""
    layer = PolynomialFilter(outputs, r.order, "monomial", shared=True, self_loops=True)
    alpha = torch.tensor(personalised_pagerank(r.order).alpha, dtype=torch.float32)
    layer.alpha = nn.Parameter(alpha, requires_grad=learned)
    return Chain(*mlp(r, inputs, outputs), Dropout(r.dropout if learned else 0), layer)


def jacobiconv(r: FullGraphRecipe, inputs: int, outputs: int) -> Chain:
    layer = DecomposedJacobiFilter(outputs, r.order, **r.jacobi or UNTUNED_JACOBI)
    return Chain(Dropout(r.input_dropout), Linear(inputs, outputs), Dropout(r.dropout), layer)


def convolutions(r: FullGraphRecipe, inputs: int, outputs: int, **form: Any) -> Chain:
    first = GraphConvolution(inputs, r.hidden, activation=torch.relu, **form)
    second = GraphConvolution(r.hidden, outputs, **form)
    return Chain(Dropout(r.input_dropout), first, Dropout(r.dropout), second)


def chebnet(r: FullGraphRecipe, inputs: int, outputs: int) -> Chain:
    hops = range(r.order + 1)
    return convolutions(r, inputs, outputs, hops=hops, shift="scaled-laplacian", basis="chebyshev")


def sage(r: FullGraphRecipe, inputs: int, outputs: int) -> Chain:
    embedding = convolutions(r, inputs, r.hidden, shift="mean", normalize=True)
    return Chain(*embedding, Linear(r.hidden, outputs))


def from_pyg(
    r: FullGraphRecipe, inputs: int, outputs: int, layer: Callable[[int, int], nn.Module]
) -> Chain:
    """PyG's layers copy their input to every edge, so a linear layer narrows it first."""
    first, second = layer(r.hidden, r.hidden), layer(r.hidden, outputs)
    return Chain(*_hidden(r, inputs), first, nn.ReLU(), Dropout(r.dropout), second)


MODELS: dict[str, Callable[[FullGraphRecipe, int, int], Chain]] = {
    "optbasis": partial(hidden_filter, basis="optbasis"),
    "favard": partial(hidden_filter, basis="favard"),
    "mlp": mlp,
    "gcn": partial(convolutions, hops=[1], self_loops=True),
    "chebnet": chebnet,
    "sage": sage,
    "mpnn": partial(convolutions, shift="adjacency"),
    "appnp": partial(pagerank, learned=False),
    "gprgnn": partial(pagerank, learned=True),
    "bernnet": partial(output_filter, basis="bernstein"),
    "chebnetii": partial(output_filter, basis="chebyshev-interp"),
    "jacobiconv": jacobiconv,
    **{name: partial(from_pyg, layer=layer) for name, layer in pyg_layers.LAYERS.items()},
}
WITHOUT_ORDER = "mlp", "gcn", "sage", "mpnn", *pyg_layers.LAYERS
