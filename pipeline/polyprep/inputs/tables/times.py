"""Cells as times: seconds since 1970 in UTC. A time without a zone is taken to be in UTC.

`dates` knows the spellings. Here is what holds for a whole column: the order of day and month,
the unit of its numbers, and whether it follows --date-format.
"""

import datetime
import re
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError
from polyprep.inputs.tables import dates
from polyprep.inputs.tables.dates import PACKINGS, YEAR, DateOrder, Seconds
from polyprep.inputs.tables.numbers import MISSING, are_numbers, read_numbers
from polyprep.inputs.tables.readers.in_memory import ArrowTable
from polyprep.inputs.tables.table import Cells, cast_or_none, is_filled, matches

ZERO_DATE = "0000-00-00"
_ADVICE = "Write times like 2024-01-31T09:30:00+01:00, or give their format with --date-format."
_NO_TIME = f"is not a time. {_ADVICE}"
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Each unit has a range of its own for the years from 1973 to 5138, and these are their ends.
_UNIT_LIMITS = 1e11, 1e14, 1e17, 1e20
_SAMPLE_VALUES = 1000

_ABOVE_12 = r"(?:1[3-9]|2\d|3[01])"
_SHOWS_ORDER: dict[DateOrder, str] = {
    "day": rf"^\D*{_ABOVE_12}(?:[-/. ]\d\d?[-/. ]|\d\d){YEAR}(?:\D|$)",
    "month": rf"^\D*\d\d?(?:[-/. ]{_ABOVE_12}[-/. ]|{_ABOVE_12}){YEAR}(?:\D|$)",
}
# Why a cell that matches the pattern could not be read.
_FAULTS = {
    f"^{ZERO_DATE}": (
        "is MySQL's zero date, which stands for no date. Leave such cells blank or, in a feature, "
        f"pass --missing-values {ZERO_DATE}."
    ),
    r"^\d\d?[-/.]\w+[-/.]\d\d($|\D)": (
        "is ambiguous: its year has only two digits. Give the format, as in --date-format %d/%m/%y."
    ),
    r"(?i):\d\d ?([ap]m )?[a-z]{3,5}( \d{4})?$": (
        "is ambiguous: a zone's letters can mean several zones. Write an offset such as +05:30, or "
        "a name such as Asia/Kolkata."
    ),
    r"^\d\d?[-/.]\d\d?[-/.]\d{4}": (
        f"is not a time, with the day and the month in the order of the other rows. {_ADVICE}"
    ),
}


