"""The loops of the graph and features stages.

An entry of the adjacency matrix is the key row·2³² + column, so sorting keys makes CSR order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.compiled import kernel
from polyprep.views.kernels.simd import decode, encode

SHIFT = np.uint64(32)
# What a sorted run's index has for each block. START and STOP are bytes of its file.
INDEX_COLUMNS = 6
FENCE, KEYS, FILE, START, STOP, SUM = range(INDEX_COLUMNS)
FLOAT32_MAX = float(np.finfo(np.float32).max)


@kernel
def pack_edges(
    out: Keys,
    sources: NDArray[Any],
    targets: NDArray[Any],
    counts: tuple[int, int],
    firsts: tuple[int, int],
    directions: tuple[bool, bool],
    drop_loops: bool,
) -> int:
    """Write each edge's keys, and return how many that made, or -1 if an id is out of range.

    For sources and then targets, `counts` has how many nodes there are, and `firsts` where they
    start in the matrix. `directions` says whether targets receive, and whether sources do.
    """
    count = 0
    for i in range(len(sources)):
        source, target = np.uint64(sources[i]), np.uint64(targets[i])  # negative ids become huge
        if source >= np.uint64(counts[0]) or target >= np.uint64(counts[1]):
            return -1
        if drop_loops and source == target:
            continue
        source, target = source + np.uint64(firsts[0]), target + np.uint64(firsts[1])
        if directions[0]:
            out[count] = target << SHIFT | source
            count += 1
        if directions[1]:
            out[count] = source << SHIFT | target
            count += 1
    return count


@kernel
def _compress_keys(out: NDArray[np.uint8], keys: Keys) -> int:
    """Write sorted keys at about five bytes each, and return how many bytes that took.

    The columns come first, at four bytes. Then each row is its gap from the one before, seven bits
    to a byte, where the top bit says that more follow. `out` needs nine bytes for each key.
    """
    columns, at, row = out[: 4 * len(keys)].view(np.uint32), 4 * len(keys), np.int64(0)
    for i in range(len(keys)):
        columns[i] = np.uint32(keys[i])
        gap = np.int64(keys[i] >> SHIFT) - row
        row += gap
        while gap > 127:
            out[at], at, gap = gap & 127 | 128, at + 1, gap >> 7
        out[at], at = gap, at + 1
    return at


@kernel
def _expand_keys(keys: Keys, data: NDArray[np.uint8]) -> None:
    """Fill `keys` from what `_compress_keys` wrote, which the caller has checked."""
    at, row = 4 * len(keys), np.int64(0)
    columns = data[:at].view(np.uint32)
    for i in range(len(keys)):
        shift = 0
        while data[at] > 127:
            row, at, shift = row + (np.int64(data[at] & 127) << shift), at + 1, shift + 7
        row, at = row + (np.int64(data[at]) << shift), at + 1
        keys[i] = np.uint64(row) << SHIFT | np.uint64(columns[i])


@kernel
def _sum_of(data: NDArray[np.uint8]) -> np.uint64:
    """Fletcher's checksum, on words. Calling a CRC's library for each block would take the GIL."""
    words, total, weighted = data.view(np.uint32), np.uint64(1), np.uint64(0)
    for i in range(len(words)):
        total += np.uint64(words[i])
        weighted += total
    return total << SHIFT ^ weighted


@kernel
def compress_blocks(out: NDArray[np.uint8], index: Keys, keys: Keys, weights: Any) -> int:
    """Write the blocks whose KEYS `index` has, fill in the rest of it, and return the bytes used.

    A block is its weights, if there are any, and then its compressed keys.
    """
    first = used = 0
    for block in index:
        start, stop = used, first + int(np.int64(block[KEYS]))
        if weights is not None:
            used += 4 * (stop - first)
            own = out[start:used].view(np.float32)
            for i in range(len(own)):
                own[i] = weights[first + i]
        used += _compress_keys(out[used:], keys[first:stop])
        while used % 4:  # so that the next block's columns are aligned
            out[used], used = 0, used + 1
        block[FENCE], block[START], block[STOP] = keys[first], start, used
        block[SUM], first = _sum_of(out[start:used]), stop
    return used


@kernel
def expand_blocks(keys: Keys, weights: Any, data: NDArray[np.uint8], index: Keys) -> bool:
    """The reverse of `compress_blocks`, for adjacent blocks. False if one of them is damaged."""
    first, base = 0, np.int64(index[0, START])
    for block in index:
        start, end = np.int64(block[START]) - base, np.int64(block[STOP]) - base
        if end > len(data) or _sum_of(data[start:end]) != block[SUM]:
            return False
        stop = first + int(np.int64(block[KEYS]))
        if weights is not None:
            own = data[start : start + 4 * (stop - first)].view(np.float32)
            for i in range(len(own)):
                weights[first + i] = own[i]
            start += own.nbytes
        _expand_keys(keys[first:stop], data[start:end])
        first = stop
    return True


@kernel
def drop_repeats(keys: Keys) -> int:
    """Move the distinct values of sorted `keys` to the front, and count them."""
    count = min(len(keys), 1)
    for i in range(1, len(keys)):
        key = keys[i]
        if key != keys[count - 1]:
            keys[count] = key
            count += 1
    return count


@kernel
def split_keys(keys: Keys) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint32]]:
    """Sorted keys as their columns, their distinct rows, and each row's number of entries."""
    distinct = min(len(keys), 1)
    for i in range(1, len(keys)):
        distinct += keys[i] >> SHIFT != keys[i - 1] >> SHIFT
    columns = np.empty(len(keys), np.uint32)
    rows, counts, at = np.empty(distinct, np.uint32), np.zeros(distinct, np.uint32), -1
    for i in range(len(keys)):
        row = np.uint32(keys[i] >> SHIFT)
        if at < 0 or row != rows[at]:
            at += 1
            rows[at] = row
        counts[at] += 1
        columns[i] = np.uint32(keys[i])
    return columns, rows, counts


