"""The loops that carry sparse labels along a path. Nothing here checks bounds.

A node holds a few cells, numbered channel·FOLDS + fold, in ascending order. `held` is the CSR of
those: where each node's cells start, the cells, and their values. `live` says which nodes hold
any, and is small enough to stay in the cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.compiled import kernel

FOLDS = 10
Cells = tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.float32]]
Entries = tuple[NDArray[np.uint32], NDArray[np.float32], int]  # neighbours, weights, first entry


@kernel
def spread(
    entries: Entries,
    offsets: NDArray[np.int64],
    totals: NDArray[np.float32],
    held: Cells,
    live: NDArray[np.bool_],
    out: Cells,
    row: int,
    sums: NDArray[np.float64],
) -> int:
    """Take one step for every row that ends within these entries, starting with `row`.

    Returns the row to carry on with, whose part so far stays in `sums`, or -1 if `out` is full.
    Weights and their row `totals` are empty for a matrix that has none.
    """
    (neighbors, weights, base), (starts, cells, values) = entries, held
    out_starts, out_cells, out_values = out
    touched, seen = np.empty(len(sums), np.uint32), sums != 0
    count = int(seen.sum())
    touched[:count] = np.flatnonzero(seen)
    while row < len(offsets) - 1:
        stop = offsets[row + 1] - base
        for entry in range(max(offsets[row] - base, 0), min(stop, len(neighbors))):
            node = neighbors[entry]
            if not live[node]:
                continue
            weight = np.float64(weights[entry]) if len(weights) else 1.0
            for at in range(starts[node], starts[node + 1]):
                cell = cells[at]
                sums[cell] += weight * values[at]
                if not seen[cell]:
                    seen[cell], touched[count] = True, cell
                    count += 1
        if stop > len(neighbors):
            break
        used = out_starts[row]
        if used + count > len(out_cells):
            return -1
        if count * 16 > len(sums):
            touched[:count] = np.flatnonzero(seen)
        elif count > 1:
            touched[:count].sort()
        total = np.float64(totals[row] if len(totals) else offsets[row + 1] - offsets[row])
        for cell in touched[:count]:
            if sums[cell] != 0:
                out_cells[used], out_values[used] = cell, sums[cell] / total
                used += 1
            sums[cell], seen[cell] = 0, False
        row, count = row + 1, 0
        out_starts[row] = used
    return row


@kernel
def collect(
    out: NDArray[np.float64],
    rows: NDArray[np.int64],
    hidden_folds: NDArray[Any],
    entries: Entries,
    offsets: NDArray[np.int64],
    held: Cells,
    live: NDArray[np.bool_],
) -> None:
    """Add to each row's channels what these entries bring it, but for its one hidden fold."""
    (neighbors, weights, base), (starts, cells, values) = entries, held
    for i in range(len(rows)):
        first, stop = offsets[rows[i]] - base, offsets[rows[i] + 1] - base
        for entry in range(max(first, 0), min(stop, len(neighbors))):
            node = neighbors[entry]
            if not live[node]:
                continue
            weight = np.float64(weights[entry]) if len(weights) else 1.0
            for at in range(starts[node], starts[node + 1]):
                channel, fold = divmod(np.int64(cells[at]), FOLDS)
                if fold != hidden_folds[i]:
                    out[i, channel] += weight * values[at]


@kernel
def collect_smoothed(
    out: NDArray[np.float64],
    reached: NDArray[np.float64],
    rows: NDArray[np.int64],
    hidden_folds: NDArray[Any],
    entries: Entries,
    offsets: NDArray[np.int64],
    held: Cells,
    known: Cells,
    padding: NDArray[np.float32],
) -> None:
    """As `collect`, with each sender's cells divided by its visible share `known` plus `padding`.

    `known` has one channel. `reached` gains that share, divided in the same way.
    """
    (neighbors, weights, base), (starts, cells, values) = entries, held
    known_starts, known_folds, known_shares = known
    for i in range(len(rows)):
        first, stop = offsets[rows[i]] - base, offsets[rows[i] + 1] - base
        for entry in range(max(first, 0), min(stop, len(neighbors))):
            node, share = neighbors[entry], 0.0
            for at in range(known_starts[node], known_starts[node + 1]):
                if np.int64(known_folds[at]) != hidden_folds[i]:
                    share += known_shares[at]
            if share == 0:
                continue
            weight = (np.float64(weights[entry]) if len(weights) else 1.0) / (share + padding[node])
            reached[i] += weight * share
            for at in range(starts[node], starts[node + 1]):
                channel, fold = divmod(np.int64(cells[at]), FOLDS)
                if fold != hidden_folds[i]:
                    out[i, channel] += weight * values[at]
