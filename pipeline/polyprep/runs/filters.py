"""A trained filter as a polynomial, which can be applied to any store. No torch is needed."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyprep.bases import coordinates, find_basis
from polyprep.errors import InputError

if TYPE_CHECKING:
    from polyprep.store.reader import Store

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Recurrence:
    """How a store's vectors were made. The arrays are (order+1, channels).

    Stored vector k is √nodes · x_k / norms[k], where x_k follows Favard's rule with these γ and
    √β. For an optbasis store they are the tridiagonal T.
    """

    basis: str
    nodes: int
    gamma: Array
    sqrt_beta: Array
    norms: Array

    @classmethod
    def of(cls, store: "Store", order: int) -> "Recurrence":
        if order > store.order:
            raise InputError(
                f"Order {order} is needed, and {store.path} holds order {store.order}. "
                f"Precompute with --order {order}."
            )
        arrays = store.gamma, store.sqrt_beta, store.norms
        return cls(store.basis, store.nodes, *(array[: order + 1] for array in arrays))

    @property
    def order(self) -> int:
        return len(self.gamma) - 1

    @property
    def sizes(self) -> Array:
        """The factors that turn the stored vectors into `rule`'s terms, of which the first is x."""
        return np.asarray(self.norms * self.sqrt_beta[0] / np.sqrt(self.nodes) * self.alive)

    @property
    def alive(self) -> NDArray[np.bool_]:
        return np.logical_and.accumulate(self.sqrt_beta > 0)

    @property
    def rule(self) -> dict[str, Array]:
        """Favard parameters for the same polynomials, where they are `alive`, scaled to g_0 = 1."""
        sqrt_beta, gamma = np.where(self.alive, self.sqrt_beta, 1), self.gamma.copy()
        sqrt_beta[0], gamma[-1] = 1, 0  # the last γ is never used
        return {"gamma": gamma, "sqrt_beta": sqrt_beta}

    def coordinates(self, basis: str, **parameters: Array) -> Array:
        """(terms, hops, channels), such that g_k(P)x = Σ_j out[k, j] · (stored vector j)."""
        rule = self.rule
        if basis == "favard" and all(np.array_equal(parameters.get(k, ()), rule[k]) for k in rule):
            return np.asarray(np.eye(self.order + 1)[:, :, None] * self.sizes)
        if self.basis != "optbasis":
            raise InputError(
                f"This store holds {self.basis} vectors, which serve no other basis or filter. "
                "Precompute with --basis optbasis."
            )
        found = coordinates(basis, self.gamma, self.sqrt_beta, self.order, **parameters)
        return np.asarray(found / np.sqrt(self.nodes))


@dataclass(frozen=True)
class Filter:
    """z = Σ_k alpha[k] · g_k(P) x, with `alpha` of shape (order+1, channels).

    A filter learned on OptBasis is held as the Favard rule of the T that it was learned on, since
    the same α would mean another polynomial on another graph.
    """

    basis: str
    alpha: Array
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def order(self) -> int:
        return len(self.alpha) - 1

    def response(self, eigenvalues: ArrayLike) -> Array:
        """h(λ) as (eigenvalues, channels), at the Laplacian's `eigenvalues` in [0, 2]."""
        mu = 1 - np.asarray(eigenvalues, float)[:, None]
        ones = np.ones((len(mu), self.alpha.shape[1]))
        terms = find_basis(self.basis).terms(lambda v: mu * v, ones, self.order, **self.parameters)
        return np.asarray(np.einsum("knc,kc->nc", np.stack(terms), self.alpha))

    def weights(self, store: "Store") -> Array:
        """(order+1, channels), such that z = Σ_k weights[k] · `store.read_stored(...)[:, k]`."""
        found = Recurrence.of(store, self.order).coordinates(self.basis, **self.parameters)
        return np.asarray(np.einsum("kc,kjc->jc", self.alpha, found))


def personalised_pagerank(order: int, teleport: float) -> Filter:
    """K steps of APPNP's iteration: the last term takes the weight of all later ones."""
    alpha = (1 - teleport) ** np.arange(order + 1.0)
    alpha[:-1] *= teleport
    return Filter("monomial", alpha[:, None])
