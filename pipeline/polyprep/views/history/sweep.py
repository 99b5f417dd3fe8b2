"""One pass over events and rows, both in the order of key and time, gives every row's history.

For each half-life a key has a count, and for each column a weight and a mean, which fade between
events. Keeping the mean, and not a fading sum, keeps it exact however long ago its events were.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyprep.core.arrays import Floats, Keys, Positions, Singles
from polyprep.core.compiled import inlined, kernel
from polyprep.views.history.events import Events

LANES = 8  # the most half-lives, with all time as one. A fixed number lets the loops vectorise
NEVER = -1.0  # the time since an event that has not happened
# What is known of a key: its counts, two times, and for each column its means, sums and last value.
SINCE_LAST, SINCE_FIRST, FIRST_COLUMN = LANES, LANES + 1, LANES + 2
MEANS, SUMS, LAST, PER_COLUMN = 0, LANES, 2 * LANES, 2 * LANES + 1
LARGEST = float(np.finfo(np.float32).max)


class _State(NamedTuple):
    """What is known of the present key, and how it is shown."""

    key: Keys  # (1,)
    span: Floats  # the times of its first and last event
    counts: Floats  # (LANES,)
    # (columns, 3, LANES): the weights; the means; the last value, its time, and its events' count.
    columns: Floats
    rates: Floats  # (LANES,): how fast each lane fades, which is 0 for all time
    time_scale: float
    picked: Positions


class Sweep:
    """A `Reader` of histories. `picked` says which of the figures above become its channels."""

    def __init__(
        self,
        batches: Iterator[Events],
        columns: int,
        half_lives: list[float],
        time_scale: float,
        picked: list[int],
    ) -> None:
        rates = np.zeros(LANES)
        rates[: len(half_lives)] = -math.log(2) / np.array(half_lives)
        blank = np.zeros(1, np.uint64), np.zeros(2), np.zeros(LANES), np.zeros((columns, 3, LANES))
        self._state = _State(*blank, rates, time_scale, np.array(picked))
        self._batches, self._is_last = batches, False
        self._events, self._at = Events.zeros(0, columns), 0

    def __call__(self, keys: Keys, times: Floats) -> Singles:
        out, row = np.empty((len(keys), len(self._state.picked)), np.float32), 0
        while True:
            self._at, row = _sweep(
                self._state, self._events, self._at, self._is_last, keys, times, row, out
            )
            if row == len(keys):
                return out
            if (events := next(self._batches, None)) is None:
                self._is_last = True
            else:
                self._events, self._at = events, 0


@kernel
def _sweep(
    known: _State,
    events: Events,
    at: int,
    is_last: bool,
    keys: Keys,
    times: Floats,
    first_row: int,
    out: Singles,
) -> tuple[int, int]:
    """Go on until the rows end, or more events are needed, and return where it stopped in each."""
    key, span, counts, state, rates, time_scale, picked = known
    event_keys, event_times, values = events
    columns, ever = len(state), LANES - 1
    fade, figures = np.ones(LANES), np.zeros(FIRST_COLUMN + PER_COLUMN * columns)
    for row in range(first_row, len(keys)):
        if keys[row] != key[0]:
            key[0], counts[:], state[:] = keys[row], 0, 0
        while at < len(event_keys) and event_keys[at] < key[0]:
            at += 1
        while at < len(event_keys) and event_keys[at] == key[0] and event_times[at] < times[row]:
            time = event_times[at]
            if counts[ever] == 0:
                span[0] = span[1] = time
            for lane in range(ever):
                fade[lane] = _faded(rates[lane] * (time - span[1]))
            span[1] = time
            for lane in range(LANES):
                counts[lane] = counts[lane] * fade[lane] + 1
            for column in range(columns):
                value = np.float64(values[at, column])
                if math.isnan(value):
                    for lane in range(LANES):
                        state[column, 0, lane] *= fade[lane]
                    continue
                for lane in range(LANES):
                    weight = state[column, 0, lane] * fade[lane] + 1
                    state[column, 0, lane] = weight
                    state[column, 1, lane] += (value - state[column, 1, lane]) / weight
                # Events at one time have no order, so the last value is their mean.
                ties = state[column, 2, 2] + 1 if state[column, 2, 1] == time else 1.0
                last = state[column, 2, 0]
                state[column, 2, 0] = value if ties == 1 else last + (value - last) / ties
                state[column, 2, 1], state[column, 2, 2] = time, ties
            at += 1
        if at == len(event_keys) and not is_last:
            return at, row
        age, has_past = times[row] - span[1], counts[ever] > 0
        for lane in range(LANES):
            fade[lane] = _faded(rates[lane] * age) if has_past else 1.0
            figures[lane] = counts[lane] * fade[lane]
        figures[SINCE_LAST] = age * time_scale if has_past else NEVER
        figures[SINCE_FIRST] = (times[row] - span[0]) * time_scale if has_past else NEVER
        for column in range(columns):
            first = FIRST_COLUMN + PER_COLUMN * column
            for lane in range(LANES):
                mean = state[column, 1, lane]
                figures[first + MEANS + lane] = mean
                total = mean * state[column, 0, lane] * fade[lane]
                figures[first + SUMS + lane] = min(max(total, -LARGEST), LARGEST)
            figures[first + LAST] = state[column, 2, 0]
        for channel in range(len(picked)):
            out[row, channel] = figures[picked[channel]]
    return at, len(keys)


@inlined
def _faded(exponent: float) -> float:
    """Under 2⁻⁶⁴ a weight counts as none, which saves time and keeps subnormal numbers away."""
    if exponent == 0:
        return 1.0
    return math.exp(exponent) if exponent > -44.4 else 0.0
