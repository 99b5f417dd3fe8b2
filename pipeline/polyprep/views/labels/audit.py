"""Checks of label views against their definition, in plain numpy and without the kernels."""

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.transforms import Floats
from polyprep.store.reader import Store
from polyprep.store.views import View
from polyprep.views.labels.folds import NO_FOLD, Folds
from polyprep.views.operators.findings import Positions, tolerance_of
from polyprep.views.paths.audit import Sample, senders_of
from polyprep.views.signals.labels import TrainingLabels, has_targets


def wrong_label_means(
    folds: Folds, store: Store, view: View, samples: list[Sample]
) -> NDArray[np.bool_]:
    """The channels that are not the mean of the training labels that their rows may see."""
    smoothing = store.contents.views[view.name].parameters.get("smoothing")
    wrong, is_paired = np.zeros(view.channels, bool), has_targets(folds.names)
    size = np.ones(view.channels)
    if is_paired:
        size[::2] = abs(np.nan_to_num(folds.training.labels)).max(initial=0)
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
        wrong |= ~(abs(got - expected) <= tolerance_of(store, view) * size)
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
    folds: Folds, store: Store, view: View, node: int, hidden: int, smoothing: float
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
    return expected
