import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import torch

from polyprep.core.errors import InputError
from polyprep.nn.bases import BASES, chebyshev_coefficients, coordinates, find_basis
from polyprep.nn.bases.optbasis import lanczos
from polyprep.nn.bases.space import Space
from polyprep.settings.names import BasisName
from spectral_reference import dense_shift, exact_terms, random_edges

P = dense_shift(random_edges(60, 150), 60)
X = np.random.default_rng(1).normal(size=(60, 3))
FIXED = [name for name in BASES if name != "optbasis"]


def terms(name, order, x=X, **parameters):
    return np.stack(BASES[name].terms(P.__matmul__, x, order, **parameters))


def recurrence(order, x=X):
    """As a store holds it: the last γ is unknown."""
    found = lanczos(Space(P.__matmul__), x, order)
    gamma = np.stack([*found.gamma, np.zeros(x.shape[1])])
    return np.stack(found.vectors), gamma, np.stack(found.sqrt_beta)


def test_the_settings_offer_every_basis():
    assert get_args(BasisName) == tuple(BASES)


@pytest.mark.parametrize("order", [0, 1, 7])
@pytest.mark.parametrize("name", BASES)
def test_terms_match_their_textbook_definition_in_numpy_and_torch(name, order):
    expected = exact_terms(name, P, X, order)
    np.testing.assert_allclose(terms(name, order), expected, atol=1e-9)
    tensors = BASES[name].terms(torch.tensor(P).matmul, torch.tensor(X), order)
    np.testing.assert_allclose(torch.stack(tensors), expected, atol=1e-9)


@pytest.mark.parametrize("name", BASES)
def test_float32_stays_float32(name):
    found = BASES[name].terms(np.float32(P).__matmul__, np.float32(X), 3)
    assert {term.dtype for term in found} == {np.dtype("float32")}


@pytest.mark.parametrize(("a", "b"), [(2.0, -0.5), (-0.5, -0.5), (0.5, -0.5)])
def test_jacobi_takes_its_parameters(a, b):
    expected = exact_terms("jacobi", P, X, 6, a=a, b=b)
    np.testing.assert_allclose(terms("jacobi", 6, a=a, b=b), expected, atol=1e-9)


def test_favard_with_the_recurrence_of_optbasis_is_optbasis():
    _, gamma, sqrt_beta = recurrence(6)
    found = terms("favard", 6, gamma=gamma, sqrt_beta=sqrt_beta)
    np.testing.assert_allclose(found, exact_terms("optbasis", P, X, 6), atol=1e-9)


@pytest.mark.parametrize("name", FIXED)
def test_the_identity_filter_changes_nothing(name):
    np.testing.assert_allclose(np.tensordot(BASES[name].identity(5), terms(name, 5), 1), X)


@pytest.mark.parametrize("order", [0, 3, 8])
@pytest.mark.parametrize("name", BASES)
def test_coordinates_give_any_basis_and_lower_order_without_the_graph(name, order):
    vectors, gamma, sqrt_beta = recurrence(8)
    change = coordinates(name, gamma, sqrt_beta, order)
    found = np.einsum("kjc,jnc->knc", change, vectors[: order + 1])
    np.testing.assert_allclose(found, exact_terms(name, P, X, order), atol=1e-9)
    tensors = coordinates(name, torch.tensor(gamma), torch.tensor(sqrt_beta), order)
    np.testing.assert_allclose(tensors, change, atol=1e-12)


def test_coordinates_are_differentiable_in_favards_parameters():
    _, gamma, sqrt_beta = map(torch.tensor, recurrence(3))
    learned = [torch.full((4, 3), v, dtype=torch.float64, requires_grad=True) for v in (0.1, 0.8)]
    assert torch.autograd.gradcheck(
        lambda g, b: coordinates("favard", gamma, sqrt_beta, 3, gamma=g, sqrt_beta=b), learned
    )


@pytest.mark.parametrize("order", [0, 6])
@pytest.mark.parametrize("name", FIXED)
def test_chebyshev_coefficients_describe_the_same_filter(name, order):
    alpha = np.random.default_rng(2).normal(size=(order + 1, 3))
    rewritten = chebyshev_coefficients(name, alpha)
    np.testing.assert_allclose(
        np.einsum("kc,knc->nc", rewritten, exact_terms("chebyshev", P, X, order)),
        np.einsum("kc,knc->nc", alpha, exact_terms(name, P, X, order)),
        atol=1e-9,
    )


def test_dead_and_used_up_channels_give_zero_vectors_and_still_change_basis():
    eigenvectors = np.linalg.eigh(P)[1]
    x = np.stack([np.zeros(60), eigenvectors[:, -1] + eigenvectors[:, 0]], axis=1)
    vectors, gamma, sqrt_beta = recurrence(5, x)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1).T, [[0] * 6, [1, 1, 0, 0, 0, 0]])
    found = np.einsum("kjc,jnc->knc", coordinates("monomial", gamma, sqrt_beta, 5), vectors)
    np.testing.assert_allclose(found, exact_terms("monomial", P, x, 5), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("hermite", {}, "no basis 'hermite'. The bases are optbasis, favard"),
        ("legendre", {"a": 1}, "no parameter 'a'. It takes none"),
        ("jacobi", {"a": -1}, "above -1"),
        ("favard", {"sqrt_beta": 0}, "positive"),
        ("favard", {"gamma": "one"}, "must be numbers"),
        ("favard", {"gamma": [0, 0]}, r"shape \(2,\).*\(5,\) or \(5, 3\)"),
        ("favard", {"gamma": np.zeros((5, 2))}, r"shape \(5, 2\)"),
    ],
)
def test_bad_requests_name_their_cause(name, parameters, message):
    with pytest.raises(InputError, match=message):
        find_basis(name).terms(P.__matmul__, X, 4, **parameters)


def test_bases_load_without_torch():
    check = "import sys, polyprep.nn.bases; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
