"""Tables in memory, and the plain Arrow columns that every reader of typed values gives."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.files import fingerprint
from polyprep.inputs.streams import BATCH_BYTES
from polyprep.inputs.tables.table import DATABASE_NULL, Batches, Table, with_blanks

_MAX_BATCH_ROWS = 2**17


class ArrowTable(Table):
    """A data frame, or any other object, once it is an Arrow table."""

    def __init__(self, table: pa.Table, name: str, index_column: int | None = None) -> None:
        self.name, self._table, self.index_column = name, table, index_column
        self.columns = tuple(column.strip() for column in table.column_names)
        self.has_header = any(self.columns)

    def row_count(self) -> int:
        return int(self._table.num_rows)

    def read(self, columns: Sequence[int]) -> Batches:
        table, first = self._table.select(list(columns)), 1
        for batch in table.to_batches(batch_rows(table.nbytes / max(table.num_rows, 1))):
            yield np.arange(first, first + batch.num_rows), list(map(plain_values, batch.columns))
            first += batch.num_rows

    def digest(self) -> str:
        """Changes when the table's values, names or types do."""
        contents = hashlib.sha256()
        for _, arrays in self.read(range(len(self.columns))):
            contents.update(pa.record_batch(arrays, names=self.columns).serialize())
        return fingerprint(
            contents.hexdigest(), self.columns, list(map(str, self._table.schema.types))
        )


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


def batch_rows(row_bytes: float) -> int:
    """How many rows of this size to read at a time."""
    return int(np.clip(BATCH_BYTES // max(row_bytes, 1), 1, _MAX_BATCH_ROWS))


def plain_values(values: pa.Array) -> pa.Array:
    """One type for text, however it was stored. Impala and ClickHouse store it as bytes."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return plain_values(values.dictionary).take(values.indices)
    if types.is_run_end_encoded(kind):
        return plain_values(pc.run_end_decode(values))
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if str(kind).endswith(("string", "binary", "string_view", "binary_view")):
        with suppress(pa.ArrowInvalid):  # Bytes that are no text may be in an unused column.
            return with_blanks(values.cast(pa.string()), [DATABASE_NULL])
    if isinstance(kind, pa.ListType | pa.LargeListType) and not types.is_nested(kind.value_type):
        items = plain_values(values.values)
        if items.type != kind.value_type:
            offsets = pa.array(values.offsets.to_numpy(), pa.int32())
            return pa.ListArray.from_arrays(offsets, items, mask=values.is_null())
    return values
