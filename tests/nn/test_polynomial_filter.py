import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import polyprep
from polyprep.core.errors import InputError
from polyprep.nn import PolynomialFilter
from polyprep.nn.bases import BASES
from spectral_reference import dense_shift, exact_terms, random_edges

NODES = 40
EDGES = torch.tensor(random_edges(NODES - 1, 90))  # the last node is isolated
P = torch.tensor(dense_shift(EDGES.numpy(), NODES))


def signal(channels=3):
    return torch.randn(NODES, channels, dtype=torch.float64)


def random_filter(basis, order=5, channels=3, **options):
    layer = PolynomialFilter(channels, order, basis, **options).double()
    for name, parameter in layer.named_parameters():
        parameter.data += torch.randn_like(parameter) * (1 if name == "alpha" else 0.1)
    return layer


@pytest.mark.parametrize("order", [0, 6])
@pytest.mark.parametrize("basis", BASES)
def test_output_matches_a_dense_eigendecomposition(basis, order, device):
    layer, x = PolynomialFilter(3, order, basis).double(), signal()
    alpha = layer.alpha.data.normal_().numpy()
    expected = np.einsum("kc,knc->nc", alpha, exact_terms(basis, P.numpy(), x.numpy(), order))
    found = layer.to(device)(x.to(device), EDGES.to(device))
    np.testing.assert_allclose(found.detach().cpu(), expected, atol=1e-9)


@pytest.mark.parametrize("basis", BASES)
def test_gradients_match_finite_differences(basis, device):
    layer = random_filter(basis, order=4, channels=2).to(device)
    names, values = zip(*layer.named_parameters(), strict=True)

    def filtered(x, *values):
        given = dict(zip(names, values, strict=True))
        return torch.func.functional_call(layer, given, (x, EDGES.to(device)))

    inputs = signal(2).to(device).requires_grad_(), *values
    assert torch.autograd.gradcheck(filtered, inputs, fast_mode=True)


@pytest.mark.parametrize(("order", "shared"), [(0, False), (1, False), (9, False), (5, True)])
@pytest.mark.parametrize("basis", ["optbasis", "favard"])
def test_gradients_equal_those_of_autograd_through_the_rule(basis, order, shared):
    layer, x, incoming = random_filter(basis, order, 5, shared=shared), signal(5), signal(5)
    x[:, 0] = 0  # a dead channel, and one that is used up after two vectors
    x[:, 1] = torch.linalg.eigh(P)[1][:, [0, -1]].sum(1)
    inputs = x.requires_grad_(), *layer.parameters()
    alpha, parameters = layer.polynomial()
    terms = BASES[basis].terms(P.matmul, x, order, **parameters)
    plain = (alpha[:, None] * torch.stack(terms)).sum(0)
    expected, found = (
        torch.autograd.grad(z, inputs, incoming, materialize_grads=True)
        for z in (plain, layer(x, EDGES))
    )
    assert_close(found, expected)


@pytest.mark.parametrize("basis", BASES)
def test_relabelling_the_nodes_relabels_the_output(basis):
    layer, x, old = random_filter(basis), signal(), torch.randperm(NODES)
    assert_close(layer(x[old], old.argsort()[EDGES]), layer(x, EDGES)[old])


@pytest.mark.parametrize("self_loops", [False, True])
def test_it_agrees_with_a_store_of_the_same_untidy_graph(tmp_path, self_loops):
    edges, x = torch.randint(200, (2, 900)), torch.randn(200, 4)  # directed, with repeats and loops
    path = tmp_path / "graph.zarr"
    polyprep.precompute(
        edges=edges.numpy(), features=x.numpy(), order=5, store=path, self_loops=self_loops
    )
    for basis in BASES:
        layer = PolynomialFilter(4, 5, basis, self_loops=self_loops)
        alpha = layer.alpha.data.normal_().numpy()
        stored = np.einsum("kc,nkc->nc", alpha, polyprep.open_store(path).read(basis))
        np.testing.assert_allclose(layer(x, edges).detach(), stored, atol=1e-4)


