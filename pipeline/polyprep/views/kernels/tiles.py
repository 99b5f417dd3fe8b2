"""Summing a tile of rows' neighbours in the order of their columns, and not row by row.

In a block of several GiB nearly every gather also misses the processor's cache of page addresses.
Going through the block from one end to the other avoids that, and the tile's sums stay in the
cache. Each row still meets its neighbours in ascending order, so its sum has the same bits.

Nothing here checks bounds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.compiled import kernel
from polyprep.views.kernels.ingest import SHIFT
from polyprep.views.kernels.simd import Lanes, load, prefetch_to_keep, splat, store

_GATHER_AHEAD, _SUM_AHEAD = np.uint64(64), np.uint64(16)


@kernel
def list_entries(
    out: Keys,
    out_weights: Any,
    neighbors: NDArray[np.uint32],
    weights: Any,
    counts: NDArray[np.uint32],
    longest: int,
) -> int:
    """Write row·2³² + column for the entries of rows up to `longest`, and return their number.

    The rows' entries start at the first of `neighbors`.
    """
    start = total = 0
    for row, count in enumerate(counts):
        if count <= longest:
            keys, columns = out[total:], neighbors[start : start + count]
            for i in range(len(columns)):
                keys[i] = np.uint64(row) << SHIFT | np.uint64(columns[i])
            if weights is not None:
                for i in range(len(columns)):
                    out_weights[total + i] = weights[start + i]
            total += count
        start += count
    return total


@kernel
def sum_in_order(
    out: NDArray[np.float32], entries: Keys, weights: Any, u: Any, lanes: Lanes
) -> None:
    """out[row] = the sum of u[column] over `entries`, which are row·2³² + column."""
    for place in range(len(out)):
        store(out, place, splat(np.float32(0), lanes))
    last = np.uint64(len(entries) - 1)
    for i in range(np.uint64(len(entries))):
        prefetch_to_keep(u, np.uint32(entries[min(i + _GATHER_AHEAD, last)]), lanes)
        prefetch_to_keep(out, np.uint32(entries[min(i + _SUM_AHEAD, last)] >> SHIFT), lanes)
        row, value = np.uint32(entries[i] >> SHIFT), load(u, np.uint32(entries[i]), lanes)
        if weights is not None:
            value = value * splat(weights[i], lanes)
        store(out, row, load(out, row, lanes) + value)
