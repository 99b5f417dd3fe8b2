"""A table that is read through another."""

from collections.abc import Generator

import pyarrow as pa

from polyprep.inputs.tables.table import Table


class WrappedTable(Table):
    """Takes its name, its columns and all that is known of its layout from `inner`."""

    def __init__(self, inner: Table) -> None:
        self.inner, self.name, self.columns = inner, inner.name, inner.columns
        self.has_header, self.is_text, self.decimal = inner.has_header, inner.is_text, inner.decimal
        self.index_column, self.is_bipartite = inner.index_column, inner.is_bipartite
        self.notes, self.warnings = inner.notes, inner.warnings
        self.date_format = inner.date_format

    def scan(self, column: int) -> Generator[pa.Array, None, None]:
        return self.inner.scan(column)

    def place(self, row: int) -> str:
        return self.inner.place(row)
