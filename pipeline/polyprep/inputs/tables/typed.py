"""Tables whose columns have types of their own: Parquet, and Arrow tables in memory."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.streams import BATCH_BYTES, EdgeStream
from polyprep.inputs.tables.columns import is_id_name
from polyprep.inputs.tables.table import Table

_MAX_BATCH_ROWS = 2**17


class ArrowTable(Table):
    def __init__(self, table: pa.Table, name: str, index_column: int | None = None) -> None:
        self.name, self._table, self.index_column = name, table, index_column
        self.columns = tuple(column.strip() for column in table.column_names)
        self.has_header = any(self.columns)

    def row_count(self) -> int:
        return int(self._table.num_rows)

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        table, first = self._table.select(list(columns)), 1
        for batch in table.to_batches(_batch_rows(table.nbytes / max(table.num_rows, 1))):
            yield np.arange(first, first + batch.num_rows), list(map(_plain, batch.columns))
            first += batch.num_rows

    def digest(self) -> str:
        contents = hashlib.sha256()
        for _, arrays in self.read(range(len(self.columns))):
            contents.update(pa.record_batch(arrays, names=self.columns).serialize())
        return fingerprint(
            contents.hexdigest(), self.columns, list(map(str, self._table.schema.types))
        )


class EdgeStreamTable(Table):
    """Edges from an array, whose numbers are ids that have yet to be joined."""

    def __init__(self, edges: EdgeStream) -> None:
        self.name, self._edges = edges.name, edges
        self.columns = ("source", "target", "weight")[: 2 + edges.weighted]

    def row_count(self) -> int:
        return self._edges.count

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        first = 1
        for batch in self._edges.batches(0, self._edges.count):
            rows = np.arange(first, first := first + len(batch.sources))
            yield rows, [pa.array(batch[column]) for column in columns]


class ParquetTable(Table):
    def __init__(self, file: Location, name: str) -> None:
        self.name, self._file = name, file
        with self._open() as parquet:
            schema, self._rows = parquet.schema_arrow, int(parquet.metadata.num_rows)
        self._names = schema.names
        self.columns = tuple(column.strip() for column in schema.names)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._range = _range_index(index, self._rows, self.columns)
        if self._range is not None:
            self.index_column = len(self.columns)
            self.columns += (str(index[0]["name"]).strip(),)
        elif len(index) == 1 and index[0] in schema.names:
            self.index_column = schema.names.index(index[0])

    def row_count(self) -> int:
        return self._rows

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        names, first = {at: self._names[at] for at in columns if at < len(self._names)}, 1
        with self._open() as parquet:
            rows = _batch_rows(_row_bytes(parquet.metadata))
            for batch in parquet.iter_batches(rows, columns=[*names.values()], use_threads=False):
                numbers = np.arange(first, first := first + batch.num_rows)
                arrays = {at: _plain(batch.column(name)) for at, name in names.items()}
                if (ids := self._range) is not None:
                    arrays[len(self._names)] = pa.array(ids.start + ids.step * (numbers - 1))
                yield numbers, [arrays[column] for column in columns]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with self._file.open() as file:
                # A buffer makes the reader take a column by pages, however large its row group.
                yield pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.name} as Parquet: {error}") from error


def columns_of_rows(rows: Sequence[Mapping[Any, Any]]) -> dict[str, pa.Array]:
    """A key that a row lacks is blank there."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): python_column([row.get(name) for row in rows]) for name in names}


def python_column(values: Sequence[Any]) -> pa.Array:
    """NaN is a blank, as in pandas. Values of mixed types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        are_blank = [
            value is None or (isinstance(value, float) and value != value) for value in values
        ]
        return pa.array(list(map(str, values)), mask=np.array(are_blank))


def _range_index(index: list[Any], rows: int, columns: Sequence[str]) -> range | None:
    """pandas saves evenly spaced ids as a range, in no column. One with no name counts rows."""
    if len(index) != 1 or not isinstance(kept := index[0], dict) or not kept.get("name"):
        return None
    ids = range(kept["start"], kept["stop"], kept["step"])
    are_ids = ids != range(rows) or is_id_name(str(kept["name"]))
    return ids if are_ids and len(ids) == rows and kept["name"] not in columns else None


def _row_bytes(metadata: Any) -> float:
    """Once decoded: a list of repeated values is far smaller in the file."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(column).num_values for column in range(group.num_columns))
    return float(max(8 * values, group.total_byte_size) / max(group.num_rows, 1))


def _batch_rows(row_bytes: float) -> int:
    return int(np.clip(BATCH_BYTES // max(row_bytes, 1), 1, _MAX_BATCH_ROWS))


def _plain(values: pa.Array) -> pa.Array:
    """One type for text, however it was stored."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if getattr(values.type, "extension_name", "") == "arrow.uuid":
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    is_text = pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type)
    return values.cast(pa.string()) if is_text else values
