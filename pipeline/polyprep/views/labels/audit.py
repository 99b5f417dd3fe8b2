"""Checks of label views against their definition, in plain numpy and without the kernels."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.store.views import View
from polyprep.views.labels.folds import NO_FOLD, Folds
from polyprep.views.labels.spreading import FarShape
from polyprep.views.operators.findings import (
    Finding,
    sampled_rows,
    tolerance_of,
    without_graph,
    wrong_units,
)
from polyprep.views.paths.audit import Sample, senders_of

_FAR_ROWS, _MOST_ENTRIES = 4, 2**23
_FAINTEST_HALF = 1e-7  # of the heaviest label's weight: below it, float16 has too few digits


def wrong_label_means(folds: Folds, view: View, samples: list[Sample]) -> NDArray[np.bool_]:
    """The channels that are not the mean of the training labels that their rows may see."""
    smoothing = view.record.parameters.get("smoothing")
    wrong = np.zeros(view.channels, bool)
    for node, got, senders, shares in samples:
        (fold,) = folds.hidden_from(np.array([node]))
        hidden = fold if len(view.steps) > 1 or view.contents.self_loops else NO_FOLD
        if smoothing:
            expected = _smoothed(folds, view, node, hidden, smoothing)
        else:
            expected, _ = _sum(folds, senders, shares, hidden)
            expected *= 1 if hidden == NO_FOLD else folds.count / (folds.count - 1)
            if folds.has_targets:
                empty = folds.overall[fold, ::2] * (smoothing is not None)
                totals, known = expected[::2], expected[1::2]
                expected[::2] = np.divide(totals, known, out=empty, where=known > 0)
        wrong |= ~(abs(got - expected) <= tolerance_of(view) * _sizes(folds))
    return wrong


def _sum(folds: Folds, nodes: Positions, weights: Floats, hidden: int) -> tuple[Floats, float]:
    """The weighted sum of those nodes' visible labels, and the weight that they have in all."""
    _, at, own = np.intersect1d(nodes, folds.nodes, assume_unique=True, return_indices=True)
    weights = weights[at] * (folds.folds[own] != hidden)
    places, channels, values = folds.training.take(own).cells(folds.names)
    total = np.bincount(channels, weights[places] * values, len(folds.names))
    return total.astype(np.float64), float(weights.sum())


def _smoothed(folds: Folds, view: View, node: int, hidden: int, smoothing: float) -> Floats:
    overall, matrix = folds.overall[hidden], view.store.matrix(view.steps[0])
    expected, between = overall.copy(), senders_of(view.store, view.steps[1:], node, 0)
    for middle, share in zip(*between or ((), ()), strict=True):
        _, senders, weights = matrix.entries_of(np.array([middle]))
        total, count = _sum(folds, senders, weights, hidden)
        known = np.repeat(total[1::2], 2) if folds.has_targets else count
        expected += share * (total - overall * known) / (count + smoothing)
    return np.asarray(expected)


def audit_far(view: View, has_graph: bool) -> Finding:
    """Walk back from a few rows to the labels, which takes the whole graph in memory."""
    from scipy import sparse

    if not has_graph:
        return without_graph("far labels")
    hops, count, code, _ = FarShape.of(view.contents, view.record)
    graph = view.store.matrix()
    if code < view.channels or graph.neighbors.shape[0] + graph.columns > _MOST_ENTRIES:
        return Finding("far labels", "it needs a smaller graph, or fewer classes", None)
    offsets, neighbors = graph.offsets.read(), graph.neighbors.read().astype(np.int64)
    weights = np.ones(len(neighbors)) if graph.weights is None else graph.weights.read()
    matrix = sparse.csr_array((weights.astype(float), neighbors, offsets), (graph.columns,) * 2)
    degrees = np.maximum(matrix.sum(axis=1), 1e-300)
    folds, (rows, nodes) = Folds(view.store, count), sampled_rows(view, _FAR_ROWS)
    wrong, tolerance = np.zeros(view.channels, bool), hops * tolerance_of(view)
    for node, got in zip(nodes, view.read(rows=rows), strict=True):
        walk, reach = (np.arange(graph.columns) == node) * 1.0, np.zeros(graph.columns)
        for _ in range(hops):
            reach += (walk := matrix @ (walk / degrees))
        (fold,) = folds.hidden_from(np.array([node]))
        total, known = _sum(folds, folds.nodes, (reach / degrees)[folds.nodes], fold)
        is_half = view.contents.precision == "half"
        if is_half and 0 < known < _FAINTEST_HALF / degrees[folds.nodes].min():
            continue
        counts = np.repeat(total[1::2], 2) if folds.has_targets else np.full(len(total), known)
        expected = np.divide(total, counts, out=folds.overall[fold].copy(), where=counts > 0)
        if folds.has_targets:
            expected[1::2] = total[1::2] * (1 if fold == NO_FOLD else count / (count - 1))
        wrong |= ~(abs(got[0] - expected) <= tolerance * np.maximum(_sizes(folds), abs(expected)))
    return Finding(
        "far labels", f"{view.name} on {len(rows)} sampled rows", wrong_units(view, wrong)
    )


def _sizes(folds: Folds) -> Floats:
    """How large each channel's values can be."""
    sizes = np.ones(len(folds.names))
    if folds.has_targets:
        sizes[::2] = abs(np.nan_to_num(folds.training.labels)).max(initial=0)
    return sizes
