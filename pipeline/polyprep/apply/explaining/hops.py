"""Splitting a channel's contribution among its hops.

The channel's total does not depend on the basis, but its split does. People mean Pᵏx by hop k,
yet high powers are nearly equal, so that in them a model is a sum of huge terms that cancel. The
stored vectors never cancel, but they spread a power over several hops: P²x is about half v₀ and
half v₂. So the first few hops are taken as powers and the rest as stored, and the number of
powers is the one that makes the model's weights smallest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.nn.bases import find_basis
from polyprep.store.polynomials import Polynomials

_HIGHEST_POWER = 4


class HopBases:
    """The candidate bases of a spectral view. `sample` holds some rows of its stored vectors."""

    def __init__(self, polynomials: Polynomials, sample: NDArray[Any]) -> None:
        adaptive = find_basis(polynomials.basis).adaptive  # others cannot be changed to powers
        self._near = near = min(_HIGHEST_POWER + 1, sample.shape[1]) if adaptive else 1
        stored = np.eye(near)
        powers = stored[None]
        if near > 1:
            powers = polynomials.up_to(near - 1).coordinates("monomial").transpose(2, 0, 1)
        # A power that adds nothing to the lower ones would make the basis singular.
        is_new = np.abs(np.einsum("ckk->ck", powers)) > 1e-6 * np.abs(powers).max(axis=2)
        is_power = np.tri(near, dtype=bool)[:, None] & is_new
        shape = near, sample.shape[2], near, near  # candidate, channel, term, stored vector
        self._bases = np.broadcast_to(np.where(is_power[..., None], powers, stored), shape)
        self._inverses = np.linalg.inv(self._bases)
        self._spreads = [_terms(basis, sample[:, :near]).std(0) for basis in self._bases]

    def split(self, slopes: Floats, moves: Floats) -> Floats:
        """Each hop's part of Σ slopes·moves. All are (rows, terms, channels)."""
        parts, near = slopes * moves, slice(self._near)
        least = np.full_like(parts[:, :1], np.inf)
        for basis, inverse, spread in zip(self._bases, self._inverses, self._spreads, strict=True):
            weights = _terms(inverse.swapaxes(1, 2), slopes[:, near])
            size = (np.abs(weights) * spread).sum(1, keepdims=True)
            np.copyto(parts[:, near], weights * _terms(basis, moves[:, near]), where=size < least)
            least = np.minimum(size, least)
        return parts


def _terms(basis: Floats, values: NDArray[Any]) -> Floats:
    return np.asarray(np.einsum("ckj,njc->nkc", basis, values, optimize=True))
