"""The operator `own`: a row's own columns, and its nodes' own features, with no graph."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polyprep.core.arrays import Floats, Keys, Singles
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import FEATURES, ROW
from polyprep.store.rows import Rows
from polyprep.views.operators.new_nodes import KnownNodes, NewRowRule, NewRows, WantedView
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.rows.lookup import Lookup, Reader
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.signals.features import open_columns
from polyprep.views.signals.signal import Signal, SignalAt

OWN = "own"


def own_views(contents: Contents) -> dict[str, tuple[str, int | None]]:
    """Those that a table of rows can have, each with its signal and its end.

    The end says which of a row's nodes the view is of. It is None for the row's own columns.
    """
    row = contents.signal_name(ROW, contents.target)
    views: dict[str, tuple[str, int | None]] = {row: (row, None)}
    for place, (end, node_type) in enumerate(contents.ends.items() if contents.row_table else ()):
        signal = contents.signal_name(FEATURES, node_type)
        views[f"{signal}:{end}" if len(contents.ends) > 1 else signal] = signal, place
    return {name: own for name, own in views.items() if own[0] in contents.signals}


@dataclass(frozen=True)
class OwnOperator(RowOperator):
    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        return (name for name, (own, _) in own_views(contents).items() if own == signal.name)

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        contents, signal = spec.signal.declare(contents)
        inputs = signal.fingerprint, signal.transform, signal.scaling
        return with_row_view(contents, spec, OWN, signal.names_or_numbers, *inputs)

    @classmethod
    def lookup(cls, store: StoreFolder, name: str) -> "_OwnLookup":
        signal, end = own_views(store.contents)[name]
        return _OwnLookup(open_columns(store, store.contents.signals[signal]), end)

    @classmethod
    def new_row_rule(cls, wanted: WantedView, known: KnownNodes) -> NewRowRule:
        lookup = cls.lookup(known.store, wanted.view.name)

        def rule(new: NewRows) -> Floats:
            if (end := lookup.end) is None:
                return new.own_columns[:, None]
            values, seen = lookup.signal.of_ids(new.ids[end]), new.rows.nodes[:, end] >= 0
            if new.features is not None:
                values = new.features.copy()
            if seen.any():
                values[seen] = lookup.at(Rows(new.rows.nodes[seen]))
            return values[:, None]

        return rule

    def reader_bytes(self) -> int:
        return 24 * self.unit_values


@dataclass(frozen=True)
class _OwnLookup(Lookup):
    """The key is the node at one `end` of the row or, for None, its place in the user's table."""

    signal: Signal
    end: int | None

    @property
    def follows_rows(self) -> bool:
        return self.end == 0

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        places = rows.places if self.end is None else rows.nodes[:, self.end]
        assert places is not None
        return places.astype(np.uint64), np.zeros(len(places))

    def open(self, keys: Keys) -> Reader:
        def read(keys: Keys, times: Floats) -> Singles:
            distinct, places = np.unique(keys.astype(np.int64), return_inverse=True)
            return self.signal.at(distinct).astype(np.float32)[places]

        return read
