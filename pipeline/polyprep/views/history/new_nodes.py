"""A new node's history, from the edges that it comes with.

What an edge does not say, such as its amount or its time, is taken to be the stored events' mean.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Singles
from polyprep.core.times import just_after
from polyprep.inputs.encoding.encoder import NumberEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.encoding.rows import encode_rows
from polyprep.inputs.tables.columns import key
from polyprep.store.views import View
from polyprep.views.history import sweep
from polyprep.views.history.events import Events
from polyprep.views.operators.new_nodes import EdgeRow, NewNodes, is_blank, read_times
from polyprep.views.rows.ordering import in_order

if TYPE_CHECKING:
    from polyprep.views.history.operator import HistoryLookup

_SAMPLED_SPANS, _SPAN_ROWS = 8, 4096


class NewHistories:
    """The history operator's rule for new nodes."""

    def __init__(self, view: View, lookup: "HistoryLookup") -> None:
        self._lookup, self._contents, events = lookup, view.contents, lookup.events
        self._step = view.contents.steps[lookup.history.steps[0]]
        plain = Encoding([NumberEncoder(name=name) for name in events.columns])
        self._encoding = Encoding.from_json(events.encoding) if events.encoding else plain
        self._means, self._mean_age = _means(view, lookup)

    def __call__(self, nodes: NewNodes) -> Floats:
        owners, rows = nodes.edge_rows[self._step]
        values, is_given = self._values(rows)
        keys, now, times = np.arange(nodes.count, dtype=np.uint64), np.ones(nodes.count), None
        if self._lookup.events.dated:
            times, has_time = self._times(rows)
            is_given &= has_time
            now[:] = self._contents.as_of
            latest = just_after(np.where(has_time, times, -np.inf), self._lookup.events.whole_days)
            np.maximum.at(now, owners, latest)  # edges may be later than the store's
            now -= self._lookup.events.delay
        filled = nodes.filled_edges.setdefault(self._step, np.zeros(nodes.count, np.int64))
        np.maximum(filled, np.bincount(owners[~is_given], minlength=nodes.count), out=filled)
        events = Events(keys[owners], np.zeros(len(rows)) if times is None else times, values)
        events = events.take(in_order(events.keys, times))
        return self._lookup.sweep(iter([events]))(keys, now)[:, None].astype(float)

    def _values(self, rows: list[EdgeRow]) -> tuple[Singles, NDArray[np.bool_]]:
        """The edges' columns, encoded, and which edges have them all. A blank stays blank."""
        values, is_given, first = np.tile(self._means, (len(rows), 1)), np.ones(len(rows), bool), 0
        for encoder in self._encoding.columns:
            name, last = key(encoder.name), first + len(encoder.channel_names())
            channels, first = slice(first, last), last
            has_it = np.array([name in row for row in rows], bool)
            values[has_it, channels], is_given = np.nan, is_given & has_it
            cells = {at: row[name] for at, row in enumerate(rows) if self._is_filled(row.get(name))}
            if cells:
                column = {encoder.name: list(cells.values())}
                values[list(cells), channels] = encode_rows(
                    Encoding([encoder]).to_json(), column
                ).values
        return values, is_given

    def _times(self, rows: list[EdgeRow]) -> tuple[Floats, NDArray[np.bool_]]:
        """Each edge's time, under the name `time` or that of --time-column, and which have one."""
        named = str(self._contents.reading.get("time_column", "")).split(",")
        names = ["time", *(key(each.rpartition("=")[2]) for each in named)]
        cells = [next((row[name] for name in names if name in row), None) for row in rows]
        part = f"the edges {self._step.relation}"
        times = read_times(cells, self._contents, part) if rows else np.zeros(0)
        is_given = ~np.isnan(times)
        return np.where(is_given, times, (self._contents.as_of or 0) - self._mean_age), is_given

    def _is_filled(self, cell: Any) -> bool:
        return not is_blank(cell) and str(cell) not in self._encoding.missing_values


def _means(view: View, lookup: "HistoryLookup") -> tuple[Singles, float]:
    """Roughly the stored events' mean columns and age, from a view, which `clean` does not drop."""
    firsts = np.linspace(0, view.rows, _SAMPLED_SPANS, endpoint=False).astype(np.int64)
    rows = np.unique((firsts[:, None] + np.arange(_SPAN_ROWS)).clip(max=view.rows - 1))
    figures = dict[Any, Floats](
        zip(lookup.picked, view.read(rows=rows)[:, 0].T.astype(float), strict=True)
    )
    counts = figures[ever := sweep.LANES - 1]
    shares = counts / max(counts.sum(), 1)
    places = sweep.FIRST_COLUMN + sweep.PER_COLUMN * np.arange(len(lookup.events.columns))
    means = np.array([shares @ figures[at + sweep.MEANS + ever] for at in places], np.float32)
    if not lookup.events.dated:
        return means, 0.0
    ages = shares @ (figures[sweep.SINCE_FIRST] + figures[sweep.SINCE_LAST]) / 2
    return means, float(ages / lookup.clock[1])
