"""A node table's link columns as edges, from each row to each of its values."""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.ids.edge_ends import NULL_WORDS
from polyprep.inputs.ids.keys import as_text
from polyprep.inputs.ids.lists import list_mark, split_lists
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.numbers import share_of_numbers
from polyprep.inputs.tables.table import Batches, Table, WrappedTable

Marks = dict[int, str]  # a link's columns, each with what separates the values in one cell


class LinkTable(WrappedTable):
    """Two columns: a row's id, and one of its values."""

    def __init__(self, table: Table, id_column: int, marks: Marks) -> None:
        super().__init__(table)
        self._id_column, self._marks = id_column, marks
        self.columns = (table.columns[id_column] or "row", ", ".join(map(table.label, marks)))
        self.has_header = self.is_text = True
        self.index_column, self.warnings = None, ()
        self.notes = tuple(
            f"Split the cells of {table.title(column)} at {mark!r}."
            for column, mark in marks.items()
            if mark
        )

    def read(self, columns: Sequence[int]) -> Batches:
        for rows, (ids, *arrays) in self.inner.read([self._id_column, *self._marks]):
            for owners, values in _values(arrays, self._marks):
                yield rows[owners], [values if column else ids.take(owners) for column in columns]


def link_columns(table: Table, entry: str) -> list[int]:
    """Those that an entry of --links names. If `actor_*` fits names and counts, the names."""
    found = columns.chosen(table, [entry], "--links")
    batch = columns.first_cells(table, found) if len(found) > 1 else []
    return [cells.column for cells in batch if share_of_numbers(cells) < 1] or found


def link_marks(table: Table, entry: str, relation: str, inferred: Mapping[str, str]) -> Marks:
    """As an earlier store had them, or else by the first rows."""
    if _key(relation) in inferred:
        return _recorded(table, relation, inferred)
    chosen = link_columns(table, entry)
    batch = columns.first_cells(table, chosen)
    marks = {cells.column: list_mark(cells.values, expects_lists=True) for cells in batch}
    return dict.fromkeys(chosen, "") | marks


def record_marks(table: Table, relation: str, marks: Marks) -> dict[str, str]:
    """The entry for `Source.inferred`."""
    return {_key(relation): json.dumps({table.label(at): mark for at, mark in marks.items()})}


def recorded_links(relation: str, inferred: Mapping[str, str]) -> dict[str, str]:
    """The names of a store's link columns, with their marks. Other relations have none."""
    return dict(json.loads(inferred.get(_key(relation), "{}")))


def linked_values(table: Table, relation: str, inferred: Mapping[str, str]) -> list[list[str]]:
    """For each row of `table`, its values for a link, split and cleaned as a store's were."""
    marks, found = _recorded(table, relation, inferred), list[list[str]]()
    for rows, arrays in table.read([*marks]):
        batch: list[list[str]] = [[] for _ in rows]
        for owners, values in _values(arrays, marks):
            for owner, value in zip(owners.tolist(), values.to_pylist(), strict=True):
                batch[owner].append(value)
        found += batch
    return found


def _key(relation: str) -> str:
    return f"links of {relation}"


def _recorded(table: Table, relation: str, inferred: Mapping[str, str]) -> Marks:
    marks = {}
    for name, mark in recorded_links(relation, inferred).items():
        if not (found := columns.matching(table, name)):
            raise InputError(
                f"{table.name} lacks the column {name!r}, which the model's --links name. "
                f"{columns.listing(table)}"
            )
        marks[found[0]] = mark
    return marks


def _values(
    arrays: Sequence[pa.Array], marks: Marks
) -> Iterator[tuple[NDArray[np.intp], pa.Array]]:
    """For each column, its values as text and their rows. A blank is no value, and 7.0 is 7."""
    for cells, mark in zip(arrays, marks.values(), strict=True):
        owners, items = split_lists(cells, mark)
        text = pc.utf8_trim_whitespace(_as_text(items)).fill_null("")
        if pc.any(pc.ends_with(text, ".0")).as_py():
            text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
        kept = ~np.asarray(pc.is_in(text, pa.array(["", *NULL_WORDS])))
        yield owners[kept], text.filter(kept)


def _as_text(values: pa.Array) -> pa.Array:
    """Arrow would write a large whole float with an exponent."""
    text = values.cast(pa.string())
    return pc.coalesce(as_text(values), text) if pa.types.is_floating(values.type) else text
