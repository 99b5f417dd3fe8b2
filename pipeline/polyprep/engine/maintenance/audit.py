"""Checks of a store's views against their definitions, in plain numpy and without the kernels."""

from collections.abc import Iterator

import numpy as np

from polyprep.engine.maintenance.findings import Finding, Positions, tolerance_of, wrong_units
from polyprep.engine.maintenance.spectral_audit import SpectralAudit
from polyprep.inputs.transforms import Floats
from polyprep.store.reader import Store
from polyprep.store.views import View
from polyprep.views.operators.catalog import is_known
from polyprep.views.operators.paths import MAX, MEAN
from polyprep.views.signals.catalog import open_signal

_SAMPLED_ROWS = 8
_MOST_VALUES = 2**22  # that one row may draw on, which is what leaves out a hub


def audit(store: Store, has_graph: bool) -> Iterator[Finding]:
    views = [store.view(name) for name in store.views if is_known(store.contents, name)]
    for view in views:
        if view.is_spectral:
            yield from SpectralAudit(store, store.spectral_view(view.name), has_graph).run()
    if not (paths := [view for view in views if view.operator in (MEAN, MAX)]):
        return
    if not has_graph:
        yield Finding("paths", "it needs the graph, which was cleaned", None)
        return
    found = [units for view in paths if (units := _wrong_path_units(store, view)) is not None]
    detail = f"{len(found)} of {len(paths)} mean and maximum views, on up to {_SAMPLED_ROWS} rows"
    yield Finding("paths", detail, [unit for units in found for unit in units] if found else None)


def _wrong_path_units(store: Store, view: View) -> list[tuple[str, int]] | None:
    """None if every sampled row draws on too many nodes, or the view is no sum of its senders."""
    if view.operator == MAX and len(view.steps) > 1:
        return None
    stored = np.random.default_rng(0).choice(view.rows, min(view.rows, _SAMPLED_ROWS), False)
    nodes = store.array("nodes", "index").read(stored)
    found = {row: _senders(store, view, node) for row, node in zip(stored, nodes, strict=True)}
    if not (rows := {row: senders for row, senders in found.items() if senders is not None}):
        return None
    signal, channels = open_signal(store.stages, view.signal), slice(0, view.channels)
    (offset, scale), sizes = signal.transform(channels), signal.sizes(channels)
    wrong, tolerance = (
        np.zeros(view.channels, bool),
        tolerance_of(store, view) * (1 + len(view.steps)),
    )
    for got, (senders, shares) in zip(view.read(rows=list(rows))[:, 0], rows.values(), strict=True):
        x = (
            (signal.raw_rows(senders) - offset) * scale
            if len(senders)
            else np.zeros((1, view.channels))
        )
        expected = x.max(axis=0) if view.operator == MAX else shares @ x[: len(shares)]
        wrong |= ~(abs(got - expected) <= tolerance * (abs(x).max(axis=0) + 0.01 * sizes))
    return wrong_units(view, wrong)


def _senders(store: Store, view: View, node: int) -> tuple[Positions, Floats] | None:
    """The nodes whose signal reaches `node` along the view's path, and the share of each."""
    nodes = np.array([node])
    shares: Floats = np.ones(1)
    for step in reversed(view.steps):
        matrix = store.matrix(step)
        starts = matrix.offsets.read(nodes)
        counts = matrix.offsets.read(nodes + 1) - starts
        if counts.sum() * view.channels > _MOST_VALUES:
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
