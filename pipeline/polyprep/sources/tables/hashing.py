"""A hash table over byte strings that stay where they are, at 8 to 16 bytes a key.

Arrow's own joins copy the keys and rebuild their table for each batch that they are asked about.
Key `i` is `data[offsets[i] : offsets[i + 1]]`, or the i-th 8 bytes if `offsets` is empty.
"""

import numpy as np
from numpy.typing import NDArray

from polyprep.kernels import inlined, kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]
Slots = NDArray[np.uint32]

_EMPTY = 2**32 - 1
_RUN = 256


def slot_count(keys: int) -> int:
    """A power of two that leaves half the slots empty, since each collision misses the cache."""
    return 1 << (2 * keys).bit_length()


def empty_slots(keys: int) -> Slots:
    return np.full(slot_count(keys), _EMPTY, np.uint32)


@inlined
def _span(offsets: Offsets, key: int) -> tuple[int, int]:
    return (offsets[key], offsets[key + 1]) if len(offsets) else (8 * key, 8 * key + 8)


@inlined
def _first_slot(slots: Slots, data: Bytes, start: int, stop: int) -> int:
    """FNV-1a, then a mix, since ids often differ only in their last bytes."""
    code = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        code = (code ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
    code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(code >> np.uint64(24))) & (len(slots) - 1)


@inlined
def _is_key(data: Bytes, offsets: Offsets, key: int, other: Bytes, start: int, stop: int) -> bool:
    first, last = _span(offsets, key)
    if last - first != stop - start:
        return False
    differences = 0
    for at in range(stop - start):
        differences |= data[first + at] ^ other[start + at]
    return differences == 0


@kernel
def probe(
    slots: Slots,
    data: Bytes,
    offsets: Offsets,
    asked: Bytes,
    asked_offsets: Offsets,
    found: NDArray[np.int64],
    insert_from: int,
) -> None:
    """Set `found` to the number of each asked key, or to -1 if it is absent.

    If `insert_from` is not negative, absent keys are entered, numbered from there on.
    """
    firsts = np.empty(_RUN, np.int64)
    for run in range(0, len(found), _RUN):
        count = min(_RUN, len(found) - run)
        for at in range(count):
            start, stop = _span(asked_offsets, run + at)
            firsts[at] = _first_slot(slots, asked, start, stop)
        # These loads do not wait for each other, so their cache misses overlap.
        for at in range(count):
            found[run + at] = slots[firsts[at]]
        for at in range(count):
            if found[run + at] != _EMPTY:
                found[run + at] = _span(offsets, found[run + at])[0]
        for at in range(count):
            if found[run + at] < len(data):
                found[run + at] = data[found[run + at]]
        for at in range(count):
            start, stop = _span(asked_offsets, run + at)
            slot = firsts[at]
            while slots[slot] != _EMPTY and not _is_key(
                data, offsets, slots[slot], asked, start, stop
            ):
                slot = (slot + 1) & (len(slots) - 1)
            found[run + at] = -1 if slots[slot] == _EMPTY else np.int64(slots[slot])
            if slots[slot] == _EMPTY and insert_from >= 0:
                slots[slot] = insert_from + run + at
