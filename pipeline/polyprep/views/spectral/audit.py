"""Checks of a spectral view against its definition, in plain numpy and without the kernel."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.nn.bases import find_basis
from polyprep.store.folder import StoreFolder
from polyprep.store.matrices import GraphArrays
from polyprep.store.views import SpectralView
from polyprep.views.operators.findings import Finding, Positions, tolerance_of, wrong_units
from polyprep.views.signals.catalog import open_signal
from polyprep.views.spectral.recurrence import BREAKDOWNS

_SAMPLED_ROWS = 64
_MOST_VALUES = 2**23  # of the sampled rows' neighbours, which is what leaves out a hub


class Row(NamedTuple):
    """A stored row, and its row of P."""

    stored: int
    node: int
    neighbors: Positions
    values: Floats


class SpectralAudit:
    def __init__(self, store: StoreFolder, view: SpectralView, has_graph: bool) -> None:
        self._store, self._view, self._has_graph = store, view, has_graph
        self._all_nodes = view.rows == view.nodes
        self._tolerance = tolerance_of(store, view)

    def run(self) -> Iterator[Finding]:
        view = self._view
        if self._all_nodes:
            yield Finding("length", "every vector", wrong_units(view, self._wrong_lengths()))
        else:
            yield Finding("length", "it needs a store of all nodes", None)
        if not self._has_graph:
            yield Finding("recurrence", "it needs the graph, which was cleaned", None)
            return
        hops = view.order if self._all_nodes else min(view.order, 1)
        if not (rows := self._sample(max(hops, 1))):
            yield Finding("recurrence", "every sampled row has too many neighbours", None)
            return
        detail = f"vectors 0 to {hops} of {view.name} on {len(rows)} sampled rows"
        if hops < view.order:
            detail += "; later ones need a store of all nodes"
        yield Finding("recurrence", detail, wrong_units(view, self._wrong_recurrence(rows, hops)))

    def _wrong_lengths(self) -> NDArray[Any]:
        view, vectors = self._view, self._view.vectors
        squares = np.zeros(vectors.shape[1:])
        for index in np.ndindex(*map(vectors.count, range(3))):
            values = vectors.read_chunk(index)[:, 0].astype(np.float64)
            squares[index[1], vectors.span(index[2], 2)] += np.einsum("nc,nc->c", values, values)
        lengths = np.sqrt(squares / view.nodes)
        may_be_zero = (view.sqrt_beta == 0) | (view.frozen or not find_basis(view.basis).adaptive)
        least, tolerance = 0.25 if view.frozen else 1, self._tolerance
        is_whole = (least - tolerance <= lengths) & (lengths <= 1 + tolerance)
        right = is_whole | (may_be_zero & (lengths <= tolerance))
        return np.asarray(~right.all(axis=0))

    def _wrong_recurrence(self, rows: list[Row], hops: int) -> NDArray[Any]:
        """P·x_k = √β_(k+1)·x_(k+1) + γ_k·x_k + √β_k·x_(k-1), on vectors scaled as stored."""
        view, tolerance = self._view, self._tolerance
        own = view.read_stored([row.stored for row in rows], hops).astype(np.float64)
        around = np.concatenate([row.neighbors for row in rows])
        signal = self._first_vector(np.concatenate([[row.node for row in rows], around]))
        wrong = ~(abs(own[:, 0] - signal[: len(rows)]) <= tolerance * (1 + abs(own[:, 0])))
        if not hops:
            return np.asarray(wrong.any(axis=0))
        theirs = view.read_stored(around, hops - 1) if hops > 1 else signal[len(rows) :, None]
        gamma, sqrt_beta, norms = (t[: hops + 1] for t in (view.gamma, view.sqrt_beta, view.norms))
        # A frozen view ends where the training graph's did, however much is left on this one.
        breakdown = 1e30 if view.frozen else BREAKDOWNS[self._store.contents.precision]
        slack = tolerance + (sqrt_beta[1:] == 0) * breakdown * np.sqrt(view.nodes)
        parts = np.split(theirs, np.cumsum([len(row.neighbors) for row in rows])[:-1])
        for i, (row, part) in enumerate(zip(rows, parts, strict=True)):
            terms = np.zeros((3, hops, view.channels))
            terms[0] = sqrt_beta[1:] * norms[1:] / norms[:-1] * own[i, 1:]
            terms[1] = gamma[:-1] * own[i, :-1]
            terms[2, 1:] = sqrt_beta[1:-1] * norms[:-2] / norms[1:-1] * own[i, :-2]
            product, size = (np.tensordot(row.values, v, 1) for v in (part, abs(part)))
            allowed = slack + tolerance * (size + abs(terms).sum(axis=0))
            wrong[i] |= ~(abs(product - terms.sum(axis=0)) <= allowed).all(axis=0)
        return np.asarray(wrong.any(axis=0))

    def _first_vector(self, nodes: Positions) -> Floats:
        """Stored vector 0, made again from the features, which are zero on other node types."""
        view, kind = self._view, self._store.contents.node_types[self._view.node_type]
        x, own = np.zeros((len(nodes), view.channels)), nodes - kind.first
        if (inside := (own >= 0) & (own < kind.nodes)).any():
            raw = open_signal(self._store, view.signal).raw_rows(own[inside])
            x[inside] = (raw - view.offset) * view.scale
        length = view.norms[0] * view.sqrt_beta[0]
        return np.asarray(x * np.sqrt(view.nodes) / np.where(length > 0, length, np.inf))

    @cached_property
    def _graph(self) -> GraphArrays:
        return self._store.matrix()

    def _sample(self, hops: int) -> list[Row]:
        store, graph = self._store, self._graph
        count = min(store.rows, _SAMPLED_ROWS)
        stored = np.random.default_rng(0).choice(store.rows, count, replace=False)
        nodes = store.array("nodes", "index").read(stored)
        starts, stops = graph.offsets.read(nodes), graph.offsets.read(nodes + 1)
        room, picked = _MOST_VALUES // (hops * self._view.channels), []
        for i in range(count):
            if stops[i] - starts[i] <= room:
                room -= stops[i] - starts[i]
                picked.append(i)
        if not picked:
            return []
        entries = np.concatenate([np.arange(starts[i], stops[i]) for i in picked])
        neighbors, sizes = graph.neighbors.read(entries).astype(np.int64), (stops - starts)[picked]
        weights = 1 if graph.weights is None else graph.weights.read(entries)
        degrees = self._degrees(neighbors) * np.repeat(self._degrees(nodes[picked]), sizes)
        pieces = (np.split(v, np.cumsum(sizes)[:-1]) for v in (neighbors, weights / degrees**0.5))
        return [Row(*row) for row in zip(stored[picked], nodes[picked], *pieces, strict=True)]

    def _degrees(self, nodes: Positions) -> Floats:
        graph = self._graph
        if graph.degrees is None:
            degrees = graph.offsets.read(nodes + 1) - graph.offsets.read(nodes)
        else:
            degrees = graph.degrees.read(nodes)
        return np.where(degrees > 0, degrees, 1).astype(np.float64)
