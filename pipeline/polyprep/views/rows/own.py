"""The operator `own`: a row's own columns, and its nodes' own features, with no graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.store.contents import ROW_COLUMNS_STAGE, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import FEATURES, ROW
from polyprep.store.rows import Rows
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.rows.lookup import Lookup, Reader, Values
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.rows.ordering import Keys
from polyprep.views.signals.catalog import open_signal
from polyprep.views.signals.signal import SignalAt

if TYPE_CHECKING:
    from polyprep.views.operators.new_nodes import KnownNodes, NewRowRule, NewRows, WantedView

OWN = "own"


def own_views(contents: Contents) -> dict[str, str]:
    """Those that a table of rows can have, each with the kind of its signal."""
    views = {contents.signal_name(ROW, contents.target): ROW}
    for end, node_type in contents.ends.items() if contents.row_table else ():
        suffix = f":{end}" if len(contents.ends) > 1 else ""
        views[contents.signal_name(FEATURES, node_type) + suffix] = FEATURES
    return {
        name: kind for name, kind in views.items() if name.partition(":")[0] in contents.signals
    }


@dataclass(frozen=True)
class OwnOperator(RowOperator):
    tells_steps_apart = False

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        return (name for name in own_views(contents) if name.partition(":")[0] == signal.name)

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: tuple[str, ...], suffix: str
    ) -> ViewSpec | None:
        name = signal.name + f":{suffix}" * bool(suffix)
        is_offered = not steps and name in cls.offers(contents, signal, 0, True)
        return ViewSpec(signal.name, (), OWN) if is_offered else None

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        signal = contents.signals[spec.signal]
        names = signal.channel_names or [str(channel) for channel in range(signal.channels)]
        state = signal.fingerprint, signal.transform, signal.scaling
        return with_row_view(contents, name, spec, names, *state)

    @classmethod
    def lookup(cls, stages: StoreFolder, name: str) -> Lookup:
        signal, ends = stages.contents.views[name].signal, list(stages.contents.ends)
        if stages.contents.signals[signal].kind == ROW:
            return _RowColumns(stages)
        return _NodeFeatures(stages, signal, ends.index(name.partition(":")[2] or ends[0]))

    @classmethod
    def new_row_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewRowRule":
        stages, lookup = known.store, cls.lookup(known.store, wanted.view.name)
        if not isinstance(lookup, _NodeFeatures):
            return lambda new: new.own_columns[:, None]
        signal = open_signal(stages, lookup.signal)

        def rule(new: "NewRows") -> Floats:
            values, seen = signal.of_ids(new.ids[lookup.end]), new.rows.nodes[:, lookup.end] >= 0
            if new.features is not None:
                values = new.features.copy()
            if seen.any():
                values[seen] = lookup.at(Rows(new.rows.nodes[seen]))
            return values[:, None]

        return rule

    def reader_bytes(self) -> int:
        return 24 * min(self.grid["unit_rows"], self.contents.rows) * self.first.channels


@dataclass(frozen=True)
class _NodeFeatures(Lookup):
    stages: StoreFolder
    signal: str
    end: int

    @property
    def follows_rows(self) -> bool:
        return self.end == 0

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        return rows.nodes[:, self.end].astype(np.uint64), np.zeros(len(rows.nodes))

    def open(self, keys: Keys) -> Reader:
        signal = open_signal(self.stages, self.signal)
        offset, scale = signal.transform(slice(0, signal.record.channels))

        def read(keys: Keys, times: Floats) -> Values:
            nodes, places = np.unique(keys.astype(np.int64), return_inverse=True)
            return np.asarray((signal.raw_rows(nodes) - offset) * scale, np.float32)[places]

        return read


@dataclass(frozen=True)
class _RowColumns(Lookup):
    stages: StoreFolder

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        assert rows.places is not None
        return rows.places.astype(np.uint64), np.zeros(len(rows.places))

    def open(self, keys: Keys) -> Reader:
        values = self.stages.array(ROW_COLUMNS_STAGE, "values")
        return lambda keys, times: values.read(keys.astype(np.int64)).astype(np.float32)
