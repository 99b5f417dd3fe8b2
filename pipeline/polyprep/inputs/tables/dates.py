"""How dates are spelled: written out, as `31 Jan 2024 9:30 pm CET`, or packed, as 20240131.

A column has few distinct days and zones, so the standard library reads each of them once.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.tables.table import Cells, is_filled, matches

Seconds = NDArray[np.float64]
DateOrder = Literal["day", "month"]  # which comes first in 01/02/2024

YEAR = r"(?:1[89]\d\d|2[01]\d\d|9999)"
# A date, and perhaps a clock and a zone. `Wed Jan 31 21:30:00 PST 2024` has its year at the end.
_PARTS = (
    r"(?is)^(?P<date>.*?)(?:(?:t|[ ,:_]+|,? at )(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?(?:\pZ?(?P<half>[ap])\.?m\b\.?)?"
    r" ?(?P<zone>.*?)(?P<year> \d{4})?)?$"
)
_CLOCK_PARTS = "hour", "minute", "second"
_DATES = "%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y %m", "%b %Y"
_YEAR_LAST = {"day": "%d %m %Y", "month": "%m %d %Y"}
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_OFFSET = re.compile(r"(?i)(?:utc|gmt)?([-+])([01]?\d):?([0-5]\d)?(?: ?[\[(a-z].*)?")
# Hours east of UTC. CST, IST and the like are left out, since each names several zones.
_ZONES = {
    **{"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10},
    **{"AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7},
    **{"PDT": -7, "PST": -8},
}

_MONTH, _DAY, _HOUR = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:[01]\d|2[0-3])"
_CLOCK = rf"{_HOUR}(?:[0-5]\d(?:[0-5]\d(?:\d\d\d)?)?)?"
_DAY_AND_MONTH = rf"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}|[1-9]{_DAY})"
_RECENT_YEAR = r"(?:19[5-9]|20\d)\d"  # An earlier date with an hour looks like epoch seconds.
# Dates that are packed into one number.
PACKINGS = {
    "year first": rf"^(?:{YEAR}{_MONTH}{_DAY}|{_RECENT_YEAR}{_MONTH}{_DAY}{_CLOCK})$",
    "months": rf"^{_RECENT_YEAR}{_MONTH}$",
    "year last": rf"^{_DAY_AND_MONTH}(?:19\d\d|20\d\d|9999)$",
}
# Those that need --date-format: an example of it, how many days make it likely, and the pattern.
_AMBIGUOUS = (
    ("%y%m%d%H", 1, rf"^(?P<day>\d\d{_MONTH}{_DAY}){_HOUR}$"),
    ("%y%m%d%H%M", 3, rf"^(?P<day>\d\d{_MONTH}{_DAY}){_CLOCK}$"),
    ("%d%m%y", 8, rf"^(?P<day>{_DAY_AND_MONTH}\d\d)$"),
    ("%d%m%Y%H%M", 3, rf"^(?P<day>{_DAY_AND_MONTH}{YEAR}){_CLOCK}$"),
    ("%Y%j", 3, r"^(?P<day>(?:19|20)\d\d(?:[0-2]\d\d|3[0-6]\d))$"),
)


def from_text(text: pa.Array, order: DateOrder) -> Seconds:
    """Seconds since 1970, with NaN for a cell that is no time."""
    parts = pc.extract_regex(text.fill_null(""), _PARTS)
    dates = pc.binary_join_element_wise(parts.field("date"), parts.field("year"), "")
    clock = (pc.replace_substring(parts.field(name), ",", ".") for name in _CLOCK_PARTS)
    hour, minute, second = (np.asarray(pc.utf8_lpad(part, 1, "0").cast("f8")) for part in clock)
    half = np.asarray(pc.utf8_lower(parts.field("half")))
    hour = np.where((half == "") | (hour > 12), hour, hour % 12 + 12 * (half == "p"))
    seconds = (
        _read_distinct(dates, partial(_midnight, order=order)) + 60 * (60 * hour + minute) + second
    )
    zones = parts.field("zone").dictionary_encode()
    for number, zone in enumerate(zones.dictionary.to_pylist()):
        rows = (zones.indices.to_numpy() == number) & ~np.isnan(seconds)
        seconds[rows] = _in_utc(seconds[rows], zone)
    return np.asarray(seconds)


def from_format(text: pa.Array, date_format: str) -> Seconds:
    """Seconds since 1970, with NaN for a cell that does not fit the `strptime` format."""
    date_format = date_format.replace("%-", "%").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    try:
        example = datetime(2001, 2, 3, tzinfo=UTC).strftime(date_format)
        if datetime.strptime(example, date_format).year != 2001:
            raise ValueError("it has no year")
    except (ValueError, re.error) as error:
        raise InputError(
            f"Cannot use --date-format {date_format!r}: {error}. Write it as for strptime, such as "
            "%d/%m/%Y or '%m/%d/%y %H:%M'."
        ) from None
    if example.isdigit() and "%f" not in date_format:  # As a number, 01022024 loses its zero.
        text = pc.utf8_lpad(text, len(example), "0")
    return _read_distinct(text.fill_null(""), partial(_moment, formats=[date_format]))


def from_timestamps(timestamps: pa.Array) -> Seconds:
    ticks = np.timedelta64(1, "s") // np.timedelta64(1, timestamps.type.unit)
    whole, rest = np.divmod(timestamps.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    return np.where(is_filled(timestamps), whole + rest / ticks, np.nan)


def find_packing(digits: pa.Array, cells: Cells) -> str | None:
    """The one of `PACKINGS` that most of the cells' `digits` have, or None if they count time."""
    distinct = pc.unique(digits.filter(matches(digits, "[1-9]")))
    for packing, pattern in PACKINGS.items():
        if 2 * matches(distinct, pattern).sum() > len(distinct):
            return packing
    for example, least_days, pattern in _AMBIGUOUS:
        # Counts have such a form now and then, but not all of them, day after day.
        found = pc.extract_regex(distinct, pattern)
        if not found.null_count and len(pc.unique(found.field("day"))) >= least_days:
            kind = "whose year has only two digits" if "%y" in example else "without separators"
            cells.refuse(
                is_filled(cells.values),
                f"is ambiguous: it could be a date {kind}, or count seconds or steps. Say which, "
                f"as in --date-format {example}, or %s for a count.",
            )
    return None


