"""A trained filter as a polynomial, which can be applied to any store. No torch is needed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyprep.core.arrays import Floats
from polyprep.nn.bases import find_basis
from polyprep.store.polynomials import Polynomials


@dataclass(frozen=True)
class Filter:
    """z = Σ_k alpha[k] · g_k(P) x, with `alpha` of shape (order+1, channels).

    A filter learned on OptBasis is held as the Favard rule of the T that it was learned on, since
    the same α would mean another polynomial on another graph.
    """

    basis: str
    alpha: Floats
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def order(self) -> int:
        return len(self.alpha) - 1

    def response(self, eigenvalues: ArrayLike) -> Floats:
        """h(λ) as (eigenvalues, channels), at the Laplacian's `eigenvalues` in [0, 2]."""
        mu = 1 - np.asarray(eigenvalues, float)[:, None]
        ones = np.ones((len(mu), self.alpha.shape[1]))
        terms = find_basis(self.basis).terms(lambda v: mu * v, ones, self.order, **self.parameters)
        return np.asarray(np.einsum("knc,kc->nc", np.stack(terms), self.alpha))

    def weights_on(self, stored: Polynomials) -> Floats:
        """(order+1, channels), such that z = Σ_k weights[k] · (stored vector k)."""
        found = stored.up_to(self.order).coordinates(self.basis, **self.parameters)
        return np.asarray(np.einsum("kc,kjc->jc", self.alpha, found))


def personalised_pagerank(order: int, teleport: float = 0.1) -> Filter:
    """K steps of APPNP's iteration: the last term takes the weight of all later ones."""
    alpha = (1 - teleport) ** np.arange(order + 1.0)
    alpha[:-1] *= teleport
    return Filter("monomial", alpha[:, None])
