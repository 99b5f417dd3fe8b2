"""An edge table, as pairs of node positions: one relation, or one for each type of edge."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.arrays.npy import FileArray, read_ahead
from polyprep.inputs.arrays.staging import stage_rows, staged_edges
from polyprep.inputs.events.clock import TimeColumn
from polyprep.inputs.events.columns import EventColumns
from polyprep.inputs.ids.collector import ScratchArray
from polyprep.inputs.source import tidy_name
from polyprep.inputs.streams import BATCH_BYTES, EdgeBatch, EdgeStream, EventStream
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.dates import Seconds
from polyprep.inputs.tables.edge_columns import EdgeColumns
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.numbers import read_numbers
from polyprep.inputs.tables.spellings import lookalikes
from polyprep.inputs.tables.table import Cells, Table, abridged, natural_order, shorten
from polyprep.inputs.workspace import Workspace

MAX_EDGE_TYPES = 1000
_RULE = "Weights are finite numbers, zero or more. Correct it, or leave out --weight-column."
Records = NDArray[np.uint32]


class EdgeSet(NamedTuple):
    """The edges of one type, and the same as events if a view needs those."""

    edges: EdgeStream
    events: EventStream | None = None
    label_events: EventStream | None = None


@dataclass
class EdgeReader:
    """Reads the table once, and stages each row as a record of 32-bit words.

    A record has the source, the target and any weight. If a view needs events, the time follows in
    two words, and then a word for each of the events' columns.
    """

    join: Join
    chosen: EdgeColumns
    workspace: Workspace
    may_be_empty: bool = False
    times: TimeColumn | None = None
    on_times: Callable[[EdgeBatch, Seconds], None] | None = None
    # The columns of the events, and perhaps those of their labels. Empty if no view needs events.
    events: Sequence[EventColumns] = ()
    training_end: float | None = None  # Only earlier rows are used to fit those columns.

    def __post_init__(self) -> None:
        self._edge_words = 2 + (self.chosen.weight is not None)
        self._keeps_times = self.times is not None and bool(self.events)
        widths = [self._edge_words + 2 * self._keeps_times, *(len(e.columns) for e in self.events)]
        *self._first_words, self._width = accumulate(widths)

    def read(self) -> dict[str, EdgeSet]:
        """By the name of their type, which is "" if there is no type column."""
        if self.chosen.type is None:
            staged = {"": self._stage(records for records, _ in self._batches())}
        else:
            files = self._by_type(self.chosen.type)
            staged = {kind: self._stage(self._replayed(file)) for kind, file in files.items()}
        for each in self.events:
            each.finish()
        return {kind: self._streams(records) for kind, records in staged.items()}

    def notes(self, sets: dict[str, EdgeSet]) -> list[str]:
        table, chosen = self.join.table, self.chosen
        rows = counted(sum(each.edges.count for each in sets.values()), "row")
        note = f"Edges: {rows} of {table.name}, columns {table.titles(chosen.ends)}"
        note += "." if chosen.weight is None else f", weighted by {table.title(chosen.weight)}."
        if chosen.type is not None:
            sizes = (f"{kind} {each.edges.count:,}" for kind, each in sets.items())
            note += f" By {table.title(chosen.type)}: {abridged(sizes, separator='; ')}."
        if in_events := [column for each in self.events for column in each.columns]:
            note += f" Histories sum up {table.titles(in_events)}."
        if unused := columns.remaining(table, [*chosen.ends, *chosen.others, *in_events]):
            lead = "Not in them" if in_events else "Not used"
            may_weigh = chosen.weight is None and not self.events
            hint = " (for weights, see --weight-column)" if may_weigh else ""
            note += f" {lead}: {table.titles(unused)}{hint}."
        return [note, *(text for each in self.events for text in each.notes), *self.join.notes]

    def _batches(self) -> Iterator[tuple[Records, dict[int, Cells]]]:
        chosen = self.chosen
        others = [*chosen.others, *(column for each in self.events for column in each.columns)]
        located: Any = self.join.batches(chosen.ends, others, self.may_be_empty)
        # Reading and joining take about as long as parsing the events' columns and writing them.
        for ends, batch in read_ahead(located) if self.events else located:
            cells, words = {column.column: column for column in batch}, list[NDArray[Any]](ends)
            if chosen.weight is not None:
                words.append(read_weights(cells[chosen.weight]).view(np.uint32))
            is_training = np.ones(len(ends[0]), bool)
            if self.times is not None and (self._keeps_times or self.on_times is not None):
                needed_for = "a history" if self._keeps_times else ""
                times = self.times.read(cells[self.times.column], needed_for)
                if self.on_times is not None:
                    self.on_times(EdgeBatch(ends[0], ends[1]), times)
                if self._keeps_times:
                    words.extend(np.ascontiguousarray(times).view(np.uint32).reshape(-1, 2).T)
                if self.training_end is not None:
                    is_training = times < self.training_end
            words.extend(word for each in self.events for word in each.parse(cells, is_training))
            yield np.stack(words, axis=1, dtype=np.uint32, casting="unsafe"), cells

    def _stage(self, batches: Iterable[Records]) -> FileArray:
        return stage_rows(batches, (self._width,), np.uint32, self.join.table.name, self.workspace)

    def _streams(self, records: FileArray) -> EdgeSet:
        words, narrow = self._edge_words, records
        if self._width > words:  # The edges' own copy is the same with events as without.
            batches = (batch[:, :words] for batch in records.rows(0, records.shape[0]))
            narrow = stage_rows(batches, (words,), np.uint32, records.name, self.workspace)
        edges = staged_edges(narrow)
        time_word = words if self._keeps_times else None
        pairs = zip(self.events, self._first_words, strict=True)
        events = [each.stream(records, time_word, first) for each, first in pairs]
        return EdgeSet(edges, *(each if each.dated or each.columns else None for each in events))

    def _by_type(self, column: int) -> dict[str, ScratchArray]:
        """Each type's records, on the local disk, since only one file is staged at a time."""
        files: dict[str, ScratchArray] = {}
        for records, cells in self._batches():
            for value, rows in _types(cells[column], files):
                if value not in files:
                    files[value] = ScratchArray(np.uint32, self.workspace.scratch)
                files[value].append(records[rows].reshape(-1))
        table = self.join.table
        names = _type_names(list(files), table, column)
        where = f"in column {table.full_title(column)}"
        self.workspace.warn(*lookalikes(files, where, "types of edge"))
        return {name: files[names[name]] for name in sorted(names, key=natural_order)}

    def _replayed(self, file: ScratchArray) -> Iterator[Records]:
        step = max(1, BATCH_BYTES // (4 * self._width)) * self._width
        for start in range(0, file.count, step):
            yield file.read(start, min(start + step, file.count)).reshape(-1, self._width)
        file.remove()


def _types(cells: Cells, met: dict[str, ScratchArray]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each type in a batch, with its rows."""
    words, indices = cells.words("an edge's type")
    spellings = [normalize("NFC", re.sub(r"^(-?\d+)\.0+$", r"\1", word.strip())) for word in words]
    merged = pa.array(spellings).dictionary_encode()
    values, codes = merged.dictionary.to_pylist(), merged.indices.to_numpy()[indices]
    if "" in values:
        at = (codes == values.index("")).argmax()
        raise cells.error(at, "the edge's type is blank. Give it one, or remove the row.")
    if len({*met, *values}) > MAX_EDGE_TYPES:
        raise InputError(
            f"Column {cells.table.full_title(cells.column)} has over {MAX_EDGE_TYPES:,} values, "
            "the limit for types of edge. Give --edge-type-column a column with few values."
        )
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return zip(values, rows, strict=True)


def _type_names(values: list[str], table: Table, column: int) -> dict[str, str]:
    """From each relation's name to the value that it stands for."""
    names: dict[str, str] = {}
    for value in values:
        if (other := names.setdefault(name := tidy_name(value), value)) != value:
            raise InputError(
                f"The types {shorten(other)} and {shorten(value)} in column {table.title(column)} "
                f"of {table.name} would both be named {name}. Spell them alike, or further apart."
            )
    return names


def read_weights(cells: Cells) -> NDArray[np.float32]:
    numbers = read_numbers(cells, _RULE)
    if numbers.shape[1] != 1:
        raise cells.error(0, f"a weight is one number. {_RULE}")
    with np.errstate(over="ignore"):
        weights = numbers[:, 0].astype(np.float32)
    if (are_wrong := ~np.isfinite(weights) | (weights < 0)).any():
        at = int(are_wrong.argmax())
        value = cells.shown(at) if cells.values[at].is_valid else "blank"
        raise cells.error(at, f"the weight is {value}. {_RULE}")
    cells.refuse(
        (weights == 0) & (numbers[:, 0] != 0),
        "is too small for a float32 weight. Multiply all the weights by one large number.",
    )
    return weights
