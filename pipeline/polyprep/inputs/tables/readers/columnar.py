"""Files that store a table column by column: Parquet, Arrow (Feather) and ORC."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats.catalog import ARROW, ORC, PARQUET, Format
from polyprep.inputs.formats.compression import open_seekable
from polyprep.inputs.tables.columns import is_id_name
from polyprep.inputs.tables.readers.in_memory import batch_rows, plain_values
from polyprep.inputs.tables.table import Batches, Table

# A file's columns, its number of rows if it records that, and batches that are read on demand.
Contents = tuple[pa.Schema, int | None, Iterator[pa.RecordBatch]]


class ColumnarTable(Table):
    """A file in one of `FORMATS`. The index of a frame that pandas saved is a column too."""

    def __init__(self, file: Location, name: str, file_format: Format) -> None:
        self.name, self._file, self._format = name, file, file_format
        with self._open([]) as (schema, rows, batches):
            self._rows = sum(batch.num_rows for batch in batches) if rows is None else rows
        self._names, self.types = schema.names, schema.types
        self.columns = tuple(column.strip() for column in schema.names)
        frame = schema.pandas_metadata or {}
        index = frame.get("index_columns", [])
        self._periods = {
            column["field_name"]: column["numpy_type"]
            for column in frame.get("columns", [])
            if str(column.get("numpy_type")).startswith("period[")
        }
        self._range = _range_index(index, self._rows, self.columns)
        if self._range is not None:
            self.index_column = len(self.columns)
            self.columns += (str(index[0]["name"]).strip(),)
        elif len(index) == 1 and index[0] in schema.names:
            self.index_column = schema.names.index(index[0])

    def row_count(self) -> int:
        return self._rows

    def read(self, columns: Sequence[int]) -> Batches:
        names, first = {at: self._names[at] for at in columns if at < len(self._names)}, 1
        with self._open([*names.values()]) as (_, _, batches):
            for batch in batches:
                numbers = np.arange(first, first := first + batch.num_rows)
                arrays = {at: self._plain(batch.column(name), name) for at, name in names.items()}
                if (ids := self._range) is not None:
                    arrays[len(self._names)] = pa.array(ids.start + ids.step * (numbers - 1))
                yield numbers, [arrays[column] for column in columns]

    def _plain(self, values: pa.Array, name: str) -> pa.Array:
        """pandas saves a period as a count. It is read as text, as it would be from the frame."""
        if name not in self._periods:
            return plain_values(values)
        from pandas.api.types import pandas_dtype

        periods = pandas_dtype(self._periods[name]).__from_arrow__(values)
        return pa.array(list(map(str, periods)), pa.string(), mask=periods.isna())

    @contextmanager
    def _open(self, names: list[str]) -> Iterator[Contents]:
        """The batches hold at least the columns `names`."""
        kind, contents = FORMATS[self._format]
        try:
            with open_seekable(self._file) as stream:
                yield contents(stream, names)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.name} as {kind}: {error}") from error


def _parquet(stream: BinaryIO, names: list[str]) -> Contents:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(
        stream,
        buffer_size=2**16,  # It then takes a column by pages, however large its row group.
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's 9999-12-31 wraps round.
    )
    rows = batch_rows(_row_bytes(file.metadata))
    batches = file.iter_batches(rows, columns=names, use_threads=False)
    return file.schema_arrow, file.metadata.num_rows, batches


def _arrow(stream: BinaryIO, _names: list[str]) -> Contents:
    """Feather of either version, or the stream format that Hugging Face saves."""
    import pyarrow.feather

    magic = stream.read(4)
    stream.seek(0)
    if magic == b"ARRO":
        file = pa.ipc.open_file(stream)
        return file.schema, None, _in_pieces(map(file.get_batch, range(file.num_record_batches)))
    if magic == b"FEA1":
        reader = pyarrow.feather.read_table(stream).to_reader()
    else:
        reader = pa.ipc.open_stream(stream)
    return reader.schema, None, _in_pieces(reader)


def _orc(stream: BinaryIO, names: list[str]) -> Contents:
    import pyarrow.orc

    file = pyarrow.orc.ORCFile(stream)
    stripes = (file.read_stripe(at, names) for at in range(file.nstripes))
    return file.schema, file.nrows, _in_pieces(stripes)


FORMATS = {PARQUET: ("Parquet", _parquet), ARROW: ("Arrow", _arrow), ORC: ("ORC", _orc)}


def _in_pieces(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        step = batch_rows(batch.nbytes / max(batch.num_rows, 1))
        yield from (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def _range_index(index: list[Any], rows: int, columns: Sequence[str]) -> range | None:
    """pandas saves evenly spaced ids as a range, in no column. One with no name counts rows."""
    if len(index) != 1 or not isinstance(kept := index[0], dict) or not kept.get("name"):
        return None
    ids = range(kept["start"], kept["stop"], kept["step"])
    are_ids = ids != range(rows) or is_id_name(str(kept["name"]))
    return ids if are_ids and len(ids) == rows and kept["name"] not in columns else None


def _row_bytes(metadata: Any) -> float:
    """The size of a decoded row. A list of repeated values is far smaller in the file."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(column).num_values for column in range(group.num_columns))
    return float(max(8 * values, group.total_byte_size) / max(group.num_rows, 1))
