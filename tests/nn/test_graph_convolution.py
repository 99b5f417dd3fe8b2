import pytest
import torch
from torch.testing import assert_close
from torch_geometric import nn as pyg

from polyprep.core.errors import InputError
from polyprep.nn import GraphConvolution
from spectral_reference import dense_shift, random_edges

NODES = 30
UNDIRECTED = torch.tensor(random_edges(NODES - 1, 60))  # the last node is isolated
DIRECTED = torch.randint(NODES - 1, (2, 150), generator=torch.Generator().manual_seed(0))
# Widening shifts first, and narrowing applies the weights first.
both_ways = pytest.mark.parametrize("sizes", [(3, 5), (5, 3)])


def assert_same_layer(theirs, linears, ours, edges, device, weights=None):
    """Outputs and gradients agree when `ours` is given the weights of PyG's `linears`."""
    theirs, ours = theirs.double(), ours.double()
    (bias,) = (p for name, p in theirs.named_parameters() if name.endswith("bias"))
    ours.bias.data = bias.data.normal_()
    ours.weight.data = torch.stack([linear.weight.data.T for linear in linears])
    x = torch.randn(NODES, ours.in_channels, dtype=torch.float64, requires_grad=True)
    graph = (edges,) if weights is None else (edges, weights)
    expected = theirs(x, *graph)
    found = ours.to(device)(*(part.to(device) for part in (x, *graph))).cpu()
    assert_close(found, expected)
    incoming = torch.randn_like(found)
    by_x, *by_linear = torch.autograd.grad(expected, [x, *(m.weight for m in linears)], incoming)
    gradients = torch.autograd.grad(found, [x, ours.weight], incoming)
    assert_close(gradients, (by_x, torch.stack(by_linear).mT), check_device=False)


@both_ways
@pytest.mark.parametrize("self_loops", [True, False])
def test_it_equals_gcnconv(sizes, self_loops, device):
    theirs = pyg.GCNConv(*sizes, add_self_loops=self_loops)
    ours = GraphConvolution(*sizes, [1], self_loops=self_loops)
    assert_same_layer(theirs, [theirs.lin], ours, DIRECTED, device)


@both_ways
@pytest.mark.parametrize("terms", [1, 2, 5])
def test_it_equals_chebconv(sizes, terms, device):
    theirs = pyg.ChebConv(*sizes, terms)
    ours = GraphConvolution(*sizes, range(terms), shift="scaled-laplacian", basis="chebyshev")
    assert_same_layer(theirs, theirs.lins, ours, UNDIRECTED, device)


@both_ways
@pytest.mark.parametrize("normalize", [True, False])
def test_it_equals_sageconv(sizes, normalize, device):
    theirs = pyg.SAGEConv(*sizes, normalize=normalize)
    ours = GraphConvolution(*sizes, shift="mean", normalize=normalize)
    assert_same_layer(theirs, [theirs.lin_r, theirs.lin_l], ours, DIRECTED, device)


@both_ways
def test_it_equals_graphconv_with_edge_weights(sizes, device):
    theirs, ours = pyg.GraphConv(*sizes), GraphConvolution(*sizes, shift="adjacency")
    weights = torch.rand(DIRECTED.shape[1], dtype=torch.float64)
    assert_same_layer(theirs, [theirs.lin_root, theirs.lin_rel], ours, DIRECTED, device, weights)


@both_ways
@pytest.mark.parametrize(
    ("shift", "of_mu"),
    [
        ("normalized", lambda mu: mu),
        ("laplacian", lambda mu: 1 - mu),
        ("scaled-laplacian", lambda mu: 2 * (1 - mu) / 1.6 - 1),
    ],
)
def test_chosen_hops_match_a_dense_eigendecomposition(sizes, shift, of_mu):
    layer = GraphConvolution(*sizes, [3, 1], shift=shift, lambda_max=1.6, activation=torch.tanh)
    mu, u = torch.linalg.eigh(torch.tensor(dense_shift(UNDIRECTED.numpy(), NODES)))
    x, weight = torch.randn(NODES, sizes[0], dtype=torch.float64), layer.double().weight
    terms = [(u * of_mu(mu) ** k) @ u.T @ x @ h for k, h in zip([3, 1], weight, strict=True)]
    assert_close(layer(x, UNDIRECTED), torch.tanh(sum(terms)))


@both_ways
def test_first_and_second_gradients_match_finite_differences(sizes):
    layer = GraphConvolution(*sizes, range(3), shift="mean", activation=torch.tanh).double()
    x = torch.randn(NODES, sizes[0], dtype=torch.float64, requires_grad=True)
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda x: layer(x, DIRECTED), x, fast_mode=True)


@both_ways
def test_relabelling_the_nodes_relabels_the_output(sizes):
    layer, x = GraphConvolution(*sizes, range(3)), torch.randn(NODES, sizes[0])
    old = torch.randperm(NODES)
    assert_close(layer(x[old], old.argsort()[DIRECTED]), layer(x, DIRECTED)[old])


@both_ways
def test_sparse_features_and_a_transposed_adjacency_matrix_work_as_in_pyg(sizes):
    layer, x = GraphConvolution(*sizes, shift="mean"), torch.randn(NODES, sizes[0]).relu()
    adj_t = torch.zeros(NODES, NODES).index_put_(tuple(DIRECTED.flip(0)), torch.ones(1), True)
    assert_close(layer(x.to_sparse(), adj_t.to_sparse()), layer(x, DIRECTED))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hops": 2}, r"such as \[1\] or range\(3\)"),
        ({"hops": [1, 1]}, "distinct"),
        ({"hops": [-1]}, "from 0"),
        ({"shift": "random-walk"}, "The shifts are normalized"),
        ({"basis": "favard"}, "monomial or chebyshev"),
        ({"lambda_max": 0}, "positive"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        GraphConvolution(3, 4, **options)
