"""The operator `snapshot`: a node view, taken from the graph as it stood before the row's time.

The engine makes each snapshot as an ordinary store in the work folder, and this copies its rows.
A spectral view is copied as Chebyshev terms, so that every snapshot follows the same recurrence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from polyprep.core.arrays import Floats, Keys, Singles
from polyprep.core.files import Location, fingerprint
from polyprep.store.contents import NODES, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import WORK
from polyprep.store.records import FEATURES
from polyprep.store.rows import Rows
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import ViewSpec, split_end
from polyprep.views.rows.lookup import Lookup, Reader
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.rows.ordering import pair_keys

SNAPSHOT = "snapshot"
_BASIS = "chebyshev"


class Snapshot(NamedTuple):
    time: float  # it holds the edges from before this time, and serves the rows from then on
    root: Location


def as_node_store(contents: Contents, node_type: str) -> Contents:
    """The same graph with a row for each node of this type, as yet without views."""
    features = {name: s for name, s in contents.signals.items() if s.kind == FEATURES}
    plain = replace(contents, row_table=None, events={}, label_info=None, splits=0, views={})
    return replace(plain, target=node_type, signals=features, basis="optbasis")


def snapshot_views(contents: Contents, node_type: str) -> dict[str, str]:
    """The snapshot views of the rows' nodes of this type, each with the view that it copies."""
    parts = {n: split_end(contents, n) for n, v in contents.views.items() if v.operator == SNAPSHOT}
    return {n: view for n, (view, end) in parts.items() if contents.ends[end] == node_type}


def snapshots(store: StoreFolder, node_type: str) -> list[Snapshot]:
    """They share the rows evenly. Rows that have no times share one, of the whole graph."""
    contents, times = store.contents, [np.inf]
    views = [contents.views[name] for name in snapshot_views(contents, node_type)]
    if contents.has_dated_rows:
        count, every = int(views[0].parameters["snapshots"]), store.array(NODES, "times").read()
        times = np.unique(np.quantile(every, np.arange(count) / count, method="lower")).tolist()
    state, folder = sorted(view.fingerprint for view in views), store.root / WORK / "tmp"
    return [Snapshot(time, folder / f"{SNAPSHOT}-{fingerprint(state, time)}") for time in times]


def snapshot_of(rows: Rows, every: list[Snapshot]) -> Keys:
    """For each row, the last snapshot that is not after it."""
    if rows.times is None:
        return np.zeros(len(rows.nodes), np.uint64)
    return (np.searchsorted([s.time for s in every], rows.times, "right") - 1).astype(np.uint64)


@dataclass(frozen=True)
class SnapshotOperator(RowOperator):
    """Its view's name is a node view's and an `@end`. Only `--snapshots` asks for one."""

    @classmethod
    def accepts(cls, contents: Contents, spec: ViewSpec) -> bool:
        return bool(split_end(contents, spec.name)[1])

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        from polyprep.views.operators.catalog import with_views  # which imports this module

        name, end = split_end(contents, spec.name)
        of_nodes = with_views(as_node_store(contents, contents.ends[end]), [name])
        view, signal = of_nodes.views[name], of_nodes.signals[spec.signal.name]
        names = signal.names_or_numbers
        if view.terms > 1:
            names = [f"{each}, hop {hop}" for hop in range(1, view.terms) for each in names]
        count = cast(int, contents.reading.get("snapshots")) or 1
        spec = spec._replace(parameters={"snapshots": count})
        inputs = view.fingerprint, [table.fingerprint for table in contents.events.values()]
        return with_row_view(contents.with_signal(signal), spec, SNAPSHOT, names, *inputs)

    @classmethod
    def lookup(cls, store: StoreFolder, name: str) -> Lookup:
        (view, end), ends = split_end(store.contents, name), store.contents.ends
        return _SnapshotLookup(view, list(ends).index(end), snapshots(store, ends[end]))

    def reader_bytes(self) -> int:
        return 16 * self.unit_values

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        yield Finding(SNAPSHOT, "a store does not keep the graphs of its snapshots", None)


@dataclass(frozen=True)
class _SnapshotLookup(Lookup):
    view: str
    end: int
    snapshots: list[Snapshot]

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        keys = pair_keys(snapshot_of(rows, self.snapshots), rows.nodes[:, self.end])
        return keys, np.zeros(len(keys))

    def open(self, keys: Keys) -> Reader:
        opened = cache(lambda number: StoreFolder.open(self.snapshots[number].root.url))

        def read(keys: Keys, times: Floats) -> Singles:
            numbers, nodes = np.divmod(keys.astype(np.int64), 2**32)
            each = (self._read(opened(n), nodes[numbers == n]) for n in np.unique(numbers).tolist())
            return np.concatenate(list(each))

        return read

    def _read(self, store: StoreFolder, nodes: Keys) -> Singles:
        view = store.view(self.view)
        values = view.read(_BASIS, rows=np.searchsorted(store.node_index, nodes))
        return values[:, min(view.order, 1) :].reshape(len(nodes), -1)
