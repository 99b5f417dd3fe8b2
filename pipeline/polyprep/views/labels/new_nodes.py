"""A new node's label views. Its own label is unknown, so it sees every fold."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.views.labels.code import LabelCode
from polyprep.views.labels.folds import NO_FOLD, Folds
from polyprep.views.labels.spreading import FarShape
from polyprep.views.operators.new_nodes import (
    KnownNodes,
    NewNodeRule,
    NewNodes,
    Table,
    WantedView,
    steps_to_target,
    summed,
)
from polyprep.views.paths.new_nodes import NewPaths
from polyprep.views.signals.labels import has_targets, own_training_labels


class LabelPaths(NewPaths):
    """The label operator's rule for new nodes."""

    def __init__(self, wanted: WantedView, known: KnownNodes) -> None:
        self._training = wanted.training or own_training_labels(known.store)
        self._names = list(wanted.view.channel_names or ())
        self._has_targets = has_targets(self._names)
        self._smoothing = wanted.view.record.parameters.get("smoothing")
        super().__init__(wanted, known)
        if self._smoothing:  # such a mean counts only known labels, so a new node does not move it
            self._degrees.clear()

    def __call__(self, nodes: NewNodes) -> Floats:
        values = super().__call__(nodes)
        if self._smoothing:
            return np.asarray(values + self._overall)
        if self._has_targets:
            totals, shares = values[..., ::2], values[..., 1::2]
            np.divide(totals, shares, out=totals, where=shares > 0)
            if self._smoothing is not None:
                np.copyto(totals, self._overall[::2], where=shares == 0)
        return values

    @cached_property
    def _overall(self) -> Floats:
        return self._training.overall(self._names)

    def _table(self, wanted: WantedView, known: KnownNodes, done: int) -> Table:
        node_type = self._steps[done].sender
        if done:
            after = self._summable if self._smoothing or self._has_targets else None
            return known.view(wanted, node_type, done, after)
        like = np.empty((1, len(self._names)), np.float32)
        about = wanted.view.contents.signals[wanted.view.signal].fingerprint, self._names
        return known.table([wanted.view.signal], about, node_type, like, self._labels)

    def _summable(self, values: NDArray[Any]) -> NDArray[Any]:
        """A neighbour's view, in a form that can be averaged, and is zero if nothing is known."""
        if self._smoothing:
            return np.asarray(values - self._overall, np.float32)
        values[..., ::2] *= values[..., 1::2]
        return values

    def _labels(self, rows: slice) -> NDArray[Any]:
        first, stop = self._training.rows.searchsorted([rows.start, rows.stop])
        part = self._training.take(slice(first, stop))
        places, channels, cells = part.cells(self._names)
        found = np.zeros((rows.stop - rows.start, 1, len(self._names)), np.float32)
        found[part.rows[places] - rows.start, 0, channels] = cells
        return found


def far_labels_rule(wanted: WantedView, known: KnownNodes) -> NewNodeRule:
    """A new node gets the mean of what its neighbours hold one hop earlier.

    This leaves out how the new edges change the neighbours' own walks.
    """
    view, contents = wanted.view, wanted.view.contents
    shape = FarShape.of(contents, view.record)
    code = LabelCode(Folds(view.store, 1, wanted.training), shape.code)
    senders = dict.fromkeys(step.sender for step in steps_to_target(contents))
    sums = {kind: known.view(wanted, kind, shape.hops - 1) for kind in senders}

    def rule(nodes: NewNodes) -> Floats:
        edges, total = nodes.undirected, np.zeros((nodes.count, code.length))
        for kind, table in sums.items():
            total += summed(edges[kind], nodes.rows[kind], table)[:, 0]
        weights = nodes.degrees + contents.self_loops
        means = (total / np.where(weights > 0, weights, 1)[:, None]).astype(np.float32)
        return code.decoded(means, np.full(nodes.count, NO_FOLD, np.int8))[:, None].astype(float)

    return rule
