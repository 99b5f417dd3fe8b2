"""Bases whose every term has degree K, and whose α are (nearly) values of the filter.

Both are combinations of Chebyshev's terms, so they take K multiplies and not K²/2.
"""

import math

import numpy as np
from numpy.typing import NDArray

from polyprep.nn.bases.basis import Basis
from polyprep.nn.bases.classical import chebyshev


def chebyshev_nodes(order: int) -> NDArray[np.float64]:
    """μ_j = cos((j+½)π/(K+1)): the α of `chebyshev-interp` are the filter's values there."""
    return np.cos((np.arange(order + 1) + 0.5) * np.pi / (order + 1))


def _lagrange(order: int) -> NDArray[np.float64]:
    """The T_k are orthogonal over the nodes, so interpolation is a cosine transform."""
    degrees = np.arange(order + 1)
    cosines = np.cos(np.outer(np.arccos(chebyshev_nodes(order)), degrees))
    return np.asarray(cosines * np.where(degrees, 2.0, 1.0) / (order + 1))


def _bernstein(order: int) -> NDArray[np.float64]:
    t = (1 - chebyshev_nodes(order)) / 2
    values = [float(math.comb(order, k)) * t**k * (1 - t) ** (order - k) for k in range(order + 1)]
    return np.array(values) @ _lagrange(order)


CHEBYSHEV_INTERP = Basis("chebyshev-interp", chebyshev, mixing=_lagrange, sums_to_one=True)
BERNSTEIN = Basis("bernstein", chebyshev, mixing=_bernstein, sums_to_one=True)
