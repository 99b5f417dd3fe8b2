"""Reads the time columns of one input, and holds them to one scale."""

from collections.abc import Mapping
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.times import format_time

if TYPE_CHECKING:  # Arrays alone never load pyarrow.
    from polyprep.inputs.tables.table import Cells, Table

LARGEST_STEP = 10**7  # Smaller numbers are years or steps: as epoch seconds they end in April 1970.
LARGEST_OFFSET = 10**8  # Smaller ones may be seconds from another start: those end in 1973.
_FAR_SPANS = 20


class TimeColumn:
    """One table's times, and the range of those that have been read."""

    def __init__(self, table: "Table", column: int, order: Any = None) -> None:
        from polyprep.inputs.tables.times import TimeReader

        self.column, self.reader = column, TimeReader(order)
        self.name = table.full_title(column)
        self.first, self.last = np.inf, -np.inf

    def read(self, cells: "Cells", needed_for: str = "") -> NDArray[np.float64]:
        """A blank is NaN, or is refused if `needed_for` says what could not do without it."""
        times = self.reader.read(cells)
        if needed_for and (blanks := np.isnan(times)).any():
            problem = f"the time is blank, so {needed_for} cannot place it."
            raise cells.error(int(blanks.argmax()), f"{problem} Fill it in, or remove the row.")
        self.first = np.fmin.reduce(times, initial=self.first)
        self.last = np.fmax.reduce(times, initial=self.last)
        return times

    @property
    def may_be_offsets(self) -> bool:
        """Whether the times begin so near 1970 that they may count from another start."""
        return self.reader.unit == "s" and abs(self.first) < LARGEST_OFFSET

    @property
    def are_steps(self) -> bool:
        """Whether the times are the user's own numbers, and no dates."""
        return self.may_be_offsets and self.last < LARGEST_OFFSET

    @property
    def range(self) -> str:
        return (
            f"Column {self.name} has times from {self.shown(self.first)} to "
            f"{self.shown(self.last)}."
        )

    def shown(self, seconds: float) -> str:
        return format_time(seconds, "step") if self.may_be_offsets else as_time(seconds)


class Clock:
    """`earlier` is what a store that is being followed worked out, as `inferred` gave it."""

    def __init__(self, until: float | None, earlier: Mapping[str, str]) -> None:
        self.until, self._earlier = until, earlier
        self._columns: dict[str, TimeColumn] = {}

    def column(self, table: "Table", column: int, part: str) -> TimeColumn:
        """`part` says what the table is, in words that next week's input will have too."""
        name = f"date order of {part}"
        if name not in self._columns:
            self._columns[name] = TimeColumn(table, column, self._earlier.get(name))
        return self._columns[name]

    @property
    def inferred(self) -> dict[str, str]:
        orders = {name: column.reader.order for name, column in self._columns.items()}
        return {name: order for name, order in orders.items() if order}

    @property
    def has_dates(self) -> bool:
        return not any(column.are_steps for column in self._columns.values())

    def require_one_scale(self) -> None:
        read = [column for column in self._columns.values() if column.first <= column.last]
        for one, other in permutations(read, 2):
            span = max(one.last - one.first, other.last - other.first, 1)
            are_far = other.first - one.last > _FAR_SPANS * span
            if one.are_steps and (are_far or not other.may_be_offsets):
                raise InputError(
                    f"{one.range} {other.range} Those are different scales, so neither can be "
                    "placed before the other. Write both as dates, or both as the same steps."
                )


def as_time(seconds: float) -> str:
    """A time whose unit is not known, as a step or a date by its size."""
    is_step = abs(seconds) < LARGEST_STEP
    return format_time(seconds, "step") if is_step else f"{format_time(seconds, 'date')} UTC"
