"""The tables of events that an input offers to histories: its relations, and its earlier labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.inputs.labels import LabelInfo, is_labeled
from polyprep.inputs.streams import (
    EdgeStream,
    EventBatch,
    EventStream,
    LabelStream,
    RowTable,
    Source,
)
from polyprep.store.blueprint import TimeUnit
from polyprep.store.records import EventsRecord, RowTableRecord
from polyprep.store.times import parse_duration
from polyprep.views.history.signal import edge_labels_table, is_of_labels, row_label_tables

EventTables = dict[str, EventStream]
_MOST_STEPS = 10**4  # larger times are taken for seconds


def event_tables(source: Source, with_labels: bool) -> EventTables:
    """By name. Labels are events only `with_labels`, which is when --label-delay is given."""
    tables = {each.name: each.events or _as_events(each.edges) for each in source.relations}
    if not with_labels:
        return tables
    for each in source.relations:
        if each.label_events is not None and each.label_events.dated:
            tables[edge_labels_table(each.name)] = each.label_events
    rows, labels = source.rows, source.labels
    if rows is not None and rows.time_name is not None and labels is not None:
        for name, ends in row_label_tables(list(rows.ends)).items():
            tables[name] = _LabelEvents(
                name=labels.name,
                fingerprint=fingerprint(rows.fingerprint, labels.fingerprint, ends),
                count=rows.count,
                dated=True,
                columns=(columns := tuple(_label_columns(labels.info))),
                flags=(labels.info.task != "regression",) * len(columns),
                rows=rows,
                labels=labels,
                ends=ends,
            )
    return tables


def event_records(
    tables: EventTables, label_delay: object, unit: TimeUnit | None
) -> dict[str, EventsRecord]:
    delay = 0.0 if label_delay is None else parse_duration(label_delay, unit, "--label-delay")
    return {
        name: EventsRecord(
            count=table.count,
            dated=table.dated,
            columns=list(table.columns),
            flags=list(table.flags),
            encoding=table.encoding,
            delay=delay * is_of_labels(name),
            fingerprint=table.fingerprint,
        )
        for name, table in tables.items()
    }


def time_unit(source: Source) -> TimeUnit | None:
    """Numbers that are not dates are judged by the earliest row's, which no later event changes."""
    is_dated = any(each.events and each.events.dated for each in source.relations)
    if not (is_dated or source.until is not None or (source.rows and source.rows.time_name)):
        return None
    if source.times_are_dates:
        return "date"
    times = None if source.rows is None else source.rows.times()
    time = times.min() if times is not None and len(times) else as_of(source) or 0
    return "step" if abs(time) < _MOST_STEPS else "second"


def as_of(source: Source) -> float | None:
    """When "now" is: --until, or else one second or step after the last event."""
    if source.until is not None:
        return source.until
    return None if (last := last_time(source)) is None else float(np.floor(last) + 1)


def last_time(source: Source) -> float | None:
    dated = (each.events for each in source.relations if each.events and each.events.dated)
    batches = (batch for table in dated for batch in table.batches(0, table.count))
    return max(
        (float(b.times.max()) for b in batches if b.times is not None and len(b.times)),
        default=None,
    )


def no_events(name: str, like: EventsRecord) -> EventStream:
    """An empty table with the columns of `like`."""
    about: dict[str, Any] = {"columns": tuple(like.columns), "flags": tuple(like.flags)}
    return _EdgeEvents(
        name=name, fingerprint="none", count=0, dated=like.dated, encoding=like.encoding, **about
    )


def with_row_for_each_node(source: Source, like: RowTableRecord, time: float) -> Source:
    """`source`, with one unlabelled row at `time` for every node of the target type."""
    rows = _EveryNode(
        name="--until",
        fingerprint=fingerprint(source.nodes, time),
        count=source.nodes,
        ends=like.ends,
        time_name=like.time_name,
        time=time,
    )
    return replace(source, rows=rows, labels=None, splits=None, times=None)


@dataclass(frozen=True, kw_only=True)
class _EveryNode(RowTable):
    time: float

    def nodes(self) -> NDArray[np.int64]:
        return np.arange(self.count)[:, None]

    def times(self) -> NDArray[np.float64]:
        return np.full(self.count, self.time)


@dataclass(frozen=True, kw_only=True)
class _EdgeEvents(EventStream):
    """Edges that came with no time and no columns. Their weights, if any, are the one column."""

    edges: EdgeStream | None = None

    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        for sources, targets, weights in self.edges.batches(start, stop) if self.edges else ():
            values = (
                np.empty((len(sources), 0), np.float32) if weights is None else weights[:, None]
            )
            yield EventBatch(sources, targets, None, values)


def _as_events(edges: EdgeStream) -> EventStream:
    return _EdgeEvents(
        name=edges.name,
        fingerprint=edges.fingerprint,
        seekable=edges.seekable,
        count=edges.count,
        dated=False,
        columns=("weight",) * edges.weighted,
        flags=(False,) * edges.weighted,
        edges=edges,
    )


@dataclass(frozen=True, kw_only=True)
class _LabelEvents(EventStream):
    """The rows of a label table. One that has no label never happens, so it counts for nothing."""

    rows: RowTable
    labels: LabelStream
    ends: tuple[int, ...]

    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        nodes, times, info = self.rows.nodes(), self.rows.times(), self.labels.info
        assert times is not None
        classes = np.arange(len(info.classes))[-len(self.columns) :]
        for labels in self.labels.batches(start, stop):
            span = slice(start, start := start + len(labels))
            values = (labels == classes if info.classes else labels).astype(np.float32)
            when = np.where(is_labeled(labels), times[span], np.inf)
            yield EventBatch(nodes[span, self.ends[0]], nodes[span, self.ends[-1]], when, values)


def _label_columns(info: LabelInfo) -> list[str]:
    """Of two classes, the second says all."""
    classes = info.classes[1:] if len(info.classes) == 2 else info.classes
    return [f"{info.columns[0]}={name}" for name in classes] or list(info.columns)
