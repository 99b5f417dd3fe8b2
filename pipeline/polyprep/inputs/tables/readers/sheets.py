"""Files that hold several tables by name: workbooks and SQLite databases.

Their cells may each have a type of their own, so they are read as text.
"""

import csv
import io
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.description import TextFormat
from polyprep.inputs.formats.catalog import NamedTable
from polyprep.inputs.formats.compression import local_path, open_seekable
from polyprep.inputs.tables.readers.in_memory import batch_rows
from polyprep.inputs.tables.table import BLANKS, Batches, IsNode, Table, with_blanks
from polyprep.inputs.tables.text.reader import TextTable

_CELL_BYTES = 128  # as Python objects
_TABLES = (
    "SELECT name, type FROM sqlite_master "
    "WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite~_%' ESCAPE '~'"
)


class SheetTable(TextTable):
    """A sheet is loaded whole and read as CSV, since it too may have titles and empty rows."""

    row_word = "row"

    def __init__(self, file: Location, name: str, text_format: TextFormat, is_node: IsNode) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with open_seekable(file) as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheets = {key: book.get_sheet_by_name(key) for key in book.sheet_names}
        except (CalamineError, OSError) as error:
            raise InputError(f"Cannot read {name} as a workbook: {error}") from error
        filled = [key for key, sheet in sheets.items() if sheet.height]
        tables = [key for key in filled if sheets[key].width > 1]  # Notes fill one column.
        chosen = _chosen(file, name, filled, tables or filled, "sheet")
        rows = sheets[chosen].to_python(skip_empty_area=False)
        text = io.StringIO()
        csv.writer(text, delimiter=";").writerows(map(_as_text, row) for row in rows)
        self._bytes = text.getvalue().encode()
        as_csv = replace(text_format, separator=";", decimal="auto", encoding="utf-8", escape='"')
        super().__init__(file, name, as_csv, is_node)
        if len(filled) > 1 and not isinstance(file, NamedTable):
            self.notes += (f"{name}: read the sheet {chosen!r}.",)

    def _open_bytes(self) -> io.BytesIO:
        return io.BytesIO(self._bytes)


class SqliteTable(Table):
    """A table or a view of a database, which is opened only for reading."""

    is_text = True

    def __init__(self, file: Location, name: str) -> None:
        self.name, self._file = name, file
        with self._open() as database:
            kinds = dict(database.execute(_TABLES))
            tables = [key for key, kind in kinds.items() if kind == "table"]
            self._table = _quoted(_chosen(file, name, [*kinds], tables, "table"))
            described = database.execute(f"SELECT * FROM {self._table} LIMIT 0").description
        self._names = [column[0] for column in described]
        self.columns = tuple(column.strip() for column in self._names)
        if len(self.columns) > 1 and self.columns[0] == "index":  # as pandas' to_sql adds it
            self.columns, self.index_column = ("", *self.columns[1:]), 0

    def read(self, columns: Sequence[int]) -> Batches:
        names, first = ", ".join(_quoted(self._names[at]) for at in columns), 1
        with self._open() as database:
            # An index that covers the columns would give each choice of them an order of its own.
            cursor = database.execute(f"SELECT {names} FROM {self._table} NOT INDEXED")
            while rows := cursor.fetchmany(batch_rows(_CELL_BYTES * len(columns))):
                texts = (pa.array(map(_as_text, cells)) for cells in zip(*rows, strict=True))
                numbers = np.arange(first, first := first + len(rows))
                yield numbers, [with_blanks(text, BLANKS) for text in texts]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with local_path(self._file) as path:
                address = f"{Path(path).as_uri()}?mode=ro"
                with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as opened:
                    yield opened
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"Cannot read {self.name} as a database: {error}") from error


def _chosen(file: Location, name: str, every: list[str], usual: list[str], noun: str) -> str:
    """The one that the user named, in any letter case, or else the only one of `usual`."""
    wanted = file.table if isinstance(file, NamedTable) else None
    found = usual if wanted is None else [key for key in every if key.lower() == wanted.lower()]
    if len(found) == 1:
        return found[0]
    if not every:
        raise InputError(f"{name} is empty.")
    raise InputError(
        f"{file} has the {noun}s {', '.join(map(repr, every))}. Choose one, as in "
        f"{file.name}:{every[0]}."
    )


def _as_text(value: Any) -> str:
    """A workbook holds whole numbers as floats."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value).strip()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
