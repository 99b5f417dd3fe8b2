"""Opens a file, a folder or a Python object as a table."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.errors import InputError
from polyprep.files import Location
from polyprep.settings.inputs import TableSettings
from polyprep.sources.tables.folder import FolderTable
from polyprep.sources.tables.layout import IsNode
from polyprep.sources.tables.table import Table
from polyprep.sources.tables.text import TextTable
from polyprep.sources.tables.typed import ArrowTable, ParquetTable

_NOT_TABLES = ("xlsx", "xls", "ods", "zip", "xz", "json", "jsonl", "pkl", "pickle", "pt", "mtx")


def open_table(
    data: object, name: str, settings: TableSettings, is_node: IsNode = lambda _: False
) -> Table:
    """`is_node` helps to tell a header from a first row of ids."""
    if not isinstance(data, Location):
        return object_table(data, name)
    open_file = partial(_open_file, settings=settings, is_node=is_node)
    return FolderTable(data, name, open_file) if data.is_folder() else open_file(data, name)


def _open_file(file: Location, name: str, settings: TableSettings, is_node: IsNode) -> Table:
    suffix = file.name.rpartition(".")[2].lower()
    if suffix in ("parquet", "pq") or file.read(0, 5) == b"PAR1\x15":
        return ParquetTable(file, name)
    if suffix in _NOT_TABLES:
        raise InputError(f"{name} is a .{suffix} file. Save it as CSV, Parquet, npy or npz.")
    return TextTable(file, name, settings, is_node)


def object_table(data: Any, name: str) -> ArrowTable:
    """A pandas frame or series, anything that offers an Arrow table, or an array of ids."""
    try:
        if isinstance(data, np.ndarray):
            data = data.astype(str) if data.dtype.kind == "S" else data
            columns = [pa.array(column) for column in np.atleast_2d(data.T)]
            return ArrowTable(pa.table(columns, names=[""] * len(columns)), name)
        if hasattr(data, "iloc"):
            return _frame_table(
                data.to_frame("" if data.name is None else data.name) if data.ndim == 1 else data,
                name,
            )
        return ArrowTable(pa.table(data), name)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {name} as a table: {error}") from error


def _frame_table(frame: Any, name: str) -> ArrowTable:
    """The index becomes the last column."""
    columns = [frame.iloc[:, column] for column in range(frame.shape[1])]
    columns += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    names = ["" if column.name is None else str(column.name) for column in columns]
    table = pa.table([_frame_column(column) for column in columns], names=names)
    return ArrowTable(table, name, frame.shape[1] if frame.index.nlevels == 1 else None)


def _frame_column(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:  # Values of mixed types, perhaps in a column that is never used.
        return pa.array(column.map(str), pa.string(), mask=np.asarray(column.isna()))