class TimeReader:
    """Reads one column of times, batch after batch. Its table brings any --date-format.

    Whether 01/02/2024 has the day or the month first is settled by that format, or else by any
    day above 12 in the whole column, or else by `order`, which is what an earlier run settled.
    """

    def __init__(self, order: DateOrder | None = None, date_format: str | None = None) -> None:
        """`date_format` serves where the table has none."""
        self.order, self._format = order, date_format
        self.unit: str | None = None  # of a column of numbers: a key of _UNITS or of PACKINGS
        self._is_order_settled = False
        self._fits_format: bool | None = None
        self._was_iso = False  # in the last batch

    def read(self, cells: Cells) -> Seconds:
        """One time for each cell, with NaN for a blank."""
        values, self._format = cells.values, cells.table.date_format or self._format
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(values.type):
            return dates.from_timestamps(values)
        if self._format and self._format != "%s" and self._fits_format is not False:
            seconds = self._by_format(cells, self._format)
            if self._fits_format:
                return seconds
        if not pa.types.is_string(values.type):
            return self._from_numbers(cells)
        for zone in None, "UTC":  # Arrow reads ISO dates far faster than `from_text` does.
            if (timestamps := cast_or_none(values, pa.timestamp("us", zone))) is not None:
                self._was_iso = True
                return dates.from_timestamps(timestamps)
        if self._was_iso:  # A column of ISO dates may still take up the format.
            self._was_iso, self._fits_format = False, None
            return self.read(cells)
        if self.unit in _UNITS or are_numbers((text := _as_text(values)).drop_null()[:1]).any():
            return self._from_numbers(cells)
        return self._from_text(text, cells)

    def _by_format(self, cells: Cells, date_format: str) -> Seconds:
        """One format may be given for all files, so a column that never fits it goes without."""
        if year_last := re.search(r"%-?([dm]).?%-?[dm].?%[Yy]", date_format):
            self.order, self._is_order_settled = "day" if year_last[1] == "d" else "month", True
        text = _as_text(cells.values)
        seconds = dates.from_format(text, date_format)
        if is_filled(text).any():
            self._fits_format = self._fits_format or not np.isnan(seconds).all()
        if self._fits_format and (rest := np.isnan(seconds) & is_filled(text)).any():
            seconds[rest] = self._from_text(text.filter(rest), cells.part(rest))
        return seconds

    def _from_text(self, text: pa.Array, cells: Cells) -> Seconds:
        if not self._is_order_settled and (shown := _order_shown(text)):
            self.order, self._is_order_settled = shown, True
        seconds = dates.from_text(text, self.order or "day")
        if (unread := np.isnan(seconds) & is_filled(text)).any():
            first = text[int(unread.argmax())].as_py()
            faults = (fault for pattern, fault in _FAULTS.items() if re.search(pattern, first))
            cells.refuse(unread, next(faults, _NO_TIME))
        if self._is_order_settled or not matches(text, r"^\D*\d\d?[-/. ]\d\d?[-/. ]\d{4}").any():
            return seconds
        with closing(cells.table.scan([cells.column])) as column:
            orders = (_order_shown(_as_text(values)) for (values,) in column)
            self.order = next(filter(None, orders), self.order)
        self._is_order_settled = self.order is not None
        if self.order is not None:
            return dates.from_text(text, self.order)
        cells.refuse(
            abs(seconds - dates.from_text(text, "month")) > 0,
            "is ambiguous: the day or the month could come first. Say which, as in --date-format "
            "%d/%m/%Y or --date-format %m/%d/%Y.",
        )
        return seconds

    def _from_numbers(self, cells: Cells) -> Seconds:
        matrix = read_numbers(cells, _ADVICE)
        if matrix.shape[1] != 1 or pa.types.is_boolean(cells.values.type):
            raise cells.error(0, f"{cells.shown(0)} {_NO_TIME}")
        numbers = matrix[:, 0].astype(np.float64)
        if np.isnan(numbers).all():
            return numbers
        if self.unit is None and self._format != "%s":
            self.unit = dates.find_packing(_digits(cells), cells)
        if self.unit in PACKINGS:
            digits = _digits(cells)
            are_wrong = is_filled(digits) & ~matches(digits, PACKINGS[self.unit])
            cells.refuse(are_wrong, f"is no date, unlike the other numbers. {_ADVICE}")
            return self._from_text(dates.with_separators(digits, self.unit), cells)
        powers = np.searchsorted(_UNIT_LIMITS, np.abs(np.nan_to_num(numbers)), "right")
        cells.refuse(powers == len(_UNITS), _NO_TIME)
        self.unit = self.unit or list(_UNITS)[powers.max()]
        power = list(_UNITS).index(self.unit)
        cells.refuse(
            (powers != power) & (abs(numbers) > 0),
            f"is ambiguous: the column's other numbers are epoch {_UNITS[self.unit]}, and this one "
            f"is of another size. {_ADVICE}",
        )
        return np.asarray(numbers / 1000**power)


def parse_time(
    value: object, flag: str, date_format: str | None = None, order: DateOrder | None = None
) -> float:
    """The time that a setting gives: as text, a number, a date or a datetime."""
    is_typed = isinstance(value, datetime.date | int | float | np.number)
    table = ArrowTable(pa.table({flag: [value if is_typed else str(value)]}), flag)
    cells = Cells(next(table.scan([0]))[0], table, 0, np.ones(1, np.int64))
    try:
        seconds = float(TimeReader(order, date_format).read(cells)[0])
    except InputError as error:
        raise InputError(str(error).replace(f"{cells.place(0)}:", flag, 1)) from None
    if np.isnan(seconds):
        raise InputError(f"{flag} {value!r} {_NO_TIME}")
    return seconds


def look_like_times(cells: Cells) -> bool:
    """Whether most cells are dates by their type or their spelling, even an ambiguous one."""
    values = cells.values
    if not pa.types.is_string(values.type):
        return bool(pa.types.is_date(values.type) or pa.types.is_timestamp(values.type))
    text = _as_text(values).drop_null()[:_SAMPLE_VALUES]
    year_last = r"^(?:\d\d?/\d\d?/\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})(?:$|[T ,:]+\d)"
    are_times, have_years = matches(text, f"^{ZERO_DATE}|{year_last}"), matches(text, YEAR)
    if 2 * have_years.sum() > len(text):
        are_times = are_times | (have_years & ~np.isnan(dates.from_text(text, "day")))
    return bool(2 * are_times.sum() > len(text))


def _as_text(values: pa.Array) -> pa.Array:
    """With blanks for `NA` and the like. A column with blanks often holds 20240131 as a float."""
    with suppress(pa.ArrowInvalid):
        values = values.cast(pa.int64()) if pa.types.is_floating(values.type) else values
    if pa.types.is_nested(values.type):
        return pa.nulls(len(values), pa.string())
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array([*MISSING, "nat"])), None, text)


def _digits(cells: Cells) -> pa.Array:
    return pc.replace_substring_regex(_as_text(cells.values), r"\.0+$", "")


def _order_shown(text: pa.Array) -> DateOrder | None:
    """Only a number above 12 tells the day from the month."""
    counts = {order: matches(text, pattern).sum() for order, pattern in _SHOWS_ORDER.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
