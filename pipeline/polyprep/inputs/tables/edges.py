"""An edge table, as pairs of node positions: one relation, or one for each type of edge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.core.sizes import counted
from polyprep.inputs.arrays.staged_edges import stage_edges
from polyprep.inputs.ids.collector import ScratchArray
from polyprep.inputs.names import tidy_name
from polyprep.inputs.streams import BATCH_BYTES, EdgeBatch, EdgeStream, Workspace
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.classes import lookalikes
from polyprep.inputs.tables.edge_columns import EdgeColumns
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.numbers import read_numbers
from polyprep.inputs.tables.table import Cells, Table, natural_order, shorten
from polyprep.inputs.tables.times import Seconds, TimeReader

MAX_EDGE_TYPES = 1000
_RULE = "Weights are finite numbers, zero or more. Correct it, or leave out --weight-column."
_RECORD = np.dtype([("source", np.uint32), ("target", np.uint32), ("weight", np.float32)])


@dataclass
class EdgeReader:
    join: Join
    chosen: EdgeColumns
    workspace: Workspace
    may_be_empty: bool = False
    on_times: Callable[[EdgeBatch, Seconds], None] | None = None

    def read(self) -> dict[str, EdgeStream]:
        """By the name of their type, which is "" if there is no type column."""
        weighted, name = self.chosen.weight is not None, self.join.table.name
        if self.chosen.type is None:
            batches = (edges for edges, _ in self._batches())
            return {"": stage_edges(batches, weighted, name, self.workspace)}
        return {
            kind: stage_edges(_replayed(file, weighted), weighted, name, self.workspace)
            for kind, file in self._by_type(self.chosen.type).items()
        }

    def notes(self, streams: dict[str, EdgeStream]) -> list[str]:
        table, chosen = self.join.table, self.chosen
        rows = counted(sum(stream.count for stream in streams.values()), "row")
        note = f"Edges: {rows} of {table.name}, columns {table.titles(chosen.ends)}"
        note += "." if chosen.weight is None else f", weighted by {table.title(chosen.weight)}."
        if chosen.type is not None:
            sizes = [f"{kind} {stream.count:,}" for kind, stream in streams.items()]
            more = f" and {len(sizes) - 12:,} more" * (len(sizes) > 12)
            note += f" By {table.title(chosen.type)}: {'; '.join(sizes[:12])}{more}."
        if unused := columns.remaining(table, [*chosen.ends, *chosen.others]):
            hint = " (for weights, see --weight-column)" * (chosen.weight is None)
            note += f" Not used: {table.titles(unused)}{hint}."
            if table.blank_rows:  # They may hold values in the columns that were not read.
                note += f" Skipped {counted(table.blank_rows, 'row')} with neither end."
        return [note, *self.join.notes]

    def _batches(self) -> Iterator[tuple[EdgeBatch, dict[int, Cells]]]:
        chosen, times = self.chosen, TimeReader()
        for ends, batch in self.join.batches(chosen.ends, chosen.others, self.may_be_empty):
            cells = {column.column: column for column in batch}
            weights = None if chosen.weight is None else read_weights(cells[chosen.weight])
            edges = EdgeBatch(ends[0], ends[1], weights)
            if chosen.time is not None and self.on_times is not None:
                self.on_times(edges, times.read(cells[chosen.time]))
            yield edges, cells

    def _by_type(self, column: int) -> dict[str, ScratchArray]:
        files: dict[str, ScratchArray] = {}
        for edges, cells in self._batches():
            records = np.zeros(len(edges.sources), _RECORD)
            records["source"], records["target"] = edges[:2]
            records["weight"] = 0 if edges.weights is None else edges.weights
            for value, rows in _types(cells[column], files):
                if value not in files:
                    files[value] = ScratchArray(_RECORD, self.workspace.scratch)
                files[value].append(records[rows])
        table = self.join.table
        names = _type_names(list(files), table, column)
        where = f"in column {table.title(column)} of {table.name}"
        for doubt in lookalikes(files, where, "types of edge"):
            self.workspace.progress(Notice(doubt, warning=True))
        return {name: files[names[name]] for name in sorted(names, key=natural_order)}


def _types(cells: Cells, met: dict[str, ScratchArray]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each type in a batch, with its rows."""
    if pa.types.is_nested(cells.values.type):
        raise cells.error(
            0, f"an edge's type is a word, and these are of type {cells.values.type}."
        )
    text = pc.utf8_trim_whitespace(cells.values.cast(pa.string())).fill_null("")
    if (at := pc.index(text, "").as_py()) >= 0:
        raise cells.error(at, "the edge's type is blank. Give it one, or remove the row.")
    encoded = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1").dictionary_encode()
    spellings = [normalize("NFC", value) for value in encoded.dictionary.to_pylist()]
    merged = pa.array(spellings, pa.string()).dictionary_encode()
    values, codes = merged.dictionary.to_pylist(), merged.indices.take(encoded.indices).to_numpy()
    if len({*met, *values}) > MAX_EDGE_TYPES:
        raise InputError(
            f"Column {cells.table.title(cells.column)} of {cells.table.name} has over "
            f"{MAX_EDGE_TYPES:,} values, the limit for types of edge. Give --edge-type-column a "
            "column with few values."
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


def _replayed(file: ScratchArray, weighted: bool) -> Iterator[EdgeBatch]:
    step = BATCH_BYTES // _RECORD.itemsize
    for start in range(0, file.count, step):
        records = file.read(start, min(start + step, file.count))
        weights = records["weight"].copy() if weighted else None
        yield EdgeBatch(records["source"], records["target"], weights)
    file.remove()


def read_weights(cells: Cells) -> NDArray[np.float32]:
    numbers = read_numbers(cells, _RULE)
    if numbers.shape[1] != 1:
        raise cells.error(0, f"a weight is one number. {_RULE}")
    with np.errstate(over="ignore"):
        weights = numbers[:, 0].astype(np.float32)
    for at in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        value = cells.shown(at) if cells.values[int(at)].is_valid else "blank"
        raise cells.error(at, f"the weight is {value}. {_RULE}")
    for at in np.flatnonzero((weights == 0) & (numbers[:, 0] != 0))[:1]:
        problem = f"the weight {cells.shown(at)} is too small for float32."
        raise cells.error(at, f"{problem} Multiply all the weights by one large number.")
    return weights
