"""A table of results, kept in memory or streamed to a CSV or Parquet file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv, parquet

from polyprep.apply.prediction.batches import RowKeys
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.outputs import output_path, replacing
from polyprep.core.sizes import MIB
from polyprep.core.times import DAY
from polyprep.inputs.labels import ROLES
from polyprep.store.folder import StoreFolder

if TYPE_CHECKING:
    import pandas

    from polyprep.apply.prediction.evaluation import Evaluation

TABLE_FORMATS = ".csv", ".parquet"
CSV_BYTES = 64 * MIB  # for turning cells into text
_CSV_CELL_BYTES = 32
_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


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
    tables: Iterator[pa.Table],
    path: Path | None,
    store: StoreFolder,
    progress: Progress,
    **parquet_options: Any,
) -> Predictions:
    """Join tables about the rows of `store` in memory, or else stream them to `path`.

    An earlier file is replaced only when all are written.
    """
    if path is None:
        table = pa.concat_tables(tables)
        return Predictions(None, len(table), table.column_names, table)
    with replacing(path) as partial:
        tables = chain([first := next(tables)], tables)
        if path.suffix.lower() == ".csv":
            rows, marked = _write_csv(partial, tables, _shortest_time_type(store))
        else:
            rows = marked = 0
            with parquet.ParquetWriter(partial, first.schema, **parquet_options) as writer:
                for table in tables:
                    writer.write_table(table)
                    rows += len(table)
    if marked:
        text = (
            f"{marked:,} ids or labels in {path} got a leading ' so that a spreadsheet does not "
            "run them as formulas. A .parquet file holds them unchanged."
        )
        progress(Notice(text, warning=True))
    return Predictions(str(path), rows, first.column_names)


def _write_csv(path: Path, tables: Iterator[pa.Table], time_type: pa.DataType) -> tuple[int, int]:
    """Returns how many rows it wrote, and how many cells got a ' so that they stay text."""
    rows = marked = 0
    with pa.OSFile(str(path), "wb") as file:
        for table in tables:
            columns, counts = zip(
                *(_spelled(each, time_type) for each in table.columns), strict=True
            )
            names = [
                f"'{name}" if re.match(_FORMULA, name) else name for name in table.column_names
            ]
            at_once = min(1024, max(1, CSV_BYTES // (_CSV_CELL_BYTES * len(names))))
            options = csv.WriteOptions(include_header=not rows, batch_size=at_once)
            csv.write_csv(pa.table(list(columns), names=names), file, options)
            rows, marked = rows + len(table), marked + sum(counts)
    return rows, marked


def _shortest_time_type(store: StoreFolder) -> pa.DataType:
    """So that a CSV spells a date with no time of day, and whole seconds with no fraction."""
    if (times := store.row_times) is None or (times % 1).any():
        return pa.timestamp("us")
    return pa.timestamp("s") if (times % DAY).any() else pa.date32()


def _spelled(column: pa.ChunkedArray, time_type: pa.DataType) -> tuple[pa.ChunkedArray, int]:
    """The column as a CSV spells it, and how many of its cells would have run as formulas."""
    if column.type == pa.bool_():
        return compute.if_else(column, "True", "False"), 0  # as the score columns spell them
    if pa.types.is_timestamp(column.type):
        return column.cast(time_type), 0
    if column.type != pa.string():
        return column, 0
    risky = compute.and_not(
        *(compute.match_substring_regex(column, p) for p in (_FORMULA, _NUMBER))
    )
    marked = compute.binary_join_element_wise("'", column, "")
    return compute.if_else(risky, marked, column), compute.sum(risky, min_count=0).as_py()
