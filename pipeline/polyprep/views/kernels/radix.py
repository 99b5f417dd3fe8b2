"""A stable radix sort for a matrix's keys, which are row·2³² + column.

numpy's sort takes several times as long on some processors, and its stable one on all of them.
This one looks only at the bits that the keys use. Its first pass cuts them into buckets that fit
in the cache, and each bucket is then sorted there, from its lowest digit up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.compiled import inlined, kernel
from polyprep.views.kernels.ingest import SHIFT

Weights = NDArray[np.float32] | None
_ONE, _COLUMN = np.uint64(1), np.uint64(2**32 - 1)
_DIGIT_BITS = 11
_BUCKET_BITS = 14  # a bucket of this many keys, and its copy, fit in the second-level cache
_COARSE_BITS, _FINE_BITS = 10, 8


def sort_keys(keys: Keys, weights: Weights = None) -> None:
    """Sort in place, with each weight following its key. It takes as much memory again."""
    if len(keys):
        # numpy asks for huge pages, which scattered writes need.
        spare_weights = None if weights is None else np.empty_like(weights)
        _sort(keys, weights, np.empty_like(keys), spare_weights)


@inlined
def _bit_length(value: Any) -> int:
    length, rest = 0, np.uint64(value)
    while rest:
        length, rest = length + 1, rest >> _ONE
    return length


@kernel
def _distribute(
    keys: Keys, weights: Weights, out: Keys, out_weights: Weights, lowest: int, bits: int
) -> NDArray[np.uint64]:
    """Copy the keys to `out` in the order of one digit. Returns where each value's keys end."""
    shift, mask = np.uint64(lowest), np.uint64((1 << bits) - 1)
    places, total = np.zeros(1 << bits, np.uint64), np.uint64(0)
    for i in range(len(keys)):
        places[keys[i] >> shift & mask] += _ONE
    for value in range(len(places)):
        places[value], total = total, total + places[value]
    for i in range(len(keys)):
        digit = keys[i] >> shift & mask
        place = places[digit]
        out[place], places[digit] = keys[i], place + _ONE
        if weights is not None and out_weights is not None:
            out_weights[place] = weights[i]
    return places


@kernel
def _sort(keys: Keys, weights: Weights, spare: Keys, spare_weights: Weights) -> None:
    least, most, columns = keys[0], keys[0], np.uint64(0)
    for i in range(len(keys)):
        least, most, columns = min(least, keys[i]), max(most, keys[i]), columns | keys[i]
    first_row, width = least >> SHIFT, np.uint64(_bit_length(columns & _COLUMN))
    for i in range(len(keys)):  # close the gap between row and column
        keys[i] = ((keys[i] >> SHIFT) - first_row) << width | keys[i] & _COLUMN

    bits = _bit_length((most >> SHIFT) - first_row) + int(width)
    top = min(_bit_length(len(keys) >> _BUCKET_BITS), _DIGIT_BITS, bits)
    rest, start = bits - top, 0
    passes = -(-rest // _DIGIT_BITS)
    digit = -(-rest // max(passes, 1))
    for stop in _distribute(keys, weights, spare, spare_weights, min(rest, 63), top).view(np.int64):
        now, free = spare[start:stop], keys[start:stop]
        carried = None if spare_weights is None else spare_weights[start:stop]
        free_weights = None if weights is None else weights[start:stop]
        for number in range(passes):
            _distribute(now, carried, free, free_weights, number * digit, digit)
            now, free, carried, free_weights = free, now, free_weights, carried
        out = keys[start:stop]
        for i in range(len(out)):
            out[i] = ((now[i] >> width) + first_row) << SHIFT | now[i] & (_ONE << width) - _ONE
            if weights is not None and carried is not None:
                weights[start + i] = carried[i]
        start = stop


@kernel
def order_by_column(
    keys: Keys, weights: Weights, spare: Keys, spare_weights: Weights, columns: int
) -> None:
    """A stable sort by the top 18 bits of the columns alone, of which there are `columns`."""
    low, start = max(_bit_length(columns) - _COARSE_BITS - _FINE_BITS, 0), 0
    stops = _distribute(keys, weights, spare, spare_weights, low + _FINE_BITS, _COARSE_BITS)
    for stop in stops.view(np.int64):
        carried = None if spare_weights is None else spare_weights[start:stop]
        out_weights = None if weights is None else weights[start:stop]
        _distribute(spare[start:stop], carried, keys[start:stop], out_weights, low, _FINE_BITS)
        start = stop
