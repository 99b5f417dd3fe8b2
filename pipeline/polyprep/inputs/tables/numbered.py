"""A feature, label or split table with no id column: row i is node i, as in an array."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.numbers import read_numbers
from polyprep.inputs.tables.table import Batches, Cells, Table, WrappedTable, is_filled
from polyprep.settings.inputs import listed

_SAMPLE_ROWS = 1000


class NumberedTable(WrappedTable):
    """`table`, and the rows' numbers as a last column. It must have `nodes` rows, if given."""

    def __init__(self, table: Table, nodes: int | None, first: int) -> None:
        super().__init__(table)
        self._nodes, self._first, self._rows = nodes, first, 0
        self.columns, self.index_column = (*table.columns, ""), len(table.columns)
        self.notes = (
            *table.notes,
            f"{table.name}: found no id column, so its rows are nodes {first}, {first + 1}, "
            f"{first + 2} and so on; if it has one, name it with --id-column.",
        )

    def count_rows(self) -> int:
        """By reading them, up to the last that is not blank."""
        for _ in self.read([]):
            pass
        return self._rows

    def row_count(self) -> int | None:
        return self.inner.row_count()

    def read(self, columns: Sequence[int]) -> Batches:
        width, count, needed = len(self.inner.columns), 0, 0
        for rows, arrays in self.inner.read(range(width)):
            # An empty line is a node only where it is the way to write a blank: in one column.
            is_row = np.logical_or.reduce([is_filled(array) for array in arrays])
            is_row |= not self.is_text
            positions = count + np.cumsum(is_row | (width == 1)) - 1
            count = int(positions.max(initial=count - 1)) + 1
            needed = int(positions[is_row].max(initial=needed - 1)) + 1
            if self._nodes is None or needed <= self._nodes:
                values = [*arrays, pa.array(self._first + positions, mask=~is_row)]
                yield rows, [values[column] for column in columns]
        self._rows = needed
        if self._nodes is not None and not needed <= self._nodes <= count:
            raise InputError(
                f"{self.name} has no id column and {counted(count, 'row')}, and the graph has "
                f"{self._nodes:,} nodes. Give it a row for each node, or an id column. If its "
                "first row was misread, pass --header yes or --header no."
            )


def with_ids(table: Table, description: Description, nodes: int | None = None) -> Table:
    """`table`, with its rows' numbers as ids if it has none."""
    if _lacks_ids(table, description):
        return NumberedTable(table, nodes, description.first_id or 0)
    return table


def _lacks_ids(table: Table, description: Description) -> bool:
    """Only if nothing points to an id column, and the first column cannot be one."""
    is_declared = description.id_column == columns.NO_IDS
    if is_declared and description.text_format.part == "features":
        return True
    # One --id-column serves all node tables, so labels may have ids where the features have none.
    if columns.evident_ids(table, description):
        return False
    if is_declared:
        return True
    flagged = listed(description.label_column) + listed(description.split_column)
    parts = (*columns.LABELS, *columns.SPLITS, *map(columns.key, flagged))
    if len(table.columns) == 1 or 0 in columns.usual(table, parts):
        return True
    return any(map(_are_features, columns.first_cells(table, [0])))


def _are_features(cells: Cells) -> bool:
    """Whether the cells are vectors, fractions or flags, which no ids are."""
    try:
        numbers = read_numbers(cells, "")
    except InputError:
        return False
    sample = numbers[np.isfinite(numbers).all(axis=1)][:_SAMPLE_ROWS]
    are_flags = len(sample) > 2 and np.isin(sample, (0, 1)).all()
    is_text_by_type = pa.types.is_string(cells.values.type) and not cells.table.is_text
    has_fractions = (sample != np.rint(sample)).any()
    return bool(numbers.shape[1] > 1 or ((are_flags or has_fractions) and not is_text_by_type))