@kernel
def column_moments(x: NDArray[Any]) -> NDArray[np.float64]:
    """Each column's mean and its sum of squared deviations.

    Values are taken relative to the first row, so that a large mean costs no precision.
    """
    origin = x[0].astype(np.float64)
    total, square = np.zeros(len(origin)), np.zeros(len(origin))
    for i in range(len(x)):
        row = x[i]
        for c in range(len(origin)):
            step = row[c] - origin[c]
            total[c] += step
            square[c] += step * step
    out = np.empty((2, len(origin)))
    for c in range(len(origin)):
        out[0, c], out[1, c] = origin[c] + total[c] / len(x), square[c] - total[c] ** 2 / len(x)
    return out


@kernel
def column_ranges(x: NDArray[Any]) -> NDArray[np.float64]:
    """Each column's least and greatest value."""
    low, high = x[0].copy(), x[0].copy()
    for i in range(len(x)):
        row = x[i]
        for c in range(len(low)):
            low[c], high[c] = min(low[c], row[c]), max(high[c], row[c])
    return np.stack((low, high)).astype(np.float64)


@kernel
def split_groups(out: NDArray[Any], x: NDArray[Any]) -> None:
    """Copy x to `out[group, row, channel in the group]`, with zeros after its last channel."""
    width = out.shape[2]
    for i in range(len(x)):
        for group in range(len(out)):
            target, part = out[group, i], x[i, group * width : (group + 1) * width]
            for c in range(len(part)):
                target[c] = part[c]
            for c in range(len(part), width):
                target[c] = 0


@kernel
def pack_half(
    out: NDArray[np.uint16], x: NDArray[Any], offset: NDArray[Any], scale: NDArray[Any]
) -> None:
    """The bits of (x - offset)·scale in float16, as `out[group, row, channel in the group]`."""
    row, width = np.zeros(len(out) * out.shape[2], np.uint16), out.shape[2]
    for i in range(len(x)):
        source = x[i]
        for c in range(len(source)):
            row[c] = encode((source[c] - offset[c]) * scale[c], row)
        for group in range(len(out)):
            target, part = out[group, i], row[group * width :]
            for c in range(width):
                target[c] = part[c]


@kernel
def unpack_half(
    out: NDArray[Any], packed: NDArray[np.uint16], offset: NDArray[Any], step: NDArray[Any]
) -> None:
    """out = offset + step·(the float16 values whose bits are `packed`)."""
    for i in range(len(out)):
        target, source = out[i], packed[i]
        for c in range(len(target)):
            target[c] = offset[c] + step[c] * decode(source[c])
