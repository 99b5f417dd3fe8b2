"""The rows of a table that were known before --until."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import LARGEST_STEP, Clock, TimeColumn, as_time
from polyprep.inputs.tables.columns import time_column
from polyprep.inputs.tables.table import Batches, Cells, Table, WrappedTable, is_filled

_EARLIEST_CUT = 6 * 10**8  # 1989. A later --until is taken for a date.


class EarlierRows(WrappedTable):
    """Leaves out the rows whose time is `until` or later, and counts them in each pass.

    A row with no time is kept with `keeps_undated`, and otherwise refused.
    """

    def __init__(self, table: Table, times: TimeColumn, until: float, keeps_undated: bool) -> None:
        super().__init__(table)
        self._times, self._until, self._keeps_undated = times, until, keeps_undated
        self.kept = self.left_out = 0

    @property
    def note(self) -> str:
        times = self._times
        note = (
            f"Time: left out {self.left_out:,} of {counted(self.kept + self.left_out, 'row')} of "
            f"{self.name}, where {self.title(times.column)} is {self._shown_until} or later."
        )
        is_uncut = not self.left_out and np.isfinite(times.last)
        return f"{note} The last is {times.shown(times.last)}." if is_uncut else note

    @property
    def doubts(self) -> list[str]:
        """Warnings, once the rows have been read."""
        if not self._times.may_be_offsets or self._until < _EARLIEST_CUT:
            return []
        return [
            f"{self._times.range} They are read as seconds since 1970, and cut at "
            f"{self._shown_until}. If they count from another start, give --until as such a number."
        ]

    def read(self, columns: Sequence[int]) -> Batches:
        self.kept = self.left_out = 0
        for rows, arrays, is_early in self._marked(columns):
            self.kept += int(is_early.sum())
            self.left_out += int((~is_early).sum())
            yield rows[is_early], [array.filter(is_early) for array in arrays]
        if self._times.are_steps and self._is_until_far:
            raise self.range_error("is a date, and those are not")

    def later(self, column: int) -> Iterator[Cells]:
        """A column of the rows that are left out."""
        for rows, (values,), is_early in self._marked([column]):
            if not is_early.all():
                yield Cells(values, self, column, rows).part(~is_early)

    def range_error(self, problem: str = "leaves nothing") -> InputError:
        return InputError(
            f"{self._times.range} --until {self._shown_until} {problem}. Give it a time in that "
            "range, written in the same way."
        )

    @property
    def _is_until_far(self) -> bool:
        """Whether --until is so far beyond the times that it must be a date."""
        return bool(self._until > min(_EARLIEST_CUT, max(LARGEST_STEP, 10 * self._times.last)))

    @property
    def _shown_until(self) -> str:
        return as_time(self._until) if self._is_until_far else self._times.shown(self._until)

    def _marked(
        self, columns: Sequence[int]
    ) -> Iterator[tuple[NDArray[np.int64], list[pa.Array], NDArray[np.bool_]]]:
        """The rows that are not blank, and which of them are early."""
        column = self._times.column
        wanted = list(dict.fromkeys([*columns, column]))
        for rows, arrays in self.inner.read(wanted):
            filled = np.logical_or.reduce([is_filled(array) for array in arrays])
            if not filled.any():
                continue
            if not filled.all():
                rows, arrays = rows[filled], [array.filter(filled) for array in arrays]
            cells = Cells(arrays[wanted.index(column)], self, column, rows)
            times = self._times.read(cells, "" if self._keeps_undated else "--until")
            yield rows, arrays[: len(columns)], ~(times >= self._until)


def earlier_node_rows(table: Table, description: Description, clock: Clock) -> EarlierRows | None:
    """A node table's rows from before --until, or None if that leaves the table as it is."""
    column = time_column(table, description, optional=True)
    if clock.until is None or column is None:
        return None
    times = clock.column(table, column, f"the nodes {description.node_type}")
    return EarlierRows(table, times, clock.until, keeps_undated=True)
