"""Checks of label views against their definition, in plain numpy and without the kernels."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder
from polyprep.store.views import View
from polyprep.views.labels.folds import NO_FOLD, Folds
from polyprep.views.operators.findings import Finding, Positions, tolerance_of, wrong_units
from polyprep.views.paths.audit import Sample, senders_of
from polyprep.views.signals.labels import TrainingLabels, has_targets

_FAR_KEYS, _FAR_ROWS, _MOST_ENTRIES = ("hops", "folds", "code"), 4, 2**23
_FAINTEST_HALF = 1e-7  # of the heaviest label's weight: below it, float16 has too few digits


def wrong_label_means(
    folds: Folds, store: StoreFolder, view: View, samples: list[Sample]
) -> NDArray[np.bool_]:
    """The channels that are not the mean of the training labels that their rows may see."""
    smoothing = store.contents.views[view.name].parameters.get("smoothing")
    wrong, is_paired = np.zeros(view.channels, bool), has_targets(folds.names)
    for node, got, senders, shares in samples:
        (fold,) = folds.hidden_from(np.array([node]))
        hidden = fold if len(view.steps) > 1 or store.contents.self_loops else NO_FOLD
        if smoothing:
            expected = _smoothed(folds, store, view, node, hidden, smoothing)
        else:
            expected, _ = _sum(folds, senders, shares, hidden)
            expected *= 1 if hidden == NO_FOLD else folds.count / (folds.count - 1)
            if is_paired:
                empty = folds.overall[fold, ::2] * (smoothing is not None)
                totals, known = expected[::2], expected[1::2]
                expected[::2] = np.divide(totals, known, out=empty, where=known > 0)
        wrong |= ~(abs(got - expected) <= tolerance_of(store, view) * _sizes(folds))
    return wrong


def _sum(folds: Folds, nodes: Positions, weights: Floats, hidden: int) -> tuple[Floats, float]:
    """The weighted sum of those nodes' visible labels, and the weight that they have in all."""
    _, at, own = np.intersect1d(nodes, folds.nodes, assume_unique=True, return_indices=True)
    weights = weights[at] * (folds.folds[own] != hidden)
    part = TrainingLabels(own, folds.training.labels[own], folds.training.info)
    places, channels, values = part.cells(folds.names, slice(0, len(folds.names)))
    total = np.bincount(channels, weights[places] * values, len(folds.names))
    return total.astype(np.float64), float(weights.sum())


def _smoothed(
    folds: Folds, store: StoreFolder, view: View, node: int, hidden: int, smoothing: float
) -> Floats:
    overall, matrix = folds.overall[hidden], store.matrix(view.steps[0])
    expected, between = overall.copy(), senders_of(store, view.steps[1:], node, 0)
    for middle, share in zip(*between or ((), ()), strict=True):
        entries = slice(*matrix.offsets.read(slice(middle, middle + 2)))
        senders = matrix.neighbors.read(entries).astype(np.int64)
        weights = np.ones(len(senders)) if matrix.weights is None else matrix.weights.read(entries)
        total, count = _sum(folds, senders, weights, hidden)
        known = np.repeat(total[1::2], 2) if has_targets(folds.names) else count
        expected += share * (total - overall * known) / (count + smoothing)
    return np.asarray(expected)


def audit_far(store: StoreFolder, view: View, has_graph: bool) -> Finding:
    """Walk back from a few rows to the labels, which takes the whole graph in memory."""
    from scipy import sparse

    hops, count, code = (int(store.contents.views[view.name].parameters[key]) for key in _FAR_KEYS)
    if not has_graph:
        return Finding("far labels", "it needs the graph, which was cleaned", None)
    graph = store.matrix()
    if code < view.channels or graph.neighbors.shape[0] + graph.columns > _MOST_ENTRIES:
        return Finding("far labels", "it needs a smaller graph, or fewer classes", None)
    offsets, neighbors = graph.offsets.read(), graph.neighbors.read().astype(np.int64)
    weights = np.ones(len(neighbors)) if graph.weights is None else graph.weights.read()
    matrix = sparse.csr_array((weights.astype(float), neighbors, offsets), (graph.columns,) * 2)
    degrees = np.maximum(matrix.sum(axis=1), 1e-300)
    folds = Folds(store, None, list(view.channel_names or ()), count)
    wrong, tolerance = np.zeros(view.channels, bool), hops * tolerance_of(store, view)
    rows = np.random.default_rng(0).choice(view.rows, min(view.rows, _FAR_ROWS), False)
    for node, got in zip(store.array(NODES, "index").read(rows), view.read(rows=rows), strict=True):
        walk, reach = (np.arange(graph.columns) == node) * 1.0, np.zeros(graph.columns)
        for _ in range(hops):
            reach += (walk := matrix @ (walk / degrees))
        (fold,) = folds.hidden_from(np.array([node]))
        total, known = _sum(folds, folds.nodes, (reach / degrees)[folds.nodes], fold)
        if (
            store.contents.precision == "half"
            and 0 < known < _FAINTEST_HALF / degrees[folds.nodes].min()
        ):
            continue
        counts = (
            np.repeat(total[1::2], 2) if has_targets(folds.names) else np.full(len(total), known)
        )
        expected = np.divide(total, counts, out=folds.overall[fold].copy(), where=counts > 0)
        if has_targets(folds.names):
            expected[1::2] = total[1::2] * (1 if fold == NO_FOLD else count / (count - 1))
        wrong |= ~(abs(got[0] - expected) <= tolerance * np.maximum(_sizes(folds), abs(expected)))
    return Finding(
        "far labels", f"{view.name} on {len(rows)} sampled rows", wrong_units(view, wrong)
    )


def _sizes(folds: Folds) -> Floats:
    """How large each channel's values can be."""
    sizes = np.ones(len(folds.names))
    if has_targets(folds.names):
        sizes[::2] = abs(np.nan_to_num(folds.training.labels)).max(initial=0)
    return sizes