def test_every_form_of_a_weighted_graph_gives_the_same_output():
    upper = torch.rand(NODES, NODES, dtype=torch.float64).triu(1) * (P > 0)
    root = (upper + upper.T).sum(1).clamp(1e-30) ** -0.5
    layer, x = random_filter("monomial", order=1), signal()
    shifted = (root[:, None] * (upper + upper.T) * root) @ x
    expected = layer.alpha[0] * x + layer.alpha[1] * shifted
    assert_close(layer(x, upper.nonzero().T, upper[upper > 0]), expected)
    for matrix in upper.to_sparse(), upper.T.to_sparse_csr(), scipy.sparse.csc_array(upper.numpy()):
        assert_close(layer(x, matrix), expected)


def test_a_changed_graph_is_never_served_from_the_cache():
    layer, x, edges, weights = random_filter("chebyshev"), signal(), EDGES.clone(), torch.ones(9)
    layer(x, edges)
    edges.numpy()[0, :5] = NODES - 1
    assert_close(layer(x, edges), copy.deepcopy(layer)(x, edges))
    layer(x, edges[:, :9], weights)
    weights[0] = 5
    assert_close(layer(x, edges[:, :9], weights), copy.deepcopy(layer)(x, edges[:, :9], weights))


def test_a_saved_layer_leaves_the_graph_behind():
    layer = random_filter("favard")
    size = len(pickle.dumps(layer))
    layer(signal(), EDGES)
    assert len(pickle.dumps(layer)) < size + 100


@pytest.mark.parametrize("basis", [name for name in BASES if name != "optbasis"])
def test_it_starts_as_the_identity_filter(basis):
    x = signal().float()
    assert_close(PolynomialFilter(3, 10, basis)(x, EDGES), x)


def test_alpha_and_sqrt_beta_are_kept_in_range():
    x, layer = signal(), PolynomialFilter(3, 0, "favard", nonnegative=True).double()
    layer.alpha.data[0], layer.sqrt_beta.data[0] = (
        torch.tensor([-1, 1, 1]),
        torch.tensor([1, -3, 2]),
    )
    assert_close(layer(x, EDGES), x * torch.tensor([0, 100, 0.5]))


def test_a_graph_without_edges_and_half_precision_input_work():
    layer, x = random_filter("monomial").float(), signal().bfloat16()
    with torch.autocast("cpu"):
        z = layer(x, torch.empty(2, 0, dtype=torch.int64))
    assert_close(z, (layer.alpha[0] * x).bfloat16())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EDGES + 2,), "name nodes 2 to 40, and x has 40 rows"),
        ((EDGES - 1,), "name nodes -1"),
        ((EDGES.T,), r"shape \(2, edges\)"),
        ((P,), "sparse layout"),
        ((P[1:].to_sparse(),), r"shape \(39, 40\)"),
        (([[0], [1]],), "not list"),
        ((EDGES, torch.ones(3)), r"edge_weight has shape \(3,\)"),
        ((EDGES, -torch.ones(EDGES.shape[1])), "not negative"),
        ((EDGES, torch.ones(EDGES.shape[1], requires_grad=True)), "no gradient"),
    ],
)
def test_a_bad_graph_is_refused_before_any_kernel_runs(arguments, message):
    with pytest.raises(InputError, match=message):
        random_filter("optbasis")(signal(), *arguments)


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match=r"\(nodes, 3\)"):
        random_filter("optbasis")(signal(4), EDGES)
    with pytest.raises(InputError, match="above -1"):
        PolynomialFilter(3, 2, "jacobi", a=-2)
    with pytest.raises(InputError, match="order is -1"):
        PolynomialFilter(3, -1)


@pytest.mark.parametrize("basis", BASES)
def test_the_layer_can_be_made_on_another_default_device(basis):
    with torch.device("meta"):
        assert all(p.is_meta for p in PolynomialFilter(4, 3, basis).parameters())
