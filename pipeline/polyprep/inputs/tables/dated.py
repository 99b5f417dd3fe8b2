"""The rows of a table that were known before a time."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.tables.columns import time_column
from polyprep.inputs.tables.table import Cells, Table, is_filled
from polyprep.inputs.tables.times import TimeReader
from polyprep.inputs.tables.wrapped import WrappedTable

# Smaller numbers are years or steps: as epoch seconds they end in April 1970.
_LARGEST_STEP = 10**7
# Smaller ones may be seconds from another start: as epoch seconds they end in 1973.
_LARGEST_OFFSET = 10**8
_EARLIEST_CUT = 6 * 10**8  # 1989. A later --until is taken for a date.


class EarlierRows(WrappedTable):
    """Leaves out the rows whose time is `until` or later, and counts them in each pass.

    A row with no time is kept with `keeps_undated`, and otherwise refused.
    """

    def __init__(self, table: Table, column: int, until: float, keeps_undated: bool) -> None:
        super().__init__(table)
        self._column, self._until, self._keeps_undated = column, until, keeps_undated
        self.kept = self.left_out = 0
        self._first, self._last = np.inf, -np.inf
        self._may_be_offsets = False

    @property
    def note(self) -> str:
        is_uncut = not self.left_out and np.isfinite(self._last)
        return (
            f"Time: left out {self.left_out:,} of {counted(self.kept + self.left_out, 'row')} of "
            f"{self.name}, where {self.title(self._column)} is {self._shown_until} or later."
        ) + (f" The last is {self._shown(self._last)}." if is_uncut else "")

    @property
    def doubts(self) -> list[str]:
        """Warnings, once the rows have been read."""
        if not self._may_be_offsets or self._until < _EARLIEST_CUT:
            return []
        return [
            f"{self._range} They are read as seconds since 1970, and cut at {self._shown_until}. "
            "If they count from another start, give --until as such a number."
        ]

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        self.kept = self.left_out = 0
        for rows, arrays, is_early in self._marked(columns):
            self.kept += int(is_early.sum())
            self.left_out += int((~is_early).sum())
            yield rows[is_early], [array.filter(is_early) for array in arrays]
        are_small = self._may_be_offsets and self._last < _LARGEST_OFFSET
        if are_small and self._is_until_far:
            raise self.range_error("is a date, and those are not")

    def later(self, column: int) -> Iterator[Cells]:
        """A column of the rows that are left out."""
        for rows, (values,), is_early in self._marked([column]):
            if not is_early.all():
                yield Cells(values, self, column, rows).part(~is_early)

    def range_error(self, problem: str = "leaves nothing") -> InputError:
        return InputError(
            f"{self._range} --until {self._shown_until} {problem}. Give it a time in that range, "
            "written in the same way."
        )

    @property
    def _range(self) -> str:
        return (
            f"Column {self.title(self._column)} of {self.name} has times from "
            f"{self._shown(self._first)} to {self._shown(self._last)}."
        )

    @property
    def _is_until_far(self) -> bool:
        return bool(self._until > min(_EARLIEST_CUT, max(_LARGEST_STEP, 10 * self._last)))

    @property
    def _shown_until(self) -> str:
        return _as_time(self._until) if self._is_until_far else self._shown(self._until)

    def _shown(self, seconds: float) -> str:
        return f"{seconds:.12g}" if self._may_be_offsets else _as_time(seconds)

    def _marked(
        self, columns: Sequence[int]
    ) -> Iterator[tuple[NDArray[np.int64], list[pa.Array], NDArray[np.bool_]]]:
        """The rows that are not blank, and which of them are early."""
        reader, wanted = TimeReader(), list(dict.fromkeys([*columns, self._column]))
        for rows, arrays in self.inner.read(wanted):
            filled = np.logical_or.reduce([is_filled(array) for array in arrays])
            if not filled.any():
                continue
            rows, arrays = rows[filled], [array.filter(filled) for array in arrays]
            cells = Cells(arrays[wanted.index(self._column)], self, self._column, rows)
            times = reader.read(cells)
            if not self._keeps_undated and np.isnan(times).any():
                problem = "the time is blank, so --until cannot place it. Fill it in, or remove it."
                raise cells.error(int(np.isnan(times).argmax()), problem)
            self._first = np.fmin.reduce(times, initial=self._first)
            self._last = np.fmax.reduce(times, initial=self._last)
            self._may_be_offsets = reader.unit == "s" and abs(self._first) < _LARGEST_OFFSET
            yield rows, arrays[: len(columns)], ~(times >= self._until)


def earlier_node_rows(
    table: Table, description: Description, until: float | None
) -> EarlierRows | None:
    """A node table's rows from before `until`, or None if that leaves the table as it is."""
    column = time_column(table, description, optional=True)
    if until is None or column is None:
        return None
    return EarlierRows(table, column, until, keeps_undated=True)


def _as_time(seconds: float) -> str:
    if abs(seconds) < _LARGEST_STEP:
        return f"{seconds:.10g}"
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC".replace(" 00:00:00", "")
