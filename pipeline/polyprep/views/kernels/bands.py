"""Summing rows' neighbours one band of columns at a time.

A band is a range of a block's rows that fits in the processor's last cache. Each row still meets
its neighbours in ascending order, so its sum has the same bits as in one go.

Nothing here checks bounds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Singles
from polyprep.core.compiled import inlined, kernel
from polyprep.views.kernels.simd import (
    Lanes,
    load,
    prefetch_for_once,
    prefetch_to_keep,
    splat,
    store,
)

GATHER_AHEAD = 48  # entries
_SUM_AHEAD, _ENTRIES_AHEAD = 12, 256


@inlined
def _band_of(column: Any, factor: Any) -> Any:
    return np.uint64(column) * factor >> np.uint64(32)


@kernel
def order_by_band(
    out: NDArray[np.uint32],
    out_weights: Any,
    band_counts: NDArray[np.uint16],
    neighbors: NDArray[np.uint32],
    weights: Any,
    counts: NDArray[np.uint32],
    longest: int,
    columns: int,
) -> NDArray[np.uint64]:
    """Copy the entries of rows up to `longest` to `out`, band by band. Returns where each starts.

    The rows' entries start at the first of `neighbors`. `band_counts[band, row]` starts as zeros.
    """
    factor, start = np.uint64((len(band_counts) << 32) // columns), 0
    for row, count in enumerate(counts):
        for column in neighbors[start : start + count * (count <= longest)]:
            band_counts[_band_of(column, factor), row] += 1
        start += count
    starts = np.zeros(len(band_counts), np.uint64)
    for band in range(1, len(starts)):
        starts[band] = starts[band - 1] + band_counts[band - 1].sum()
    places, start = starts.copy(), 0
    for count in counts:
        for entry in range(np.uint64(start), np.uint64(start + count * (count <= longest))):
            band = _band_of(neighbors[entry], factor)
            place = places[band]
            out[place], places[band] = neighbors[entry], place + np.uint64(1)
            if weights is not None:
                out_weights[place] = weights[entry]
        start += count
    return starts


@kernel
def add_band(
    sums: Singles,
    is_first: bool,
    neighbors: NDArray[np.uint32],
    weights: Any,
    start: int,
    counts: NDArray[np.uint16],
    u: Any,
    lanes: Lanes,
) -> None:
    """Add to each row of `sums` the rows of u that its entries name. These begin at `start`.

    `neighbors` ends with GATHER_AHEAD spare entries, which are only prefetched.
    """
    first = np.uint64(start)
    for row in range(len(counts)):
        prefetch_for_once(sums, row + _SUM_AHEAD, lanes)  # past the end too, where it does no harm
        prefetch_for_once(neighbors, np.int64(first) + _ENTRIES_AHEAD, (0,))
        total = splat(np.float32(0), lanes) if is_first else load(sums, row, lanes)
        stop = first + np.uint64(counts[row])
        for entry in range(first, stop):
            prefetch_to_keep(u, neighbors[entry + np.uint64(GATHER_AHEAD)], lanes)
            value = load(u, neighbors[entry], lanes)
            if weights is not None:
                value = value * splat(weights[entry], lanes)
            total = total + value
        store(sums, row, total)
        first = stop
