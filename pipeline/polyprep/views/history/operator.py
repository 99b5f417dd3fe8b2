"""The history operator: for each row, a summary of the events that came strictly before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.times import DAY
from polyprep.store.contents import Contents
from polyprep.store.events import EventShape, events_stage, with_events
from polyprep.store.folder import StoreFolder
from polyprep.store.markers import COMPLETE
from polyprep.store.records import HISTORY, EventsRecord
from polyprep.store.rows import Rows
from polyprep.views.history.channels import channels, time_scale
from polyprep.views.history.definition import history_by_definition
from polyprep.views.history.events import Events, StoredEvents, reader_bytes
from polyprep.views.history.signal import History, histories
from polyprep.views.history.sweep import Sweep
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.rows.lookup import Lookup, Reader, Values
from polyprep.views.rows.operator import RowOperator, with_row_view
from polyprep.views.rows.ordering import Keys, pair_keys
from polyprep.views.signals.signal import SignalAt

if TYPE_CHECKING:
    from polyprep.views.operators.new_nodes import (
        KnownNodes,
        NewNodeRule,
        NewRowRule,
        WantedView,
    )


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
            if name.partition(":")[0].partition("/")[0] == signal.name and not repeats:
                yield name

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: tuple[str, ...], suffix: str
    ) -> ViewSpec | None:
        name = "/".join([signal.name, *steps]) + f":{suffix}" * bool(suffix)
        return ViewSpec(signal.name, steps, HISTORY) if name in histories(contents) else None

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        history, unit = histories(contents)[name], contents.time_unit
        events = contents.events[history.table]
        half_lives = spec.parameters or events.half_lives
        names = [name for name, _ in channels(events, half_lives, unit)]
        contents = with_events(contents, history.table, history.keyed_by)
        state = events.fingerprint, events.delay, events.whole_days, contents.as_of
        return with_row_view(contents, name, spec._replace(parameters=half_lives), names, *state)

    @classmethod
    def lookup(cls, stages: StoreFolder, name: str) -> "HistoryLookup":
        return HistoryLookup(stages, name, histories(stages.contents)[name])

    def reader_bytes(self) -> int:
        every = histories(self.contents)
        stages = (events_stage(every[name].table, every[name].keyed_by) for name in self.names)
        return max(reader_bytes(EventShape.of(self.contents, stage)) for stage in stages)

    def expected(self, stages: StoreFolder, name: str, rows: Rows) -> Values:
        lookup = self.lookup(stages, name)
        figures = history_by_definition(lookup.stored, *lookup.keys(rows), *lookup.clock)
        return figures[:, lookup.picked].astype(np.float32)

    @classmethod
    def new_node_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewNodeRule":
        from polyprep.views.history.new_nodes import NewHistories

        return NewHistories(wanted.view, cls.lookup(known.store, wanted.view.name))

    @classmethod
    def new_row_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewRowRule":
        lookup = cls.lookup(known.store, wanted.view.name)
        return lambda new: lookup.at(new.rows)[:, None].astype(float)


@dataclass(frozen=True)
class HistoryLookup(Lookup):
    stages: StoreFolder
    name: str
    history: History

    @property
    def follows_rows(self) -> bool:
        return self.history.ends == (0,)

    @property
    def events(self) -> EventsRecord:
        return self.stages.contents.events[self.history.table]

    @property
    def clock(self) -> tuple[list[float], float]:
        """The half-lives, and the scale of the times since an event."""
        contents = self.stages.contents
        return sorted(contents.views[self.name].parameters.values()), time_scale(contents.time_unit)

    @cached_property
    def picked(self) -> list[int]:
        contents = self.stages.contents
        found = channels(self.events, contents.views[self.name].parameters, contents.time_unit)
        return [place for _, place in found]

    @cached_property
    def stored(self) -> StoredEvents:
        stage = events_stage(self.history.table, self.history.keyed_by)
        if self.stages.markers(stage).read(COMPLETE) is None:
            raise InputError(
                f"This needs the events, and {self.stages.root} has been cleaned. Run the "
                "precompute command that made it, with --overwrite, to bring them back."
            )
        return StoredEvents(self.stages, stage)

    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        nodes = [rows.nodes[:, end] for end in self.history.ends]
        keys = pair_keys(*nodes) if len(nodes) == 2 else nodes[0].astype(np.uint64)
        if not self.events.dated:
            return keys, np.ones(len(keys))  # after the time 0 that all such events have
        times = np.full(len(keys), self.stages.contents.as_of) if rows.times is None else rows.times
        times = times - self.events.delay
        # An event that has only a date may have come later that day than the row.
        return keys, np.floor(times / DAY) * DAY if self.events.whole_days else times

    def open(self, keys: Keys) -> Reader:
        return self.sweep(self.stored.merged(keys))

    def sweep(self, events: Iterator[Events]) -> Sweep:
        return Sweep(events, len(self.events.columns), *self.clock, self.picked)
