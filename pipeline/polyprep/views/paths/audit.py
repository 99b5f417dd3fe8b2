"""Checks of path views against their definition, in plain numpy and without the kernels."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder
from polyprep.store.views import View
from polyprep.views.operators.findings import Finding, Positions, tolerance_of, wrong_units
from polyprep.views.paths.steps import MAX
from polyprep.views.signals.catalog import open_signal

_SAMPLED_ROWS = 8
_MOST_VALUES = 2**22  # that one row may draw on, which is what leaves out a hub


class Sample(NamedTuple):
    """A stored row, and the nodes whose signal reaches it, with the share of each."""

    node: int
    values: NDArray[np.float32]
    senders: Positions
    shares: Floats


def audit_paths(
    store: StoreFolder,
    names: Iterable[str],
    has_graph: bool,
    wrong_channels: Callable[[StoreFolder, View, list[Sample]], NDArray[np.bool_]],
) -> Finding:
    """Check a few rows of each of one signal's path views."""
    if not has_graph:
        return Finding("paths", "it needs the graph, which was cleaned", None)
    views = [store.view(name) for name in names]
    found = [
        wrong_units(view, wrong_channels(store, view, samples))
        for view in views
        if (samples := _samples(store, view))
    ]
    detail = f"{len(found)} of {len(views)} views of {views[0].signal}"
    wrong = [unit for units in found for unit in units] if found else None
    return Finding("paths", f"{detail}, on up to {_SAMPLED_ROWS} rows", wrong)


def wrong_means(store: StoreFolder, view: View, samples: list[Sample]) -> NDArray[np.bool_]:
    """The channels that are not the mean, or the maximum, of the senders' signal."""
    signal, channels = open_signal(store, view.signal), slice(0, view.channels)
    (offset, scale), sizes = signal.transform(channels), signal.sizes(channels)
    tolerance = tolerance_of(store, view) * (1 + len(view.steps))
    wrong = np.zeros(view.channels, bool)
    for _, got, senders, shares in samples:
        x = np.zeros((1, view.channels))
        if len(senders):
            x = (signal.raw_rows(senders) - offset) * scale
        expected = x.max(axis=0) if view.operator == MAX else shares @ x[: len(shares)]
        wrong |= ~(abs(got - expected) <= tolerance * (abs(x).max(axis=0) + 0.01 * sizes))
    return wrong


def _samples(store: StoreFolder, view: View) -> list[Sample]:
    """None for a view that is no sum of its senders, and no row that draws on too many nodes."""
    if view.operator == MAX and len(view.steps) > 1:
        return []
    rows = np.random.default_rng(0).choice(view.rows, min(view.rows, _SAMPLED_ROWS), False)
    nodes, values = store.array(NODES, "index").read(rows), view.read(rows=rows)[:, 0]
    return [
        Sample(node, own, *senders)
        for node, own in zip(nodes, values, strict=True)
        if (senders := senders_of(store, view.steps, node, view.channels)) is not None
    ]


def senders_of(
    store: StoreFolder, steps: tuple[str, ...], node: int, channels: int
) -> tuple[Positions, Floats] | None:
    """The nodes whose signal reaches `node` along `steps`, and the share of each."""
    nodes = np.array([node])
    shares: Floats = np.ones(1)
    for step in reversed(steps):
        matrix = store.matrix(step)
        starts = matrix.offsets.read(nodes)
        counts = matrix.offsets.read(nodes + 1) - starts
        if counts.sum() * channels > _MOST_VALUES:
            return None
        owners = np.repeat(np.arange(len(nodes)), counts)
        entries = (starts - np.cumsum(counts) + counts)[owners] + np.arange(len(owners))
        weights = np.ones(len(entries)) if matrix.weights is None else matrix.weights.read(entries)
        totals = np.bincount(owners, weights, len(nodes))
        parts = weights * (shares / np.where(totals > 0, totals, 1))[owners]
        nodes, which = np.unique(
            matrix.neighbors.read(entries).astype(np.int64), return_inverse=True
        )
        shares = np.bincount(which, parts, len(nodes)).astype(np.float64)
    return nodes, shares
