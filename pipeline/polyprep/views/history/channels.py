"""The channels of a history, and their names."""

import math
from collections.abc import Iterator

from polyprep.core.times import DAY, TimeUnit
from polyprep.store.records import EventsRecord
from polyprep.views.history import sweep

_SECONDS = {"1h": DAY / 24, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "120d": 120 * DAY}
_SECONDS |= {"1y": 365 * DAY, "4y": 1461 * DAY}
_FEW_STEPS = 3**7


def choose_half_lives(unit: TimeUnit | None, span: float) -> dict[str, float]:
    """By name. All time is always added to them.

    Those of dates are fixed, so that no later event can change an earlier row. Steps may be of any
    size, so many of them get half-lives up to the `span` of the training period.
    """
    if unit != "step":
        return dict(_SECONDS)
    lives = [3.0**power for power in range(len(_SECONDS))]
    if span > _FEW_STEPS or 0 < span < 1:
        longest = math.ceil(math.log(span, 4))
        lives = [4.0 ** (longest - power) for power in range(len(_SECONDS))][::-1]
    return {f"{life:.12g} step{'s' * (life != 1)}": life for life in lives}


def time_scale(unit: TimeUnit | None) -> float:
    """What turns a length of time into the days, or steps, that a history shows."""
    return 1.0 if unit == "step" else 1 / DAY


def channels(
    events: EventsRecord, half_lives: dict[str, float], unit: TimeUnit | None
) -> Iterator[tuple[str, int]]:
    """Each channel's name, and its place among the sweep's figures."""
    ascending = sorted(half_lives, key=half_lives.__getitem__)
    lanes = {f" ({name})": lane for lane, name in enumerate(ascending)} | {"": sweep.LANES - 1}
    # A mean over a very short half-life is the last value again. A sum is a mean times a count, so
    # a few are enough.
    averaged = dict(list(lanes.items())[-6:])
    summed = dict(list(lanes.items())[1:4:2]) | {"": sweep.LANES - 1}
    yield from ((f"count{life}", lane) for life, lane in lanes.items())
    if events.dated:
        units = "steps" if unit == "step" else "days"
        yield f"{units} since last", sweep.SINCE_LAST
        yield f"{units} since first", sweep.SINCE_FIRST
    for place, (column, is_flag) in enumerate(zip(events.columns, events.flags, strict=True)):
        first = sweep.FIRST_COLUMN + sweep.PER_COLUMN * place
        yield from ((f"mean {column}{s}", first + sweep.MEANS + at) for s, at in averaged.items())
        if not (is_flag and events.dated):
            yield from ((f"sum {column}{s}", first + sweep.SUMS + at) for s, at in summed.items())
        if events.dated:
            yield f"last {column}", first + sweep.LAST
