"""Checks of a spectral view against its definition, in plain numpy and without the kernel."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.nn.bases import find_basis
from polyprep.store.views import SpectralView
from polyprep.views.operators.findings import (
    Finding,
    sampled_rows,
    tolerance_of,
    without_graph,
    wrong_units,
)
from polyprep.views.signals.catalog import open_signal
from polyprep.views.spectral.recurrence import BREAKDOWNS

_SAMPLED_ROWS = 64
_MOST_VALUES = 2**23  # of the sampled rows' neighbours, which is what leaves out a hub


def audit_spectral(view: SpectralView, has_graph: bool) -> Iterator[Finding]:
    has_all_nodes = view.rows == view.nodes
    if has_all_nodes:
        yield Finding("length", "every vector", wrong_units(view, _wrong_lengths(view)))
    else:
        yield Finding("length", "it needs a store of all nodes", None)
    if not has_graph:
        yield without_graph("recurrence")
        return
    hops = view.order if has_all_nodes else min(view.order, 1)
    rows, nodes = _sample(view, _MOST_VALUES // (max(hops, 1) * view.channels))
    if not len(rows):
        yield Finding("recurrence", "every sampled row has too many neighbours", None)
        return
    detail = f"vectors 0 to {hops} of {view.name} on {len(rows)} sampled rows"
    if hops < view.order:
        detail += "; later ones need a store of all nodes"
    own = view.read_stored(rows, hops).astype(np.float64)
    yield Finding("recurrence", detail, wrong_units(view, _wrong_hops(view, nodes, own)))


def _sample(view: SpectralView, room: int) -> tuple[Positions, Positions]:
    """Rows that have at most `room` neighbours in all, and their nodes."""
    (rows, nodes), picked = sampled_rows(view, _SAMPLED_ROWS), []
    for place, count in enumerate(view.store.matrix().counts_of(nodes)):
        if count <= room:
            room -= count
            picked.append(place)
    return rows[picked], nodes[picked]


def _wrong_lengths(view: SpectralView) -> NDArray[np.bool_]:
    vectors, tolerance = view.vectors, tolerance_of(view)
    squares = np.zeros(vectors.shape[1:])
    for index in np.ndindex(*map(vectors.count, range(3))):
        values = vectors.read_chunk(index)[:, 0].astype(np.float64)
        squares[index[1], vectors.span(index[2], 2)] += np.einsum("nc,nc->c", values, values)
    lengths, least = np.sqrt(squares / view.nodes), 0.25 if view.frozen else 1
    was_given = view.frozen or not find_basis(view.basis).adaptive
    may_be_zero = (view.polynomials.sqrt_beta == 0) | was_given
    is_whole = (least - tolerance <= lengths) & (lengths <= 1 + tolerance)
    return np.asarray(~(is_whole | (may_be_zero & (lengths <= tolerance))).all(axis=0))


def _wrong_hops(view: SpectralView, nodes: Positions, own: Floats) -> NDArray[np.bool_]:
    """The channels that break P·x_k = √β_(k+1)·x_(k+1) + γ_k·x_k + √β_k·x_(k-1), or x_0.

    `own` has the first stored vectors of `nodes`.
    """
    hops, tolerance = own.shape[1] - 1, tolerance_of(view)
    owners, around, entries = _rows_of_p(view, nodes)
    first, theirs = np.split(_first_vector(view, np.concatenate([nodes, around])), [len(nodes)])
    wrong = ~(abs(own[:, 0] - first) <= tolerance * (1 + abs(own[:, 0])))
    if not hops:
        return np.asarray(wrong.any(axis=0))
    theirs = view.read_stored(around, hops - 1) if hops > 1 else theirs[:, None]
    rule = view.polynomials.up_to(hops)
    gamma, sqrt_beta, norms = rule.gamma, rule.sqrt_beta, rule.norms
    # A frozen view ends where the training graph's did, however much is left on this one.
    breakdown = 1e30 if view.frozen else BREAKDOWNS[view.contents.precision]
    slack = tolerance + (sqrt_beta[1:] == 0) * breakdown * np.sqrt(view.nodes)
    for place, x in enumerate(own):
        terms = np.zeros((3, hops, view.channels))
        terms[0] = sqrt_beta[1:] * norms[1:] / norms[:-1] * x[1:]
        terms[1] = gamma[:-1] * x[:-1]
        terms[2, 1:] = sqrt_beta[1:-1] * norms[:-2] / norms[1:-1] * x[:-2]
        row, near = entries[owners == place], theirs[owners == place]
        product, size = np.tensordot(row, near, 1), np.tensordot(row, abs(near), 1)
        allowed = slack + tolerance * (size + abs(terms).sum(axis=0))
        wrong[place] |= ~(abs(product - terms.sum(axis=0)) <= allowed).all(axis=0)
    return np.asarray(wrong.any(axis=0))


def _rows_of_p(view: SpectralView, nodes: Positions) -> tuple[Positions, Positions, Floats]:
    """As `GraphArrays.entries_of`, for P."""
    graph = view.store.matrix()
    owners, around, weights = graph.entries_of(nodes)
    degrees = graph.degrees_of(nodes).astype(np.float64)[owners] * graph.degrees_of(around)
    return owners, around, weights / np.where(degrees > 0, degrees, 1) ** 0.5


def _first_vector(view: SpectralView, nodes: Positions) -> Floats:
    """Stored vector 0, made again from the features, which are zero on other node types."""
    kind = view.contents.node_types[view.node_type]
    x, own = np.zeros((len(nodes), view.channels)), nodes - kind.first
    if (inside := (own >= 0) & (own < kind.nodes)).any():
        raw = open_signal(view.store, view.signal).raw_rows(own[inside])
        x[inside] = (raw - view.offset) * view.scale
    length = view.polynomials.norms[0] * view.polynomials.sqrt_beta[0]
    return np.asarray(x * np.sqrt(view.nodes) / np.where(length > 0, length, np.inf))
