"""The loops of the graph and features stages.

An entry of the adjacency matrix is the key row·2³² + column, so sorting keys makes CSR order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.kernels import kernel

Keys = NDArray[np.uint64]
SHIFT = np.uint64(32)
FLOAT32_MAX = float(np.finfo(np.float32).max)


@kernel
def pack_edges(out: Keys, sources: NDArray[Any], targets: NDArray[Any], nodes: int) -> int:
    """Write both directions of each edge that is no loop.

    Returns how many keys that made, or -1 if an id is not below `nodes`.
    """
    count = 0
    for i in range(len(sources)):
        source, target = np.uint64(sources[i]), np.uint64(targets[i])  # negative ids become huge
        if max(source, target) >= np.uint64(nodes):
            return -1
        if source != target:
            out[count], out[count + 1] = source << SHIFT | target, target << SHIFT | source
            count += 2
    return count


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
