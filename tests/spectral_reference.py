"""Dense float64 mathematics that shares no code with the bases or the layers."""

import math

import numpy as np
from scipy import interpolate, special


def random_edges(nodes, edges, seed=0):
    """Distinct undirected pairs without loops, in both directions, as (2, E)."""
    ends = np.random.default_rng(seed).integers(nodes, size=(2, edges))
    ends = ends[:, ends[0] != ends[1]]
    return np.unique(np.concatenate([ends, ends[::-1]], axis=1), axis=1)


def dense_shift(edges, nodes):
    adjacency = np.zeros((nodes, nodes))
    adjacency[edges[1], edges[0]] = 1
    root = np.maximum(adjacency.sum(axis=1), 1) ** -0.5
    return root[:, None] * adjacency * root


def polynomial(name, k, order, mu, a=1.0, b=1.0):
    """g_k(μ) from its textbook formula. Favard's is for γ = 0 and √β = 1."""
    nodes = np.cos((np.arange(order + 1) + 0.5) * np.pi / (order + 1))
    return {
        "favard": lambda: special.eval_chebyu(k, mu / 2),
        "monomial": lambda: mu**k,
        "chebyshev": lambda: special.eval_chebyt(k, mu),
        "chebyshev-interp": lambda: interpolate.lagrange(nodes, np.eye(order + 1)[k])(mu),
        "legendre": lambda: special.eval_legendre(k, mu),
        "jacobi": lambda: special.eval_jacobi(k, a, b, mu),
        "bernstein": lambda: (
            math.comb(order, k) * ((1 - mu) / 2) ** k * ((1 + mu) / 2) ** (order - k)
        ),
    }[name]()


def exact_terms(name, p, x, order, **parameters):
    """(order+1, nodes, channels), by eigendecomposition or, for optbasis, by QR."""
    if name == "optbasis":
        krylov = np.stack([np.linalg.matrix_power(p, k) @ x for k in range(order + 1)])
        q, r = np.linalg.qr(krylov.transpose(2, 1, 0))
        return (q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]).transpose(2, 1, 0)
    mu, u = np.linalg.eigh(p)
    responses = [polynomial(name, k, order, mu, **parameters) for k in range(order + 1)]
    return np.stack([(u * response) @ u.T @ x for response in responses])
