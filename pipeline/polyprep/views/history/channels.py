"""The channels of a history, and their names."""

from collections.abc import Iterator

from polyprep.store.blueprint import TimeUnit
from polyprep.store.records import EventsRecord
from polyprep.store.times import DAY
from polyprep.views.history import sweep

# They are fixed, and not fitted, so that no later event can change an earlier row.
_SECONDS = {"1h": DAY / 24, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "120d": 120 * DAY}
_SECONDS |= {"1y": 365 * DAY, "4y": 1461 * DAY}
_STEPS = {f"{3**power} steps": 3.0**power for power in range(7)}


def default_half_lives(events: EventsRecord, unit: TimeUnit | None) -> dict[str, float]:
    """By name. All time is always added to them."""
    if not events.dated:
        return {}
    return dict(_STEPS if unit == "step" else _SECONDS)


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
