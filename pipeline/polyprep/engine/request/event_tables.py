"""The tables of events that an input offers to histories: its relations, and its earlier labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from polyprep.core.files import fingerprint
from polyprep.core.times import DAY, TimeUnit, just_after, parse_duration
from polyprep.inputs.drawn_splits import TRAIN_SHARE
from polyprep.inputs.labels import LabelInfo, is_labeled
from polyprep.inputs.source import Source
from polyprep.inputs.streams import EdgeStream, EventBatch, EventStream, LabelStream, RowTable
from polyprep.store.events import is_of_labels
from polyprep.store.records import EventsRecord
from polyprep.views.history.channels import choose_half_lives
from polyprep.views.history.signal import edge_labels_table, row_label_tables

EventTables = dict[str, EventStream]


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
                fingerprint=fingerprint(rows.fingerprint, labels.fingerprint, ends, source.until),
                count=rows.count,
                dated=True,
                columns=(columns := tuple(_label_columns(labels.info))),
                flags=(labels.info.task != "regression",) * len(columns),
                rows=rows,
                labels=labels,
                ends=ends,
                until=np.inf if source.until is None else source.until,
            )
    return tables


def event_records(
    tables: EventTables, source: Source, label_delay: object, unit: TimeUnit | None
) -> dict[str, EventsRecord]:
    span = _training_span(source) if tables and unit == "step" else 0
    delay = 0.0 if label_delay is None else parse_duration(label_delay, unit, "--label-delay", span)
    return {
        name: EventsRecord(
            count=table.count,
            dated=table.dated,
            columns=list(table.columns),
            flags=list(table.flags),
            encoding=table.encoding,
            delay=delay if is_of_labels(name) else 0.0,
            whole_days=unit == "date" and _has_whole_days(table),
            half_lives=choose_half_lives(unit, span) if table.dated else {},
            fingerprint=table.fingerprint,
        )
        for name, table in tables.items()
    }


def time_unit(source: Source) -> TimeUnit | None:
    if _dated(source) or source.until is not None or (source.rows and source.rows.time_name):
        return "date" if source.times_are_dates else "step"
    return None


def as_of(source: Source) -> float | None:
    """When "now" is: --until, or else just after the last event."""
    if source.until is not None:
        return source.until
    ranges = (table.time_range for table in _dated(source) if table.count)
    ends = (just_after(last, source.times_are_dates and days) for _, last, days in ranges)
    return max(map(float, ends), default=None)


def _dated(source: Source) -> list[EventStream]:
    return [each.events for each in source.relations if each.events and each.events.dated]


def _has_whole_days(table: EventStream) -> bool:
    """The label table's own times are on the rows' clock, whatever that is."""
    if not table.dated or isinstance(table, _LabelEvents):
        return False
    # The first batch usually shows a time of day, which saves a pass over the events.
    has_hours = any((times % DAY).any() for times in islice(table.time_batches(), 1))
    return not has_hours and table.time_range[2]


def _training_span(source: Source) -> float:
    """From the first event to the end of the rows that a split by time trains on."""
    rows = None if source.rows is None else source.rows.times()
    end = as_of(source) if rows is None else float(np.quantile(rows, TRAIN_SHARE, method="lower"))
    firsts = [table.time_range[0] for table in _dated(source) if table.count]
    firsts += [] if rows is None else [float(rows.min())]
    return 0.0 if end is None or not firsts else end - min(firsts)


def no_events(name: str, like: EventsRecord) -> EventStream:
    """An empty table with the columns of `like`."""
    about: dict[str, Any] = {"columns": tuple(like.columns), "flags": tuple(like.flags)}
    return _EdgeEvents(
        name=name, fingerprint="none", count=0, dated=like.dated, encoding=like.encoding, **about
    )


@dataclass(frozen=True, kw_only=True)
class _EdgeEvents(EventStream):
    """Edges that came with no time and no columns. Their weights, if any, are the one column."""

    edges: EdgeStream | None = None

    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        for sources, targets, weights in self.edges.batches(start, stop) if self.edges else ():
            none = np.empty((len(sources), 0), np.float32)
            yield EventBatch(sources, targets, None, none if weights is None else weights[:, None])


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
    """The rows of a label table. One with no label, or past `until`, never happens."""

    rows: RowTable
    labels: LabelStream
    ends: tuple[int, ...]
    until: float

    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        nodes, times, info = self.rows.nodes(), self.rows.times(), self.labels.info
        assert times is not None
        classes = np.arange(len(info.classes))[-len(self.columns) :]
        for labels in self.labels.batches(start, stop):
            span = slice(start, start := start + len(labels))
            values = (labels == classes if info.classes else labels).astype(np.float32)
            when = np.where(is_labeled(labels) & (times[span] < self.until), times[span], np.inf)
            yield EventBatch(nodes[span, self.ends[0]], nodes[span, self.ends[-1]], when, values)


def _label_columns(info: LabelInfo) -> list[str]:
    """Of two classes, the second says all."""
    classes = info.classes[1:] if len(info.classes) == 2 else info.classes
    return [f"{info.columns[0]}={name}" for name in classes] or list(info.columns)
