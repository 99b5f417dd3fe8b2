"""Files that store a table column by column: Parquet, Arrow (Feather) and ORC."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats.compression import open_seekable
from polyprep.inputs.tables.columns import is_id_name
from polyprep.inputs.tables.readers.in_memory import batch_rows, plain_values
from polyprep.inputs.tables.table import Batches, Table


class _ColumnarTable(Table):
    _format: ClassVar[str]

    def __init__(self, file: Location, name: str) -> None:
        self.name, self._file = name, file
        with self._open() as stream:
            schema, self._rows = self._describe(stream)
        self._names = schema.names
        self.columns = tuple(column.strip() for column in schema.names)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._range = _range_index(index, self._rows, self.columns)
        if self._range is not None:
            self.index_column = len(self.columns)
            self.columns += (str(index[0]["name"]).strip(),)
        elif len(index) == 1 and index[0] in schema.names:
            self.index_column = schema.names.index(index[0])

    @abstractmethod
    def _describe(self, stream: Any) -> tuple[pa.Schema, int]:
        """The columns, and the number of rows."""

    @abstractmethod
    def _batches(self, stream: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Batches that hold at least the columns `names`."""

    def row_count(self) -> int:
        return self._rows

    def read(self, columns: Sequence[int]) -> Batches:
        names, first = {at: self._names[at] for at in columns if at < len(self._names)}, 1
        with self._open() as stream:
            for batch in self._batches(stream, [*names.values()]):
                numbers = np.arange(first, first := first + batch.num_rows)
                arrays = {at: plain_values(batch.column(name)) for at, name in names.items()}
                if (ids := self._range) is not None:
                    arrays[len(self._names)] = pa.array(ids.start + ids.step * (numbers - 1))
                yield numbers, [arrays[column] for column in columns]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with open_seekable(self._file) as stream:
                yield stream
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.name} as {self._format}: {error}") from error


class ParquetTable(_ColumnarTable):
    _format = "Parquet"

    def _describe(self, stream: Any) -> tuple[pa.Schema, int]:
        parquet = self._reader(stream)
        return parquet.schema_arrow, int(parquet.metadata.num_rows)

    def _batches(self, stream: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
        parquet = self._reader(stream)
        rows = batch_rows(_row_bytes(parquet.metadata))
        yield from parquet.iter_batches(rows, columns=names, use_threads=False)

    def _reader(self, stream: Any) -> Any:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(
            stream,
            buffer_size=2**16,  # It then takes a column by pages, however large its row group.
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's 9999-12-31 wraps round.
        )


class FeatherTable(_ColumnarTable):
    """Also Arrow's stream format, in which Hugging Face saves data sets."""

    _format = "Arrow"

    def _describe(self, stream: Any) -> tuple[pa.Schema, int]:
        reader = self._reader(stream)
        return reader.schema, sum(batch.num_rows for batch in reader)

    def _batches(self, stream: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
        return _in_pieces(self._reader(stream))

    def _reader(self, stream: Any) -> pa.RecordBatchReader:
        import pyarrow.feather

        magic = stream.read(4)
        stream.seek(0)
        if magic == b"FEA1":
            return pyarrow.feather.read_table(stream).to_reader()
        if magic != b"ARRO":
            return pa.ipc.open_stream(stream)
        file = pa.ipc.open_file(stream)
        batches = map(file.get_batch, range(file.num_record_batches))
        return pa.RecordBatchReader.from_batches(file.schema, batches)


class OrcTable(_ColumnarTable):
    _format = "ORC"

    def _describe(self, stream: Any) -> tuple[pa.Schema, int]:
        import pyarrow.orc

        file = pyarrow.orc.ORCFile(stream)
        return file.schema, int(file.nrows)

    def _batches(self, stream: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
        import pyarrow.orc

        file = pyarrow.orc.ORCFile(stream)
        return _in_pieces(file.read_stripe(at, names) for at in range(file.nstripes))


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
    """Once decoded: a list of repeated values is far smaller in the file."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(column).num_values for column in range(group.num_columns))
    return float(max(8 * values, group.total_byte_size) / max(group.num_rows, 1))
