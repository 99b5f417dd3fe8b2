"""Opens a file, a folder or a Python object as a table."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.description import TextFormat
from polyprep.inputs.formats import catalog, wildcards
from polyprep.inputs.formats.opening import open_members
from polyprep.inputs.tables.readers import columnar
from polyprep.inputs.tables.readers.edge_arrays import EdgeArrayTable
from polyprep.inputs.tables.readers.folder import FolderTable
from polyprep.inputs.tables.readers.in_memory import ArrowTable
from polyprep.inputs.tables.readers.json_lines import JsonTable
from polyprep.inputs.tables.readers.sheets import SheetTable, SqliteTable
from polyprep.inputs.tables.table import IsNode, Table
from polyprep.inputs.tables.text.reader import TextTable


def open_table(
    data: object, name: str, text_format: TextFormat, is_node: IsNode = lambda _: False
) -> Table:
    """The table in a file, a folder or an object. `is_node` helps to tell a header from ids."""
    table: Table
    if not isinstance(data, Location):
        table = object_table(data, name)
    elif isinstance(data, catalog.NamedTable) and (members := open_members(data, name, None)):
        table = EdgeArrayTable(members, data.table, name)
    elif data.is_folder() or wildcards.is_pattern(data):
        table = FolderTable(data, name, text_format, partial(_open_file, is_node=is_node))
    else:
        table = _open_file(data, name, text_format, is_node)
    table.date_format = text_format.date_format
    return table


def _open_file(file: Location, name: str, text_format: TextFormat, is_node: IsNode) -> Table:
    found = catalog.find_format(file, name)
    if found is catalog.TEXT:
        return TextTable(file, name, text_format, is_node)
    if found is catalog.WORKBOOK:
        return SheetTable(file, name, text_format, is_node)
    if found is catalog.SQLITE:
        return SqliteTable(file, name)
    if found is catalog.JSON_LINES:
        return JsonTable(file, name, text_format)
    if found in columnar.FORMATS:
        return columnar.ColumnarTable(file, name, found)
    raise InputError(
        f"{name} is {found.name}. Only tables can be parts of a folder or a wildcard: name one "
        "file, or join them."
    )


def object_table(data: Any, name: str) -> ArrowTable:
    """A pandas frame or series, anything that offers an Arrow table, or an array of ids."""
    try:
        if isinstance(data, np.ndarray):
            data = data.astype(str) if data.dtype.kind == "S" else data
            columns = [pa.array(column) for column in np.atleast_2d(data.T)]
            return ArrowTable(pa.table(columns, names=[""] * len(columns)), name)
        if hasattr(data, "iloc"):
            return _frame_table(data, name)
        return ArrowTable(pa.table(data), name)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {name} as a table: {error}") from error


def _frame_table(frame: Any, name: str) -> ArrowTable:
    """The index becomes the last column."""
    if frame.ndim == 1:
        frame = frame.to_frame("" if frame.name is None else frame.name)
    columns = [frame.iloc[:, column] for column in range(frame.shape[1])]
    columns += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    names = ["" if column.name is None else str(column.name) for column in columns]
    table = pa.table([_frame_column(column) for column in columns], names=names)
    return ArrowTable(table, name, frame.shape[1] if frame.index.nlevels == 1 else None)


def _frame_column(column: Any) -> pa.Array:
    """Mixed values, intervals and periods become text. Their column may never be used."""
    with suppress(pa.ArrowException):
        dense = column.array.to_dense() if hasattr(column.array, "to_dense") else column
        values = pa.array(dense, from_pandas=True)
        if not isinstance(getattr(values.type, "value_type", values.type), pa.BaseExtensionType):
            return values
    return pa.array(list(map(str, column)), pa.string(), mask=np.asarray(column.isna()))
