"""The loops of the graph and features stages.

An entry of the adjacency matrix is the key row·2³² + column, so sorting keys makes CSR order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.compiled import kernel

Keys = NDArray[np.uint64]
SHIFT = np.uint64(32)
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
def compress_keys(out: NDArray[np.uint8], keys: Keys) -> int:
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
def expand_keys(keys: Keys, data: NDArray[np.uint8]) -> None:
    """Fill `keys` from what `compress_keys` wrote, which the caller has checked."""
    at, row = 4 * len(keys), np.int64(0)
    columns = data[:at].view(np.uint32)
    for i in range(len(keys)):
        shift = 0
        while data[at] > 127:
            row, at, shift = row + (np.int64(data[at] & 127) << shift), at + 1, shift + 7
        row, at = row + (np.int64(data[at]) << shift), at + 1
        keys[i] = np.uint64(row) << SHIFT | np.uint64(columns[i])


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


# numba has no float16, so these two work on its bits: a sign, 5 of exponent and 10 of fraction.
@kernel
def pack_half(x: NDArray[Any], offset: NDArray[Any], scale: NDArray[Any]) -> NDArray[np.uint16]:
    """(x - offset)·scale, which must be below 65,504, rounded to the nearest float16."""
    out = np.empty(x.shape, np.uint16)
    for i in range(len(x)):
        target, source = out[i], x[i]
        for c in range(len(target)):
            value = np.float32((source[c] - offset[c]) * scale[c])
            size = abs(value)
            bits = np.float32(size).view(np.int32)
            normal = np.int32(bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
            # Adding 1/2 leaves a tiny value's multiple of 2^-24, rounded, in the low bits.
            tiny = np.float32(size + np.float32(0.5)).view(np.int32) - 0x3F000000
            target[c] = (tiny if size < np.float32(2.0**-14) else normal) | (value < 0) << 15
    return out


@kernel
def unpack_half(
    out: NDArray[Any], packed: NDArray[np.uint16], offset: NDArray[Any], step: NDArray[Any]
) -> None:
    """out = offset + step·(the float16 values whose bits are `packed`)."""
    for i in range(len(out)):
        target, source = out[i], packed[i]
        for c in range(len(target)):
            bits = np.int32(source[c] & 0x7FFF)
            normal = np.int32((bits << 13) + (112 << 23)).view(np.float32)
            size = np.float32(bits) * np.float32(2.0**-24) if bits < 0x400 else normal
            target[c] = offset[c] + step[c] * (-size if source[c] > 0x7FFF else size)
