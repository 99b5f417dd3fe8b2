"""Checks of path views against their definition, in plain numpy and without the kernels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.store.folder import StoreFolder
from polyprep.store.views import View
from polyprep.views.operators.findings import (
    Finding,
    sampled_rows,
    tolerance_of,
    without_graph,
    wrong_units,
)
from polyprep.views.paths.steps import MAX
from polyprep.views.signals.catalog import open_signal

_SAMPLED_ROWS = 8
_MOST_VALUES = 2**22  # that one row may draw on, which is what leaves out a hub


class Sample(NamedTuple):
    """A stored row, and the nodes whose signal reaches it, with the share of each."""

    node: int
    values: Singles
    senders: Positions
    shares: Floats


def audit_paths(
    views: list[View],
    has_graph: bool,
    wrong_channels: Callable[[View, list[Sample]], NDArray[np.bool_]],
) -> Finding:
    """Check a few rows of each of one signal's path views."""
    if not has_graph:
        return without_graph("paths")
    found = [
        wrong_units(view, wrong_channels(view, samples))
        for view in views
        if (samples := _samples(view))
    ]
    detail = f"{len(found)} of {len(views)} views of {views[0].signal}"
    wrong = [unit for units in found for unit in units] if found else None
    return Finding("paths", f"{detail}, on up to {_SAMPLED_ROWS} rows", wrong)


def wrong_means(view: View, samples: list[Sample]) -> NDArray[np.bool_]:
    """The channels that are not the mean, or the maximum, of the senders' signal."""
    signal = open_signal(view.store, view.signal)
    sizes = signal.sizes(slice(0, view.channels))
    tolerance = tolerance_of(view) * (1 + len(view.steps))
    wrong = np.zeros(view.channels, bool)
    for _, got, senders, shares in samples:
        x = signal.at(senders) if len(senders) else np.zeros((1, view.channels))
        expected = x.max(axis=0) if view.operator == MAX else shares @ x[: len(shares)]
        wrong |= ~(abs(got - expected) <= tolerance * (abs(x).max(axis=0) + 0.01 * sizes))
    return wrong


def _samples(view: View) -> list[Sample]:
    """None for a view that is no sum of its senders, and no row that draws on too many nodes."""
    if view.operator == MAX and len(view.steps) > 1:
        return []
    rows, nodes = sampled_rows(view, _SAMPLED_ROWS)
    return [
        Sample(node, own, *senders)
        for node, own in zip(nodes, view.read(rows=rows)[:, 0], strict=True)
        if (senders := senders_of(view.store, view.steps, node, view.channels)) is not None
    ]


def senders_of(
    store: StoreFolder, steps: tuple[str, ...], node: int, channels: int
) -> tuple[Positions, Floats] | None:
    """The nodes whose signal reaches `node` along `steps`, and the share of each."""
    nodes = np.array([node])
    shares: Floats = np.ones(1)
    for step in reversed(steps):
        matrix = store.matrix(step)
        if matrix.counts_of(nodes).sum() * channels > _MOST_VALUES:
            return None
        owners, senders, weights = matrix.entries_of(nodes)
        totals = np.bincount(owners, weights, len(nodes))
        parts = weights * (shares / np.where(totals > 0, totals, 1))[owners]
        nodes, which = np.unique(senders, return_inverse=True)
        shares = np.bincount(which, parts, len(nodes)).astype(np.float64)
    return nodes, shares
