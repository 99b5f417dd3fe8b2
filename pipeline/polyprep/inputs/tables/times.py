"""Cells as times: seconds since 1970 in UTC. A time without a zone is taken to be in UTC."""

import datetime
import re
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError
from polyprep.inputs.tables.date_text import DateOrder as DateOrder
from polyprep.inputs.tables.date_text import Seconds as Seconds
from polyprep.inputs.tables.date_text import from_format, from_text, from_timestamps
from polyprep.inputs.tables.numbers import MISSING, are_numbers, read_numbers
from polyprep.inputs.tables.readers.in_memory import ArrowTable
from polyprep.inputs.tables.table import Cells, cast_or_none, is_filled

DAY = 86_400
ZERO_DATE = r"^0000-00-00"
_ADVICE = "Write times like 2024-01-31T09:30:00+01:00, or give their format with --date-format."
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_UNITS = dict(zip(_TICKS, ("seconds", "milliseconds", "microseconds", "nanoseconds"), strict=True))
_LATEST_SECONDS = 1e11  # the year 5138, or 1973 in milliseconds
_SAMPLE_VALUES = 1000

_Y, _M, _D = r"(?:1[89]\d\d|2[01]\d\d|9999)", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"(?:[01]\d|2[0-3])(?:[0-5]\d(?:[0-5]\d(?:\d{3})?)?)?"
_DAY_AND_MONTH = rf"(?:{_D}{_M}|{_M}{_D}|[1-9]{_D})"
_ABOVE_12 = r"(?:1[3-9]|2\d|3[01])"
_SHOWS_ORDER: dict[DateOrder, str] = {
    "day": rf"^\D*{_ABOVE_12}(?:[-/. ]\d\d?[-/. ]|\d\d){_Y}(?:\D|$)",
    "month": rf"^\D*\d\d?(?:[-/. ]{_ABOVE_12}[-/. ]|{_ABOVE_12}){_Y}(?:\D|$)",
}
# Dates packed into numbers. Before 1950, one with an hour would look like today's epoch seconds.
_PACKED = {
    "year first": rf"^(?:{_Y}{_M}{_D}|(?:19[5-9]|20\d)\d{_M}{_D}{_CLOCK})$",
    "months": rf"^(?:19[5-9]|20\d)\d{_M}$",
    "year last": rf"^{_DAY_AND_MONTH}(?:19\d\d|20\d\d|9999)$",
}
# Those that need --date-format: an example of it, how many days make it likely, and the pattern.
_DOUBTFUL = (
    ("%y%m%d%H", 1, rf"^(?P<day>\d\d{_M}{_D})(?:[01]\d|2[0-3])$"),
    ("%y%m%d%H%M", 3, rf"^(?P<day>\d\d{_M}{_D}){_CLOCK}$"),
    ("%d%m%y", 8, rf"^(?P<day>{_DAY_AND_MONTH}\d\d)$"),
    ("%d%m%Y%H%M", 3, rf"^(?P<day>{_DAY_AND_MONTH}{_Y}){_CLOCK}$"),
    ("%Y%j", 3, r"^(?P<day>(?:19|20)\d\d(?:[0-2]\d\d|3[0-6]\d))$"),
)
_FAULTS = {
    ZERO_DATE: (
        "is MySQL's zero date, which stands for no date. Leave such cells blank or, in a feature, "
        "pass --missing-values 0000-00-00."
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
    "": f"is not a time. {_ADVICE}",
}


class TimeReader:
    """Reads one column of times, batch after batch. Its table brings any --date-format.

    Whether 01/02/2024 has the day or the month first is settled by that format, or else by any
    day above 12 in the whole column, or else by `order`, which is what an earlier run settled.
    """

    def __init__(self, order: DateOrder | None = None, date_format: str | None = None) -> None:
        """`date_format` serves where the table has none."""
        self.order, self._format = order, date_format
        self.unit: str | None = None  # of a number: a key of _TICKS or of _PACKED
        self._is_order_settled = False
        self._fits_format: bool | None = None

    def read(self, cells: Cells) -> Seconds:
        """One time for each cell, with NaN for a blank."""
        values, self._format = cells.values, cells.table.date_format or self._format
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(values.type):
            return from_timestamps(values)
        if self._format and self._format != "%s" and self._fits_format is not False:
            seconds = self._by_format(cells, self._format)
            if self._fits_format:
                return seconds
        if not pa.types.is_string(values.type):
            return self._from_numbers(cells)
        for zone in None, "UTC":
            if (timestamps := cast_or_none(values, pa.timestamp("us", zone))) is not None:
                return from_timestamps(timestamps)
        if self.unit in _TICKS:
            return self._from_numbers(cells)
        text = _as_text(values)
        if are_numbers(text.drop_null()[:1]).all():
            return self._from_numbers(cells)
        return self._from_text(text, cells)

    def _by_format(self, cells: Cells, date_format: str) -> Seconds:
        """One format may be given for all files, so a column that never fits it goes without."""
        if year_last := re.search(r"%-?([dm]).?%-?[dm].?%[Yy]", date_format):
            self.order, self._is_order_settled = "day" if year_last[1] == "d" else "month", True
        text = _as_text(cells.values)
        seconds = from_format(text, date_format)
        if is_filled(text).any():
            self._fits_format = self._fits_format or not np.isnan(seconds).all()
        if self._fits_format and (rest := np.isnan(seconds) & is_filled(text)).any():
            seconds[rest] = self._from_text(text.filter(rest), cells.part(rest))
        return seconds

    def _from_text(self, text: pa.Array, cells: Cells) -> Seconds:
        if not self._is_order_settled and (shown := _order_shown(text)):
            self.order, self._is_order_settled = shown, True
        seconds = from_text(text, self.order or "day")
        for at in np.flatnonzero(np.isnan(seconds) & is_filled(text))[:1]:
            fault = next(v for k, v in _FAULTS.items() if re.search(k, text[int(at)].as_py()))
            raise cells.error(at, f"{cells.shown(at)} {fault}")
        if self._is_order_settled or not _count(text, r"^\D*\d\d?[-/. ]\d\d?[-/. ]\d{4}"):
            return seconds
        with closing(cells.table.scan(cells.column)) as column:
            self.order = next(filter(None, map(_order_shown, map(_as_text, column))), self.order)
        if self.order is None:
            for at in np.flatnonzero(abs(seconds - from_text(text, "month")) > 0)[:1]:
                raise cells.error(
                    at,
                    f"{cells.shown(at)} is ambiguous: the day or the month could come first. Say "
                    "which, as in --date-format %d/%m/%Y or --date-format %m/%d/%Y.",
                )
            return seconds
        self._is_order_settled = True
        return from_text(text, self.order)

    def _from_numbers(self, cells: Cells) -> Seconds:
        matrix = read_numbers(cells, _ADVICE)
        if matrix.shape[1] != 1 or pa.types.is_boolean(cells.values.type):
            raise cells.error(0, f"{cells.shown(0)} is not a time. {_ADVICE}")
        numbers = matrix[:, 0].astype(np.float64)
        if np.isnan(numbers).all():
            return numbers
        if self.unit is None and self._format != "%s":
            self.unit = _packing(cells)
        if self.unit in _PACKED:
            return self._from_text(_unpacked(cells, str(self.unit)), cells)
        # Each unit has a range of its own for the years from 1973 on.
        limits = [_LATEST_SECONDS * ticks for ticks in _TICKS.values()]
        units = np.searchsorted(limits, np.abs(np.nan_to_num(numbers)), "right")
        for at in np.flatnonzero(units == len(limits))[:1]:
            raise cells.error(at, f"{cells.shown(at)} is not a time. {_ADVICE}")
        self.unit = self.unit or list(_TICKS)[units.max()]
        for at in np.flatnonzero((units != list(_TICKS).index(self.unit)) & (abs(numbers) > 0))[:1]:
            raise cells.error(
                at,
                f"{cells.shown(at)} is ambiguous: the column's other numbers are epoch "
                f"{_UNITS[self.unit]}, and this one is of another size. {_ADVICE}",
            )
        return numbers / _TICKS[self.unit]


def parse_time(
    value: object, flag: str, date_format: str | None = None, order: DateOrder | None = None
) -> float:
    """The time that a setting gives: as text, a number, a date or a datetime."""
    is_typed = isinstance(value, datetime.date | int | float | np.number)
    table = ArrowTable(pa.table({flag: [value if is_typed else str(value)]}), flag)
    cells = Cells(next(table.scan(0)), table, 0, np.ones(1, np.int64))
    try:
        seconds = float(TimeReader(order, date_format).read(cells)[0])
    except InputError as error:
        raise InputError(str(error).replace(f"{cells.place(0)}:", flag, 1)) from None
    if np.isnan(seconds):
        raise InputError(f"{flag} {value!r} is not a time. {_ADVICE}")
    return seconds


def look_like_times(cells: Cells) -> bool:
    """Whether the cells are dates by their type or their spelling, even an ambiguous one."""
    values = cells.values
    if not pa.types.is_string(values.type):
        return bool(pa.types.is_date(values.type) or pa.types.is_timestamp(values.type))
    text = _as_text(values).drop_null()[:_SAMPLE_VALUES]
    pattern = rf"{ZERO_DATE}|^(?:\d\d?/\d\d?/\d\d|\d\d?[-/.]\d\d?[-/.]\d{{4}})(?:$|[T ,:]+\d)"
    has_year = np.asarray(pc.match_substring_regex(text, _Y))
    if 2 * has_year.sum() > len(text):
        are_times = has_year & ~np.isnan(from_text(text, "day"))
        return bool(2 * (are_times | pc.match_substring_regex(text, pattern)).sum() > len(text))
    return 2 * _count(text, pattern) > len(text)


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


def _count(text: pa.Array, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0)


def _order_shown(text: pa.Array) -> DateOrder | None:
    """Only a number above 12 tells the day from the month."""
    counts = {order: _count(text, pattern) for order, pattern in _SHOWS_ORDER.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _packing(cells: Cells) -> str | None:
    """How dates are packed into the column's numbers, or None if they count time."""
    distinct = pc.unique(_digits(cells)).drop_null()
    distinct = distinct.filter(pc.match_substring_regex(distinct, "[1-9]"))
    for packing, pattern in _PACKED.items():
        if 2 * _count(distinct, pattern) > len(distinct):
            return packing
    for example, least_days, pattern in _DOUBTFUL:
        # Counts have such a form now and then, but not all of them, day after day.
        found = pc.extract_regex(distinct, pattern)
        if not found.null_count and len(pc.unique(found.field("day"))) >= least_days:
            at = int(is_filled(cells.values).argmax())
            kind = "whose year has only two digits" if "%y" in example else "without separators"
            raise cells.error(
                at,
                f"{cells.shown(at)} is ambiguous: it could be a date {kind}, or count seconds or "
                f"steps. Say which, as in --date-format {example}, or %s for a count.",
            )
    return None


def _unpacked(cells: Cells, packing: str) -> pa.Array:
    """With separators: 20240131 as 2024-01-31 00:00:00.000, and 1022024 as 1/02/2024."""
    digits = _digits(cells)
    is_wrong = np.asarray(
        pc.invert(pc.match_substring_regex(digits, _PACKED[packing])).fill_null(False)
    )
    for at in np.flatnonzero(is_wrong)[:1]:
        raise cells.error(at, f"{cells.shown(at)} is no date, unlike the other numbers. {_ADVICE}")
    if packing == "year last":
        return pc.replace_substring_regex(digits, r"^(..?)(..)(....)$", r"\1/\2/\3")
    if packing == "months":
        return pc.replace_substring_regex(digits, r"^(....)(..)$", r"\1-\2-01")
    fields = r"^(....)(..)(..)(..)(..)(..)(...)$", r"\1-\2-\3 \4:\5:\6.\7"
    return pc.replace_substring_regex(pc.utf8_rpad(digits, 17, "0"), *fields)
