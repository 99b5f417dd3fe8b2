"""Times as a store keeps them, which is as numbers, and as the user wrote them."""

import re
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError

TimeUnit = Literal["date", "step"]  # seconds since 1970, or the user's own numbers
DAY = 86_400.0
_UNIT_SECONDS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": DAY, "week": 7 * DAY}
_UNIT_SECONDS |= {"month": 30.4375 * DAY, "year": 365.25 * DAY}
_SHORT_UNITS = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "hr": "hour"}
_SHORT_UNITS |= {"d": "day", "w": "week", "mo": "month", "y": "year"}


def as_given(times: Floats, unit: TimeUnit | None) -> NDArray[Any]:
    """Dates as datetime64, and other times as the numbers that they are."""
    return np.round(times * 1e6).astype("datetime64[us]") if unit == "date" else times


def format_time(time: float, unit: TimeUnit | None) -> str:
    if unit != "date":
        return f"{time:.12g}"
    return str(np.datetime64(round(time), "s")).replace("T", " ").removesuffix(" 00:00:00")


def just_after(times: ArrayLike, whole_days: bool) -> Floats:
    """The next midnight after dates with no time of day, and else the next second or step."""
    return np.asarray(np.add(times, DAY) if whole_days else np.floor(times) + 1)


def parse_duration(given: object, unit: TimeUnit | None, flag: str, span: float = 0) -> float:
    """A length of time, from text such as `30d`, or from a number where times are steps.

    Steps that `span` more than that many seconds are taken to be seconds.
    """
    text = f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given)
    match = re.fullmatch(r"(\d+(?:\.\d*)?) ?([a-z]*)", text.strip().lower())
    name = match and _SHORT_UNITS.get(match[2], match[2].removesuffix("s"))
    if match and (float(match[1]) == 0 or (name in ("", "step") and unit != "date")):
        return float(match[1])
    if match and name in _UNIT_SECONDS:
        seconds = float(match[1]) * _UNIT_SECONDS[name]
        if unit != "step" or seconds < span:
            return seconds
    wanted = (
        "a number of the data's own steps, such as 3"
        if unit == "step"
        else ("a number and a unit, such as 30d. The units are s, min, h, d, w, mo and y")
    )
    raise InputError(f"{flag} is {text!r}, and must be {wanted}.")