def with_separators(digits: pa.Array, packing: str) -> pa.Array:
    """20240131 as 2024-01-31 00:00:00.000, and 1022024 as 1/02/2024."""
    if packing == "year last":
        return pc.replace_substring_regex(digits, r"^(..?)(..)(....)$", r"\1/\2/\3")
    if packing == "months":
        return pc.replace_substring_regex(digits, r"^(....)(..)$", r"\1-\2-01")
    fields = r"^(....)(..)(..)(..)(..)(..)(...)$", r"\1-\2-\3 \4:\5:\6.\7"
    return pc.replace_substring_regex(pc.utf8_rpad(digits, 17, "0"), *fields)


def _read_distinct(text: pa.Array, read: Callable[[str], float]) -> Seconds:
    encoded = text.dictionary_encode()
    distinct = np.array([*map(read, encoded.dictionary.to_pylist())], float)
    return np.asarray(distinct[encoded.indices.to_numpy()])


@lru_cache(2**16)
def _midnight(date: str, order: DateOrder) -> float:
    """`Wed, Jan 31st, 2024` is tidied to `jan 31 2024`, so that a few formats cover all dates."""
    date = _WEEKDAY_OR_ORDINAL.sub("", date.lower())
    if not re.fullmatch(r"[-/., \da-z]*", date) or re.fullmatch(r"\d+[.,]\d+", date):
        return np.nan
    words = [word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[a-z]+", date)]
    return _moment(" ".join(words), [_YEAR_LAST[order], *_DATES])


def _moment(text: str, formats: list[str]) -> float:
    for date_format in formats:
        with suppress(ValueError):
            moment = datetime.strptime(text, date_format)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan


def _in_utc(seconds: Seconds, zone: str) -> Seconds:
    """An offset counts before a name beside it. NaN if the zone is unknown."""
    if offset := _OFFSET.fullmatch(zone):
        return seconds - int(f"{offset[1]}60") * (60 * int(offset[2]) + int(offset[3] or 0))
    if (hours := _ZONES.get(zone.partition("[")[0].upper() or zone)) is not None:
        return seconds - 3600 * hours
    whole, fraction = np.divmod(seconds, 1)
    with suppress(pa.ArrowInvalid):
        local = pa.array(whole.astype(np.int64), pa.timestamp("s"))
        placed = pc.assume_timezone(
            local, zone.strip("[]"), ambiguous="earliest", nonexistent="latest"
        )
        return from_timestamps(placed) + fraction
    return seconds * np.nan
