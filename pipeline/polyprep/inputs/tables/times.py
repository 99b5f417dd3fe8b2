"""Cells as times: seconds since 1970 in UTC. A time without a zone is taken to be in UTC."""

import datetime
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.tables.numbers import MISSING, are_numbers, read_numbers
from polyprep.inputs.tables.table import Cells, is_filled
from polyprep.inputs.tables.typed import ArrowTable

Seconds = NDArray[np.float64]
DAY = 86_400
_ADVICE = "Write times like 2024-01-31 or 2024-01-31T09:30:00+01:00, or as epoch seconds."
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_UNITS = dict(zip(_TICKS, ("seconds", "milliseconds", "microseconds", "nanoseconds"), strict=True))
_LATEST_SECONDS = 1e11  # the year 5138, or 1973 in milliseconds
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[, ]+)?"
_YEAR_LAST = r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)[- ]?{_MONTH}[-., ]*(?P<year>\d{{4}})",
    rf"{_MONTH}[-. ]+(?P<day>\d\d?)[-, ]+(?P<year>\d{{4}})",
    _YEAR_LAST,
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"{_MONTH}[-. ]*(?P<year>\d{{4}})",
)
_CLOCK = (
    r"(?:[t ,:]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?)?)?"
)


@dataclass
class TimeReader:
    """Reads one column, batch after batch. The first cells settle how the column is spelled."""

    unit: str | None = None  # of a number: s, ms, us, ns, yyyymmdd or yyyymmddhh
    first: Literal["day", "month"] | None = None  # in a date such as 31/01/2024

    def read(self, cells: Cells) -> Seconds:
        """One time for each cell, with NaN for a blank."""
        values, types = cells.values, pa.types
        if types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        if types.is_timestamp(values.type):
            return _seconds(values)
        if not types.is_string(values.type):
            return self._from_numbers(cells)
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):
                return _seconds(values.cast(pa.timestamp("us", zone)))
        with suppress(pa.ArrowInvalid):
            return self._from_numbers(replace(cells, values=values.cast(pa.float64())))
        text = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        text = pc.if_else(pc.is_in(text, pa.array([*MISSING, "nat"])), None, text)
        if are_numbers(text.drop_null()[:1]).all():
            return self._from_numbers(cells)
        return self._from_text(text, cells)

    def may_lack_century(self, seconds: Seconds) -> bool:
        """Whether times read as epoch numbers all look like 24013109: a short year, and a clock."""
        if self.unit not in ("s", "ms") or not len(seconds):
            return False
        numbers = np.round(seconds * _TICKS[self.unit])
        # With minutes, real epoch numbers have the form now and then, but not day after day.
        for clock_digits, least_days in (2, 1), (4, 3), (6, 3):
            days, clock = np.divmod(numbers, 10**clock_digits)
            fits = (days >= 0) & (days < 10**6) & (clock < 24 * 10 ** (clock_digits - 2))
            fits &= ~np.isnan(_packed_days(20_000_000 + days))
            if fits.all() and len(np.unique(days)) >= least_days:
                return True
        return False

    def _from_numbers(self, cells: Cells) -> Seconds:
        matrix = read_numbers(cells, _ADVICE)
        if matrix.shape[1] != 1 or pa.types.is_boolean(cells.values.type):
            raise cells.error(0, f"{cells.shown(0)} is not a time. {_ADVICE}")
        numbers = matrix[:, 0].astype(np.float64)
        known = ~np.isnan(numbers)
        if not known.any():
            return numbers
        for unit, unpack in ("yyyymmdd", _packed_days), ("yyyymmddhh", _packed_hours):
            if self.unit in (None, unit):
                days = unpack(numbers)
                if self.unit or not np.isnan(days[known]).any():
                    self.unit = unit
                    problem = "is no date, unlike the numbers above it."
                    _require(~np.isnan(days) | ~known, cells, problem)
                    return np.round(days * DAY)
        if self.unit is None:
            for clock_digits in 4, 6:
                if not np.isnan(_packed_days(numbers[known] // 10**clock_digits)).any():
                    problem = "is ambiguous: it could be epoch milliseconds, or a date and a clock."
                    _require(~known, cells, problem)
        # Each unit has a range of its own for the years from 1973 on.
        limits = [_LATEST_SECONDS * ticks for ticks in _TICKS.values()]
        units = np.searchsorted(limits, np.abs(np.nan_to_num(numbers)), "right")
        _require(units < len(limits), cells, "is not a time.")
        self.unit = self.unit or list(_TICKS)[units.max()]
        _require(
            (units == list(_TICKS).index(self.unit)) | ~known | (numbers == 0),
            cells,
            f"is ambiguous: the column's other numbers are epoch {_UNITS[self.unit]}, and this "
            "one is of another size.",
        )
        return numbers / _TICKS[self.unit]

    def _from_text(self, text: pa.Array, cells: Cells) -> Seconds:
        seconds = np.full(len(text), np.nan)
        for date in _DATES:
            matches = pc.extract_regex(text, f"^{_WEEKDAY}{date}{_CLOCK}$")
            if not len(rows := np.flatnonzero(is_filled(matches))):
                continue
            parts = matches.drop_null()
            year, month = _field(parts, "year"), _field(parts, "month")
            day = _field(parts, "day") if "<day>" in date else np.ones(len(parts))
            if date == _YEAR_LAST and self._first_part(day, month, cells, rows[0]) == "month":
                month, day = day, month
            seconds[rows] = _days(year, month, day) * DAY + _time_of_day(parts)
        for at in np.flatnonzero(np.isnan(seconds) & is_filled(text))[:1]:
            raise cells.error(at, f"{cells.shown(at)} {_fault(text[int(at)])} {_ADVICE}")
        return seconds

    def _first_part(self, left: Seconds, right: Seconds, cells: Cells, at: int) -> str:
        """Only a number above 12 tells the day from the month."""
        if self.first is None:
            if (left > 12).any() == (right > 12).any():
                problem = "is ambiguous: the day or the month could come first."
                raise cells.error(at, f"{cells.shown(at)} {problem} {_ADVICE}")
            self.first = "day" if (left > 12).any() else "month"
        return self.first


def parse_time(value: object, flag: str) -> float:
    """The time that a setting gives: as text, a number, a date or a datetime."""
    is_typed = isinstance(value, datetime.date | int | float | np.number)
    table = ArrowTable(pa.table({flag: [value if is_typed else str(value)]}), flag)
    cells = Cells(next(table.read([0]))[1][0], table, 0, np.ones(1, np.int64))
    try:
        seconds = float(TimeReader().read(cells)[0])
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
    text = pc.utf8_lower(values.drop_null())
    starts = "|".join(date.replace("?P<", "?P<" + "_" * at) for at, date in enumerate(_DATES))
    matches = pc.match_substring_regex(
        text, rf"^{_WEEKDAY}(?:{starts}|\d\d?/\d\d?/\d\d)(?:$|[t ,:]+\d)"
    )
    return bool(2 * (pc.sum(matches).as_py() or 0) > len(text))


def _seconds(timestamps: pa.Array) -> Seconds:
    ticks = _TICKS[timestamps.type.unit]
    whole, rest = np.divmod(timestamps.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    return np.where(is_filled(timestamps), whole + rest / ticks, np.nan)


def _field(parts: pa.StructArray, name: str) -> Seconds:
    """A part of a date as a number: 0 if it is absent, and 1 for January."""
    text = parts.field(name)
    named = pc.index_in(text, pa.array(["", *_MONTHS])).cast(pa.string())
    return np.asarray(pc.coalesce(named, text).cast(pa.float64()))


def _time_of_day(parts: pa.StructArray) -> Seconds:
    """In UTC, so it may fall outside the day."""
    hour, half = _field(parts, "hour"), np.asarray(parts.field("half"))
    hour = np.where((half == "") | (hour > 12), hour, hour % 12 + 12 * (half == "pm"))
    zone = 60 * _field(parts, "zone_hour") + _field(parts, "zone_minute")
    zone = np.where(np.asarray(parts.field("sign")) == "-", -zone, zone)
    return 60 * (60 * hour + _field(parts, "minute") - zone) + _field(parts, "second")


def _days(year: Seconds, month: Seconds, day: Seconds) -> Seconds:
    """Since 1970, with NaN for a date that does not exist."""
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day % 1 == 0) & (abs(year) < 10_000)
    months: Any = np.where(exists, 12 * (year - 1970) + month - 1, 0).astype("i8").astype("M8[M]")
    start, end = (first.astype("M8[D]").astype(np.int64) for first in (months, months + 1))
    return np.where(exists & (day <= end - start), start + day - 1, np.nan)


def _packed_days(numbers: Seconds) -> Seconds:
    """The days that numbers such as 20240131 stand for, with NaN for any other number."""
    days = _days(numbers // 10_000, numbers // 100 % 100, numbers % 100)
    return np.where((numbers > 1800_00_00) & (numbers < 2200_00_00), days, np.nan)


def _packed_hours(numbers: Seconds) -> Seconds:
    """Likewise for 2024013109. As epoch seconds these are after 2030, and 1 in 100 has the form."""
    hours = numbers % 100
    fits = (numbers > 1950_00_00_00) & (numbers < 2100_00_00_00) & np.isin(hours, range(24))
    return np.where(fits, _packed_days(numbers // 100) + hours / 24, np.nan)


def _fault(text: pa.Scalar) -> str:
    for pattern, fault in (
        (r"^\d\d?[-/.]\w+[-/.]\d\d($|\D)", "is ambiguous: its year has only two digits."),
        (r":\d\d ?([ap]m )?[a-z]{3,5}$", "is ambiguous: a zone's letters can mean several zones."),
    ):
        if pc.match_substring_regex(text, pattern).as_py():
            return fault
    return "is not a time."


def _require(is_right: NDArray[np.bool_], cells: Cells, problem: str) -> None:
    for at in np.flatnonzero(~is_right)[:1]:
        raise cells.error(at, f"{cells.shown(at)} {problem} {_ADVICE}")
