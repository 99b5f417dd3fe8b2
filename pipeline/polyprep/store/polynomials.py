"""The polynomials behind a spectral view's vectors, and the change from them to any others."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.nn.bases import coordinates, find_basis
from polyprep.nn.bases.favard import FAVARD

# A spectral view's tables. In half precision it also has what rounding added to γ and √β.
COEFFICIENTS, ROUNDINGS = ("gamma", "sqrt_beta", "norms"), ("gamma_rounding", "sqrt_beta_rounding")


@dataclass(frozen=True)
class Polynomials:
    """How a view's vectors were made. The arrays are (order+1, channels).

    Stored vector k is √nodes · x_k / norms[k], where x_k follows Favard's rule with these γ and
    √β. For OptBasis they are the tridiagonal T.
    """

    basis: str
    nodes: int
    gamma: Floats
    sqrt_beta: Floats
    norms: Floats

    @property
    def order(self) -> int:
        return len(self.gamma) - 1

    def up_to(self, order: int) -> "Polynomials":
        if order > self.order:
            raise InputError(
                f"Order {order} is needed, and the store holds order {self.order}. "
                f"Precompute with --order {order}."
            )
        cut = slice(order + 1)
        gamma, sqrt_beta, norms = self.gamma[cut], self.sqrt_beta[cut], self.norms[cut]
        return replace(self, gamma=gamma, sqrt_beta=sqrt_beta, norms=norms)

    @property
    def alive(self) -> NDArray[np.bool_]:
        """Which vectors come before their channel's Krylov space is used up."""
        return np.logical_and.accumulate(self.sqrt_beta > 0)

    @property
    def sizes(self) -> Floats:
        """The factors that turn the stored vectors into `rule`'s terms, of which the first is x."""
        return np.asarray(self.norms * self.sqrt_beta[0] / math.sqrt(self.nodes) * self.alive)

    @property
    def rule(self) -> dict[str, Floats]:
        """Favard parameters for the same polynomials, where they are `alive`, scaled to g_0 = 1."""
        sqrt_beta, gamma = np.where(self.alive, self.sqrt_beta, 1), self.gamma.copy()
        sqrt_beta[0], gamma[-1] = 1, 0  # the last γ is never used
        return {"gamma": gamma, "sqrt_beta": sqrt_beta}

    def coordinates(self, basis: str, **parameters: Any) -> Floats:
        """(terms, hops, channels), such that g_k(P)x = Σ_j out[k, j] · (stored vector j)."""
        eye, rule = np.eye(self.order + 1)[:, :, None], self.rule
        if basis == self.basis and not parameters:
            found = eye
        elif find_basis(basis).learnable and all(
            np.array_equal(parameters.get(name, ()), rule[name]) for name in rule
        ):
            return np.asarray(eye * self.sizes)
        elif find_basis(self.basis).adaptive:
            found = coordinates(basis, self.gamma, self.sqrt_beta, self.order, **parameters)
        else:
            raise InputError(
                f"This store was made with --basis {self.basis}, and serves only that basis, with "
                "the γ and √β it was made with, and no other basis or filter. Train on this store, "
                "or precompute with --basis optbasis, which serves them all."
            )
        return np.asarray(found * self.norms / math.sqrt(self.nodes))

    def expressing(self, other: "Polynomials") -> Floats:
        """(terms, hops, channels) that turn these stored vectors into those of `other`.

        That is, into what `other`'s polynomials and scaling give on this view's graph and signal.
        """
        found, sizes = self.up_to(other.order).coordinates(FAVARD.name, **other.rule), other.sizes
        inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        return np.asarray(found * inverse[:, None])
