"""The views of new rows of a label table, such as a payment that is being made."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.prediction.batches import Batch, rows_of, steps
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.scoring.index import as_texts
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.new_nodes import wanted_views
from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.core.times import as_given
from polyprep.inputs.encoding.rows import channel_columns, encode_rows, named_table
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.table import Cells, Table
from polyprep.store.records import FEATURES, ROW
from polyprep.store.rows import Rows
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.new_nodes import UNSEEN, NewRows, is_blank, read_times


class NewRowViews:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, predictor: Predictor, lookup: Lookup) -> None:
        self._store, self._contents = predictor.store, predictor.store.contents
        self._progress, wanted = predictor.progress, wanted_views(predictor)
        self._indexes = [
            lookup.index(kind, every_node=True) for kind in self._contents.ends.values()
        ]
        self._rules = {
            key: OPERATORS[each.view.operator].new_row_rule(each, lookup)
            for key, each in wanted.items()
        }
        signals = (self._contents.signals[each.view.signal] for each in wanted.values())
        self._own_columns = next((signal for signal in signals if signal.kind == ROW), None)

    @cached_property
    def _known_columns(self) -> set[str]:
        """The ids, and the columns that features are made of."""
        own = (s for s in self._contents.signals.values() if s.kind in (FEATURES, ROW))
        names = (n for s in own for n in channel_columns(s.encoding, s.channel_names, s.channels))
        return {*map(columns.key, ("id", *self._contents.ends, *names))}

    def batches(self, given: Any, neighbors: object, most: int) -> Iterator[Batch]:
        """The rows that `score_new` was given, at `most` so many at a time."""
        table, contents = named_table(given), self._contents
        if table is None or not table.row_count() or neighbors is not None:
            raise InputError(
                "This run scores rows of a label table. Give only those rows, as a frame or dicts "
                f"with the columns {', '.join(contents.ends)} and the time."
            )
        names = list(contents.ends) if len(contents.ends) > 1 else ["id"]
        ids = [_ids(table, end, name) for end, name in zip(contents.ends, names, strict=True)]
        found = list(zip(self._indexes, ids, strict=True))
        nodes = np.stack([index.find(each) for index, each in found], axis=1)
        keys = dict(zip(names, (index.spelled(each) for index, each in found), strict=True))
        times, own = self._times(table), self._encoded(given, len(nodes))
        features = self._features(table, given) if (nodes == UNSEEN).any() else None
        if times is not None:
            keys["time"] = as_given(times, contents.time_unit)
        for part in steps(len(nodes), most):
            rows = Rows(nodes[part], None if times is None else times[part])
            brought = None if features is None else features[part]
            new = NewRows(rows, [each[part] for each in ids], own[part], brought)
            values = {key: rule(new).astype(np.float32) for key, rule in self._rules.items()}
            counts = {"unseen_neighbors": (rows.nodes == UNSEEN).sum(axis=1)}
            yield Batch(rows_of(keys, part), values, is_new=True, counts=counts)

    def _times(self, table: Table) -> Floats | None:
        """Without a time column, rows are scored as of the store's --until."""
        contents = self._contents
        if contents.row_table is None or (name := contents.row_table.time_name) is None:
            return None
        if contents.until is not None and _column(table, name, "time") is None:
            if other := unused_time(table, columns.usual(table, self._known_columns)):
                raise InputError(
                    f"The new rows have no column {name!r}, and {other!r} looks like a time. "
                    "Rename it or, to score them as of the store's --until, leave it out."
                )
            return np.full(table.row_count() or 0, contents.until)
        cells = _cells(table, name, "time")
        times = read_times(cells.values.to_pylist(), contents, "the labels")
        for at in np.flatnonzero(np.isnan(times))[:1]:
            raise cells.error(at, "the time is blank, so what came before it is unknown.")
        return times

    def _features(self, table: Table, given: Any) -> Floats | None:
        """A row about one node may bring that node's features, which an unseen node needs."""
        contents = self._contents
        signal = contents.signals.get(contents.signal_name(FEATURES, contents.target))
        if signal is None or len(contents.ends) > 1:
            return None
        names = channel_columns(signal.encoding, signal.channel_names, signal.channels)
        if _column(table, *names) is None:
            return None
        rows = encode_rows(signal.encoding, given, signal.channel_names)
        return self._store.transformed(rows.values)

    def _encoded(self, given: Any, count: int) -> Floats:
        if (signal := self._own_columns) is None:
            return np.zeros((count, 0))
        rows = encode_rows(signal.encoding, given, signal.channel_names)
        for note in rows.notes:
            self._progress(Notice(note))
        return np.asarray(rows.values, float)


def _column(table: Table, *names: str) -> int | None:
    """The first of these that the table has: the label table's own name, or that in results."""
    return next((at for name in names for at in columns.usual(table, [columns.key(name)])), None)


def _cells(table: Table, *names: str) -> Cells:
    if (column := _column(table, *names)) is None:
        raise InputError(f"The new rows need the column {names[0]!r}. {columns.listing(table)}")
    numbers, arrays = zip(*table.read([column]), strict=True)
    values = pa.concat_arrays([array for (array,) in arrays])
    return Cells(values, table, column, np.concatenate(numbers))


def _ids(table: Table, *names: str) -> NDArray[np.object_]:
    ids = (cells := _cells(table, *names)).values.to_pylist()
    for at in np.flatnonzero(list(map(is_blank, ids)))[:1]:
        raise cells.error(at, "the id is blank.")
    return as_texts(ids)
