"""The operator `snapshot`: a node view, taken from the graph as it stood before the row's time.

The engine makes each snapshot as an ordinary store in the work folder, and this copies its rows.
A spectral view is copied as Chebyshev terms, so that every snapshot follows the same recurrence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.files import Location, fingerprint
from polyprep.store.contents import NODES, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import WORK
from polyprep.store.rows import Rows
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.rows.lookup import Lookup, Reader, Values
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.rows.ordering import Keys, pair_keys
from polyprep.views.signals.signal import SignalAt

SNAPSHOT, AT = "snapshot", "@"  # a view's name is a node view's, then AT and the row's id column
_BASIS = "chebyshev"


class Snapshot(NamedTuple):
    time: float  # it holds the edges from before this time, and serves the rows from then on
    root: Location


def snapshot_views(contents: Contents, node_type: str) -> list[str]:
    """The snapshot views of the rows' nodes of this type."""
    views = (name for name, view in contents.views.items() if view.operator == SNAPSHOT)
    return [name for name in views if contents.ends[name.partition(AT)[2]] == node_type]


def snapshots(stages: StoreFolder, node_type: str) -> list[Snapshot]:
    """They share the rows evenly. Rows that have no times share one, of the whole graph."""
    contents, times = stages.contents, [np.inf]
    views = [contents.views[name] for name in snapshot_views(contents, node_type)]
    if contents.has_dated_rows:
        count, every = int(views[0].parameters["snapshots"]), stages.array(NODES, "times").read()
        times = np.unique(np.quantile(every, np.arange(count) / count, method="lower")).tolist()
    state, folder = sorted(view.fingerprint for view in views), stages.root / WORK / "tmp"
    return [Snapshot(time, folder / f"snapshot-{fingerprint(state, time)}") for time in times]


def snapshot_of(rows: Rows, every: list[Snapshot]) -> Keys:
    """For each row, the last snapshot that is not after it."""
    if rows.times is None:
        return np.zeros(len(rows.nodes), np.uint64)
    return (np.searchsorted([s.time for s in every], rows.times, "right") - 1).astype(np.uint64)


def with_snapshot_view(contents: Contents, name: str, of_nodes: Contents, count: int) -> Contents:
    """`of_nodes` describes the node view, as it would be on the whole graph."""
    view = of_nodes.views[name.partition(AT)[0]]
    signal = of_nodes.signals[view.signal]
    names = signal.channel_names or [str(channel) for channel in range(view.channels)]
    if view.terms > 1:
        names = [f"{each}, hop {hop}" for hop in range(1, view.terms) for each in names]
    spec = ViewSpec(view.signal, tuple(view.steps), SNAPSHOT, parameters={"snapshots": count})
    times = [table.fingerprint for table in contents.events.values()]
    return with_row_view(contents.with_signal(signal), name, spec, names, view.fingerprint, times)


@dataclass(frozen=True)
class SnapshotOperator(RowOperator):
    """Its views are named and declared by `engine.snapshots`, which knows the node views."""

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        return iter(())

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: tuple[str, ...], suffix: str
    ) -> ViewSpec | None:
        return None

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        return contents

    @classmethod
    def lookup(cls, stages: StoreFolder, name: str) -> Lookup:
        (view, _, end), ends = name.partition(AT), stages.contents.ends
        return _SnapshotLookup(view, list(ends).index(end), snapshots(stages, ends[end]))

    def reader_bytes(self) -> int:
        return 16 * min(self.grid["unit_rows"], self.contents.rows) * self.first.channels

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

        def read(keys: Keys, times: Floats) -> Values:
            numbers, nodes = np.divmod(keys.astype(np.int64), 2**32)
            each = (self._read(opened(n), nodes[numbers == n]) for n in np.unique(numbers).tolist())
            return np.concatenate(list(each))

        return read

    def _read(self, store: StoreFolder, nodes: Keys) -> Values:
        view = store.view(self.view)
        values = view.read(_BASIS, rows=np.searchsorted(store.node_index, nodes))
        return values[:, min(view.order, 1) :].reshape(len(nodes), -1)
