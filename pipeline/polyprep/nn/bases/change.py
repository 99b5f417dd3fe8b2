"""Change of basis: run a rule on coordinates, where multiplying by P is a small matrix."""

from typing import Any

import numpy as np

from polyprep.nn.bases.catalog import find_basis
from polyprep.nn.bases.space import AnyArray, Shift, library, like


def _tridiagonal_shift(gamma: AnyArray, sqrt_beta: AnyArray) -> Shift:
    """Multiplies coordinates (K+1, channels) by T, whose diagonals are γ and √β_1..√β_K."""
    join, off_diagonal = library(gamma).concatenate, sqrt_beta[1:]

    def shift(c: AnyArray) -> AnyArray:
        zero = library(c).zeros_like(c[:1])
        return gamma * c + join([zero, off_diagonal * c[:-1]]) + join([off_diagonal * c[1:], zero])

    return shift


def coordinates(
    name: str, gamma: AnyArray, sqrt_beta: AnyArray, order: int, /, **parameters: Any
) -> AnyArray:
    """(terms, hops, channels) such that g_k(P)x = Σ_j out[k, j]·v_j; it is ‖x‖·g_k(T)e_0.

    `gamma` and `sqrt_beta` are OptBasis's recurrence, with at least order+1 rows.
    """
    basis, gamma, sqrt_beta = find_basis(name), gamma[: order + 1], sqrt_beta[: order + 1]
    eye = like(np.eye(order + 1)[:, :, None], gamma)
    if basis.adaptive:
        basis.resolve(parameters)
        return eye * library(gamma).ones_like(gamma)
    shift, x = _tridiagonal_shift(gamma, sqrt_beta), eye[0] * sqrt_beta[0]
    return library(gamma).stack(basis.terms(shift, x, order, **parameters))


def chebyshev_coefficients(name: str, alpha: AnyArray, **parameters: Any) -> AnyArray:
    """c such that Σ_k α_k g_k = Σ_j c_j T_j. Both are (K+1, channels). Not for optbasis."""
    size = len(alpha)
    times_mu = (np.eye(size, k=1) + np.eye(size, k=-1)) / 2
    times_mu[1:2, 0] = 1  # μT_j = (T_(j-1) + T_(j+1))/2, but μT_0 = T_1
    matrix = like(times_mu, alpha)
    one = like(np.eye(size, 1), alpha) * library(alpha).ones_like(alpha)
    terms = find_basis(name).terms(lambda c: matrix @ c, one, size - 1, **parameters)
    return (alpha[:, None] * library(alpha).stack(terms)).sum(0)
