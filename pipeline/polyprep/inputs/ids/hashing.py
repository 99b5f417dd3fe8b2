"""A hash table over byte strings that stay where they are, at 8 to 16 bytes a key.

Arrow's own joins copy the keys and rebuild their table for each batch that they are asked about.
Key `i` is `data[offsets[i] : offsets[i + 1]]`, or the i-th 8 bytes if `offsets` is empty.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.core.compiled import inlined, kernel
from polyprep.inputs.ids.keys import PackedIds

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]
Slots = NDArray[np.uint32]

_EMPTY = 2**32 - 1
_RUN = 256
_STEP = 2**20


@dataclass(frozen=True)
class HashTable:
    keys: PackedIds
    slots: Slots

    @classmethod
    def of(cls, keys: PackedIds) -> tuple["HashTable", tuple[int, int] | None]:
        """The table and, if a key is repeated, the first two places that have one key."""
        # Half the slots stay empty, since each collision misses the cache.
        table = cls(keys, np.full(1 << (2 * len(keys)).bit_length(), _EMPTY, np.uint32))
        repeat = None
        for start in range(0, len(keys), _STEP):
            earlier = table.find(keys.part(start, start + _STEP), insert_from=start)
            if repeat is None and len(repeated := np.flatnonzero(earlier >= 0)):
                repeat = int(earlier[repeated[0]]), start + int(repeated[0])
        return table, repeat

    def find(self, asked: PackedIds, insert_from: int = -1) -> NDArray[np.int64]:
        held, found = self.keys, np.empty(len(asked), np.int64)
        probe(self.slots, held.data, held.offsets, asked.data, asked.offsets, found, insert_from)
        return found


def partitions_of(keys: PackedIds, count: int) -> NDArray[np.uint16]:
    """For each key, a number below `count` that depends on the key alone."""
    numbers = np.empty(len(keys), np.uint16)
    _fill_partitions(keys.data, keys.offsets, count, numbers)
    return numbers


@inlined
def _span(offsets: Offsets, key: int) -> tuple[int, int]:
    return (offsets[key], offsets[key + 1]) if len(offsets) else (8 * key, 8 * key + 8)


@inlined
def _hash(data: Bytes, start: int, stop: int) -> np.uint64:
    """FNV-1a, then a mix, since ids often differ only in their last bytes."""
    code = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        code = (code ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
    return (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


@inlined
def _first_slot(slots: Slots, data: Bytes, start: int, stop: int) -> int:
    return int(np.int64(_hash(data, start, stop) >> np.uint64(24))) & (len(slots) - 1)


@kernel
def _fill_partitions(data: Bytes, offsets: Offsets, count: int, out: NDArray[np.uint16]) -> None:
    """From bits of the hash that choose no slot, so that a partition's keys do not crowd."""
    for key in range(len(out)):
        start, stop = _span(offsets, key)
        out[key] = (np.int64(_hash(data, start, stop) & np.uint64(2**24 - 1)) * count) >> 24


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
        # The next three loops only fetch each first slot, its key's offset and its key's bytes.
        # Such loads do not wait for each other, so their cache misses overlap.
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
