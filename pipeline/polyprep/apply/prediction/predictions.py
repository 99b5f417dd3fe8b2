"""A table of results, kept in memory or streamed to a CSV or Parquet file."""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv, parquet

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.outputs import output_path, replacing
from polyprep.core.sizes import MIB
from polyprep.inputs.labels import ROLES
from polyprep.store.reader import Store
from polyprep.store.times import DAY

if TYPE_CHECKING:
    import pandas

    from polyprep.apply.prediction.evaluation import Evaluation

TABLE_FORMATS = ".csv", ".parquet"
CSV_BYTES = 64 * MIB  # for turning cells into text
_CSV_CELL_BYTES = 32
_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
RowKeys = dict[str, NDArray[Any]]  # the ids and times of some rows, as `Store.row_keys` gives them


@dataclass(frozen=True)
class Predictions:
    """The result of `predict` and of `explain`.

    Attributes:
        out: The file that was written, if any.
        rows: How many rows there are.
        columns: Their columns' names.
        table: The rows, unless they went to a file.
        evaluation: How good the predictions were, if `predict` was given `labels`.
    """

    out: str | None
    rows: int
    columns: list[str]
    table: pa.Table | None = field(default=None, repr=False)
    evaluation: "Evaluation | None" = None

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a frame."""
        if self.table is None:
            raise InputError(f"The rows are in {self.out}. Leave `out` out to keep them.")
        return self.table.to_pandas()


def key_columns(keys: RowKeys, taken: Collection[str] = ()) -> dict[str, pa.Array]:
    """The keys as Arrow columns. A name that is `taken` gets an underscore."""
    return {
        name + "_" * (name in taken): pa.array(each, pa.string() if each.dtype == object else None)
        for name, each in keys.items()
    }


def split_column(roles: NDArray[np.integer]) -> Any:
    """`train`, `valid` or `test`, and null for a node that is in none."""
    return pa.array([None, *ROLES], pa.string()).take(roles)


def table_path(out: str | None) -> Path | None:
    """Where `--out` says to write, if that is a file that a table can go to."""
    if out is None:
        return None
    if (path := output_path(out)).suffix.lower() not in TABLE_FORMATS:
        raise InputError(f"--out {path} must end in {' or '.join(TABLE_FORMATS)}.")
    return path


def collect(
    tables: Generator[pa.Table, None, None], path: Path | None, store: Store, progress: Progress
) -> Predictions:
    """Stream `tables` to `path`, or without one, join them in memory."""
    with closing(tables):
        if path is not None:
            return write_tables(path, tables, store, progress)
        table = pa.concat_tables(tables)
    return Predictions(None, len(table), table.column_names, table)


def write_tables(
    path: Path, tables: Iterator[pa.Table], store: Store, progress: Progress, **parquet_options: Any
) -> Predictions:
    """Write the tables one at a time, and replace `path` only when all are written.

    Their rows are those of `store`.
    """
    with replacing(path) as partial:
        first, rows = next(tables), 0
        if path.suffix.lower() == ".csv":
            writer = _SpreadsheetWriter(str(partial), first.schema, _shortest_time_type(store))
        else:
            writer = parquet.ParquetWriter(partial, first.schema, **parquet_options)
        with closing(writer):
            for table in chain([first], tables):
                writer.write_table(table)
                rows += len(table)
    if isinstance(writer, _SpreadsheetWriter) and writer.marked:
        progress(
            Notice(
                f"{writer.marked:,} ids or labels in {path} got a leading ' so that a "
                "spreadsheet does not run them as formulas. A .parquet file holds them unchanged.",
                warning=True,
            )
        )
    return Predictions(str(path), rows, first.column_names)


def _shortest_time_type(store: Store) -> pa.DataType:
    """So that a CSV spells a date with no time of day, and whole seconds with no fraction."""
    if (times := store.row_times) is None or (times % 1).any():
        return pa.timestamp("us")
    return pa.timestamp("s") if (times % DAY).any() else pa.date32()


class _SpreadsheetWriter:
    """CSV in which text stays text."""

    def __init__(self, path: str, schema: pa.Schema, time_type: pa.DataType) -> None:
        self.marked, self._time_type = 0, time_type
        rows = min(1024, max(1, CSV_BYTES // (_CSV_CELL_BYTES * len(schema))))
        options = csv.WriteOptions(batch_size=rows)
        header = self._safe(schema.empty_table()).schema
        self._writer = csv.CSVWriter(path, header, write_options=options)

    def write_table(self, table: Any) -> None:
        self._writer.write_table(self._safe(table))

    def close(self) -> None:
        self._writer.close()

    def _safe(self, table: Any) -> Any:
        names = [f"'{name}" if re.match(_FORMULA, name) else name for name in table.column_names]
        return pa.table(list(map(self._safe_column, table.columns)), names=names)

    def _safe_column(self, column: Any) -> Any:
        if column.type == pa.bool_():
            return compute.if_else(column, "True", "False")  # as the score columns spell them
        if pa.types.is_timestamp(column.type):
            return column.cast(self._time_type)
        if column.type != pa.string():
            return column
        matches = (compute.match_substring_regex(column, text) for text in (_FORMULA, _NUMBER))
        risky = compute.and_not(*matches)
        self.marked += compute.sum(risky, min_count=0).as_py()
        return compute.if_else(risky, compute.binary_join_element_wise("'", column, ""), column)
