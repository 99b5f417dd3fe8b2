"""Putting events or rows in the order of their keys, and within a key of their times."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Keys
from polyprep.core.compiled import kernel

_DIGIT_BITS, _SHORT = 11, 48


def pair_keys(first: NDArray[np.integer], second: NDArray[np.integer]) -> Keys:
    return np.asarray(first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint64))


def in_order(keys: Keys, times: Floats | None) -> NDArray[np.uint32]:
    """The stable order by key and then time, of fewer than 2³² of them."""
    sorted_keys, order = _by_key(np.array(keys, np.uint64))
    if times is not None:
        _by_time(sorted_keys, np.take(times, order), order)
    return order


@kernel
def _by_key(keys: Keys) -> tuple[Keys, NDArray[np.uint32]]:
    """A radix sort, which skips the bits that all keys share. It overwrites `keys`."""
    count, varying = len(keys), np.uint64(0)
    order = np.empty(count, np.uint32)
    for at in range(count):
        varying |= keys[at] ^ keys[0]
        order[at] = at
    moved_keys, moved_order = np.empty_like(keys), np.empty_like(order)
    shift, mask = 0, np.uint64(2**_DIGIT_BITS - 1)
    while shift < 64:
        low = np.uint64(shift)
        if not varying >> low & np.uint64(1):
            shift += 1
            continue
        starts = np.zeros(2**_DIGIT_BITS, np.int64)
        for at in range(count):
            starts[keys[at] >> low & mask] += 1
        total = 0
        for digit in range(len(starts)):
            starts[digit], total = total, total + starts[digit]
        for at in range(count):
            own = keys[at] >> low & mask
            moved_keys[starts[own]], moved_order[starts[own]] = keys[at], order[at]
            starts[own] += 1
        keys, moved_keys, order, moved_order = moved_keys, keys, moved_order, order
        shift += _DIGIT_BITS
    return keys, order


@kernel
def _by_time(keys: Keys, times: Floats, order: NDArray[np.uint32]) -> None:
    """Sort each key's part of `order`. Most keys have few events, and many come in order."""
    start, is_sorted = 0, True
    for stop in range(1, len(keys) + 1):
        if stop < len(keys) and keys[stop] == keys[start]:
            is_sorted = is_sorted and times[stop - 1] <= times[stop]
            continue
        if not is_sorted and stop - start <= _SHORT:
            for at in range(start + 1, stop):
                time, place, to = times[at], order[at], at
                while to > start and times[to - 1] > time:
                    times[to], order[to] = times[to - 1], order[to - 1]
                    to -= 1
                times[to], order[to] = time, place
        elif not is_sorted:
            places = order[start:stop].copy()
            ranks = np.argsort(times[start:stop], kind="mergesort")
            for at in range(stop - start):
                order[start + at] = places[ranks[at]]
        start, is_sorted = stop, True
