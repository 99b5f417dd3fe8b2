"""Filters that are chosen and not learned, as polynomials. Their α have one column."""

import math

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.nn.bases import chebyshev_nodes
from polyprep.runs.filters import Filter, personalised_pagerank
from polyprep.settings.base import Response
from polyprep.settings.export import ExportSettings
from polyprep.store.views import View

_POOR_FIT = 0.01
# Dense towards the ends of [0, 2], as a polynomial's extremes are.
_CHECKED_AT = 1 - np.cos(np.linspace(0, np.pi, 4001))


def fixed_filter(
    view: View, settings: ExportSettings, order: int, progress: Progress
) -> tuple[str, Filter, float | None]:
    """What `filter` or `response` asks for: its name, its polynomial, and any fitting error."""
    if settings.response is not None:
        if not callable(settings.response):
            raise InputError("response must be a Python function of λ.")
        return _interpolated("the given response", settings.response, order, progress)
    if settings.filter == "heat":
        time = 1.0 if settings.time is None else settings.time
        name = f"the heat kernel with t = {time:g}"
        return _interpolated(name, lambda at: math.exp(-time * at), order, progress)
    if settings.filter == "ppr":
        teleport = 0.1 if settings.teleport is None else settings.teleport
        name = f"personalised PageRank with teleport {teleport:g}"
        return name, personalised_pagerank(order, teleport), None
    if not view.contents.self_loops:
        raise InputError(
            f"SGC propagates over a graph with self loops, and {view.path} was made without "
            "them. Precompute with --self-loops, or take powers of this graph with "
            "--basis monomial."
        )
    return "SGC", Filter("monomial", np.eye(order + 1)[:, -1:]), None


def _interpolated(
    name: str, response: Response, order: int, progress: Progress
) -> tuple[str, Filter, float]:
    """The Chebyshev interpolant of h(λ), with its largest error on [0, 2]."""
    found = Filter("chebyshev-interp", _values(response, 1 - chebyshev_nodes(order))[:, None])
    exact = _values(response, _CHECKED_AT)
    error = float(np.abs(found.response(_CHECKED_AT)[:, 0] - exact).max())
    if error > _POOR_FIT * np.abs(exact).max():
        problem = f"A polynomial of order {order} misses {name} by up to {error:.2g}."
        progress(Notice(f"{problem} A higher order, or a smoother response, fits better.", True))
    return name, found, error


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
