"""Filters that are chosen and not learned, as polynomials. Their α have one column."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.nn.bases import chebyshev_nodes
from polyprep.runs.filters import Filter

Response = Callable[[Any], Any]
# Dense towards the ends of [0, 2], as a polynomial's extremes are.
_CHECKED_AT = 1 - np.cos(np.linspace(0, np.pi, 4001))


def sgc(order: int) -> Filter:
    return Filter("monomial", np.eye(order + 1)[:, -1:])


def interpolate(response: Response, order: int) -> tuple[Filter, float, float]:
    """The Chebyshev interpolant of h(λ), its largest error on [0, 2], and the largest |h|."""
    found = Filter("chebyshev-interp", _values(response, 1 - chebyshev_nodes(order))[:, None])
    exact = _values(response, _CHECKED_AT)
    error = np.abs(found.response(_CHECKED_AT)[:, 0] - exact).max()
    return found, float(error), float(np.abs(exact).max())


def _values(response: Response, eigenvalues: NDArray[np.float64]) -> NDArray[np.float64]:
    """One λ at a time, so that math.exp and `1 if λ < 0.5 else 0` work as well as numpy does."""
    values = np.array([response(eigenvalue) for eigenvalue in eigenvalues])
    if values.shape != eigenvalues.shape or values.dtype.kind not in "biuf":
        raise InputError("The response must give one real number for each λ.")
    if not (finite := np.isfinite(values)).all():
        place = finite.argmin()
        raise InputError(
            f"The response is {values[place]} at λ = {eigenvalues[place]:.3g}. "
            "It must be finite from 0 to 2."
        )
    return values.astype(np.float64)
