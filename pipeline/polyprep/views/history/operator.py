"""The history operator: for each row, a summary of the events that came strictly before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyprep.core.arrays import Floats, Keys, Singles
from polyprep.core.times import DAY
from polyprep.store.contents import Contents
from polyprep.store.events import EventShape, events_stage, with_events
from polyprep.store.folder import StoreFolder
from polyprep.store.records import HISTORY, EventsRecord
from polyprep.store.rows import Rows
from polyprep.views.history.channels import channels, time_scale
from polyprep.views.history.definition import history_by_definition
from polyprep.views.history.events import Events, StoredEvents, reader_bytes
from polyprep.views.history.signal import History, histories
from polyprep.views.history.sweep import Sweep
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, NewRowRule, WantedView
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.rows.lookup import Lookup, Reader
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.rows.ordering import pair_keys
from polyprep.views.signals.signal import SignalAt


@dataclass(frozen=True)
class HistoryOperator(RowOperator):
    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        """Among all signals, a node's bare count would only repeat its degree."""
        for name, history in histories(contents).items():
            events = contents.events[history.table]
            repeats = everything and not (events.dated or events.columns or contents.row_table)
            if history.signal == signal.name and not repeats:
                yield name

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        contents, _ = spec.signal.declare(contents)
        history = histories(contents)[spec.name]
        contents = with_events(contents, history.table, history.keyed_by)
        events = contents.events[history.table]
        half_lives = spec.parameters or events.half_lives
        names = [name for name, _ in channels(events, half_lives, contents.time_unit)]
        inputs = events.fingerprint, events.delay, events.whole_days, contents.as_of
        spec = spec._replace(parameters=half_lives)
        return with_row_view(contents, spec, HISTORY, names, *inputs)

    @classmethod
    def lookup(cls, store: StoreFolder, name: str) -> "HistoryLookup":
        return HistoryLookup(store, name, histories(store.contents)[name])

    def reader_bytes(self) -> int:
        every = histories(self.contents)
        stages = (events_stage(every[name].table, every[name].keyed_by) for name in self.names)
        return max(reader_bytes(EventShape.of(self.contents, stage)) for stage in stages)

    def expected(self, store: StoreFolder, name: str, rows: Rows) -> Singles:
        lookup = self.lookup(store, name)
        figures = history_by_definition(lookup.stored, *lookup.keys(rows), *lookup.clock)
        return figures[:, lookup.picked].astype(np.float32)

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        from polyprep.views.history.new_nodes import NewHistories  # it loads pyarrow

        return NewHistories(wanted.view, cls.lookup(known.store, wanted.view.name))

    @classmethod
    def new_row_rule(cls, wanted: WantedView, known: KnownNodes) -> NewRowRule:
        lookup = cls.lookup(known.store, wanted.view.name)
        return lambda new: lookup.at(new.rows)[:, None].astype(float)


@dataclass(frozen=True)
class HistoryLookup(Lookup):
    store: StoreFolder
    name: str
    history: History

    @property
    def follows_rows(self) -> bool:
        return self.history.ends == (0,)

    @property
    def events(self) -> EventsRecord:
        return self.store.contents.events[self.history.table]

    @property
    def clock(self) -> tuple[list[float], float]:
        """The half-lives, and the scale of the times since an event."""
        contents = self.store.contents
        return sorted(contents.views[self.name].parameters.values()), time_scale(contents.time_unit)

    @cached_property
    def picked(self) -> list[int]:
        contents = self.store.contents
        found = channels(self.events, contents.views[self.name].parameters, contents.time_unit)
        return [place for _, place in found]

    @cached_property
    def stored(self) -> StoredEvents:
        return StoredEvents(self.store, events_stage(self.history.table, self.history.keyed_by))

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        nodes = [rows.nodes[:, end] for end in self.history.ends]
        keys = pair_keys(*nodes) if len(nodes) == 2 else nodes[0].astype(np.uint64)
        if not self.events.dated:
            return keys, np.ones(len(keys))  # after the time 0 that all such events have
        times = np.full(len(keys), self.store.contents.as_of) if rows.times is None else rows.times
        times = times - self.events.delay
        # An event that has only a date may have come later that day than the row.
        return keys, np.floor(times / DAY) * DAY if self.events.whole_days else times

    def open(self, keys: Keys) -> Reader:
        return self.sweep(self.stored.merged(keys))

    def sweep(self, events: Iterator[Events]) -> Sweep:
        return Sweep(events, len(self.events.columns), *self.clock, self.picked)
