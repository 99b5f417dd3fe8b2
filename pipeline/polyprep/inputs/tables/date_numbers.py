"""Dates that are written as one number, such as 20240131, and how to tell them from counts."""

import pyarrow as pa
import pyarrow.compute as pc

from polyprep.inputs.tables.date_text import YEAR
from polyprep.inputs.tables.table import Cells, is_filled, matches

_MONTH, _DAY, _HOUR = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:[01]\d|2[0-3])"
_CLOCK = rf"{_HOUR}(?:[0-5]\d(?:[0-5]\d(?:\d\d\d)?)?)?"
_DAY_AND_MONTH = rf"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}|[1-9]{_DAY})"
_RECENT_YEAR = r"(?:19[5-9]|20\d)\d"  # An earlier date with an hour looks like epoch seconds.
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
