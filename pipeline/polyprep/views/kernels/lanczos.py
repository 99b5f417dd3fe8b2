"""The loops of the operators, on blocks of shape (rows, width) in float32 or float16.

For the recurrence a block holds u = D^-1/2 v, so that multiplying by P is a plain sum of
neighbours' rows, and inner products carry the weight D. Sums are float32 and inner products
float64. No operation mixes channels or is fused, so a channel's bits are the same at every width.

Nothing here checks bounds.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Singles
from polyprep.core.compiled import inlined, kernel
from polyprep.views.kernels.simd import (
    AHEAD_BYTES,
    CACHE_LINE_BYTES,
    Lanes,
    decode,
    encode,
    item_bytes,
    larger,
    load,
    narrow,
    prefetch_for_once,
    prefetch_to_keep,
    splat,
    store,
    widen,
)

LEAST_AHEAD = 32  # rows, however wide they are
UNCACHED_BYTES = 2**29  # the rows of a block this large are seldom met again
_EARLY_ENTRIES = 8
RUN = 256  # longer rows are summed in runs: float32 alone is 1% off at degree 1M

Numbers = NDArray[Any]


@inlined
def _degree(degrees: Numbers, row: int) -> Any:
    """1 for an isolated node: its sum is empty, so its row of P is still zero."""
    return np.float32(degrees[row]) if degrees[row] > 0 else np.float32(1)


@inlined
def _prefetch(neighbors: Any, entry: Any, u: Any, lanes: Lanes) -> None:
    row_bytes = max(len(lanes) * item_bytes(u), CACHE_LINE_BYTES)
    ahead = np.uint64(max(AHEAD_BYTES // row_bytes, LEAST_AHEAD))
    coming = neighbors[min(entry + ahead, np.uint64(len(neighbors) - 1))]
    if u.size < UNCACHED_BYTES // item_bytes(u):
        prefetch_to_keep(u, coming, lanes)
    else:
        prefetch_for_once(u, coming, lanes)


@inlined
def _sum_run(neighbors: Any, weights: Any, start: int, stop: int, u: Any, lanes: Lanes) -> Any:
    total = splat(np.float32(0), lanes)
    for entry in range(np.uint64(start), np.uint64(stop)):
        _prefetch(neighbors, entry, u, lanes)
        total = total + _weighted(load(u, neighbors[entry], lanes), weights, entry, lanes)
    return total


@inlined
def _largest(neighbors: Any, start: int, stop: int, u: Any, lanes: Lanes) -> Any:
    best = splat(np.float32(-np.inf), lanes)
    for entry in range(np.uint64(start), np.uint64(stop)):
        _prefetch(neighbors, entry, u, lanes)
        best = larger(load(u, neighbors[entry], lanes), best)
    return best


def _weighted(value: Any, weights: Any, entry: Any, lanes: Lanes) -> Any:
    """`value` times its entry's weight. Without weights, this compiles to nothing."""


# numba compares this signature with the lambdas', annotations included.
@overload(_weighted)
def _choose_weighting(value, weights, entry, lanes):  # type: ignore[no-untyped-def]
    if isinstance(weights, types.NoneType):
        return lambda value, weights, entry, lanes: value
    return lambda value, weights, entry, lanes: value * splat(weights[entry], lanes)


@kernel
def sum_entries(
    out: Floats, neighbors: Any, weights: Any, start: int, stop: int, u: Numbers, lanes: Lanes
) -> None:
    """out = the sum of the rows of u that the entries `start` to `stop` name, however many."""
    total = splat(np.float64(0), lanes)
    for first in range(start, stop, RUN):
        total = total + widen(_sum_run(neighbors, weights, first, min(first + RUN, stop), u, lanes))
    store(out, 0, total)


@inlined
def _load_sums(sums: Floats, lanes: Lanes) -> Any:
    """Held in registers while rows are finished: adding to them in memory stalls the gather."""
    return load(sums, 0, lanes), load(sums, 1, lanes), load(sums, 2, lanes)


@inlined
def _store_sums(sums: Floats, held: Any) -> None:
    for number in range(3):
        store(sums, number, held[number])


@inlined
def _finish_row(
    held: Any, total: Any, row: int, degrees: Any, blocks: Any, factors: Any, lanes: Lanes
) -> Any:
    """Write a row of w, and return the `held` sums with its shares added."""
    (u, before, w), (along, error_along, error_in_w) = blocks, held
    degree, own = _degree(degrees, row), load(u, row, lanes)
    exact = total * splat(np.float32(1) / degree, lanes) * load(factors, 0, lanes)
    exact = exact - load(before, row, lanes) * load(factors, 1, lanes)
    new = store(w, row, exact)
    along = along + widen(new * own * splat(degree, lanes))
    if item_bytes(w) != 2:
        return along, error_along, error_in_w
    error = (new - exact) * splat(degree, lanes)
    return along, error_along + widen(error * own), error_in_w + widen(error * new)


@kernel
def multiply_rows(
    sums: Floats,
    neighbors: NDArray[np.uint32],
    weights: Singles | None,
    entry: int,
    first_row: int,
    counts: NDArray[np.uint32],
    summed: Singles | None,
    degrees: Numbers,
    blocks: tuple[Numbers, Numbers, Numbers],
    factors: Singles,
    lanes: Lanes,
) -> None:
    """w = factors[0]·D⁻¹Au - factors[1]·before on a range of rows, whose entries start at `entry`.

    `blocks` is (u, before, w), and w may be `before`. `summed` may already have Au for the rows of
    up to RUN entries. Adds to `sums` the rows' shares of ⟨w, u⟩, ⟨e, u⟩ and ⟨e, w⟩, where e is what
    rounding to float16 added to w.
    """
    long_sum, u, held = np.empty(len(lanes)), blocks[0], _load_sums(sums, lanes)
    for place in range(len(counts)):
        row, stop = first_row + place, entry + counts[place]
        prefetch_to_keep(u, row + 4, lanes)  # past the end too, where it does no harm
        prefetch_to_keep(blocks[1], row + 4, lanes)
        if stop - entry > RUN:
            sum_entries(long_sum, neighbors, weights, entry, stop, u, lanes)
            total = narrow(load(long_sum, 0, lanes))
        elif summed is None:
            total = _sum_run(neighbors, weights, entry, stop, u, lanes)
        else:
            total = load(summed, place, lanes)
        if summed is None:  # keep the memory busy while the row is finished
            for early in range(min(stop - entry, _EARLY_ENTRIES)):
                _prefetch(neighbors, np.uint64(stop + early), u, lanes)
        held = _finish_row(held, total, row, degrees, blocks, factors, lanes)
        entry = stop
    _store_sums(sums, held)


@kernel
def finish_rows(
    rows: NDArray[np.int64],
    totals: Floats,
    degrees: Numbers,
    blocks: tuple[Numbers, Numbers, Numbers],
    factors: Singles,
    lanes: Lanes,
) -> Floats:
    """As `multiply_rows`, for rows whose neighbours are already summed in `totals`."""
    sums = np.zeros((3, len(lanes)))
    held = _load_sums(sums, lanes)
    for i in range(len(rows)):
        total = narrow(load(totals, i, lanes))
        held = _finish_row(held, total, rows[i], degrees, blocks, factors, lanes)
    _store_sums(sums, held)
    return sums


@kernel
def mean_rows(
    out: Numbers,
    neighbors: NDArray[np.uint32],
    weights: Singles | None,
    entry: int,
    counts: NDArray[np.uint32],
    degrees: Numbers,
    u: Numbers,
    lanes: Lanes,
) -> None:
    """Fill `out` with the weighted means of rows whose entries start at `entry`."""
    long_sum = np.empty(len(lanes))
    for row in range(len(out)):
        stop = entry + counts[row]
        if stop - entry <= RUN:
            total = _sum_run(neighbors, weights, entry, stop, u, lanes)
        else:
            sum_entries(long_sum, neighbors, weights, entry, stop, u, lanes)
            total = narrow(load(long_sum, 0, lanes))
        store(out, row, total / splat(_degree(degrees, row), lanes))
        entry = stop


@kernel
def largest_entry(out: Floats, neighbors: Any, start: int, stop: int, u: Any, lanes: Lanes) -> None:
    """As `sum_entries`, for the maximum. That of no entries is -inf."""
    store(out, 0, widen(_largest(neighbors, start, stop, u, lanes)))


@kernel
def maximum_rows(
    out: Numbers, neighbors: Any, entry: int, counts: NDArray[np.uint32], u: Numbers, lanes: Lanes
) -> None:
    """As `mean_rows`, for the maximum. A row without entries gets zeros."""
    for row in range(len(out)):
        stop = entry + counts[row]
        if stop > entry:
            store(out, row, _largest(neighbors, entry, stop, u, lanes))
        else:
            store(out, row, splat(np.float32(0), lanes))
        entry = stop


@kernel
def subtract(
    w: Numbers, u: Numbers, amount: Singles, degrees: Numbers, start: int, stop: int, lanes: Lanes
) -> Floats:
    """w -= amount·u on a range of rows. Returns their shares of ⟨w, w⟩ and ⟨e, w⟩."""
    out = np.empty((2, len(lanes)))
    square = rounding = splat(np.float64(0), lanes)
    for row in range(start, stop):
        exact = load(w, row, lanes) - load(u, row, lanes) * load(amount, 0, lanes)
        new = store(w, row, exact)
        weighted = widen(new * splat(_degree(degrees, row), lanes))
        square = square + widen(new) * weighted
        if item_bytes(w) == 2:
            rounding = rounding + widen(new - exact) * weighted
    store(out, 0, square)
    store(out, 1, rounding)
    return out


@kernel
def inner(w: Numbers, u: Numbers, degrees: Numbers, start: int, stop: int, lanes: Lanes) -> Floats:
    """A range of rows' share of ⟨w, u⟩."""
    out, dot = np.empty(len(lanes)), splat(np.float64(0), lanes)
    for row in range(start, stop):
        degree = splat(np.float64(_degree(degrees, row)), lanes)
        dot = dot + widen(load(w, row, lanes)) * widen(load(u, row, lanes)) * degree
    store(out, 0, dot)
    return out


@kernel
def rescale(u: Numbers, factors: Floats, lanes: Lanes) -> None:
    for row in range(len(u)):
        store(u, row, narrow(widen(load(u, row, lanes)) * load(factors, 0, lanes)))


@kernel
def signal_squares(x: Numbers, offset: Floats, scale: Floats) -> Floats:
    """Each channel's sum of squares of (x - offset)·scale."""
    out = np.zeros(x.shape[1])
    for i in range(len(x)):
        source = x[i]
        for c in range(len(source)):
            out[c] += ((decode(source[c]) - offset[c]) * scale[c]) ** 2
    return out


@kernel
def put_signal(
    u: Numbers, first: int, x: Numbers, offset: Floats, scale: Floats, degrees: Numbers
) -> None:
    """u = D^-1/2·(x - offset)·scale, from column `first`."""
    for i in range(len(x)):
        target, source = u[i, first:], x[i]
        inverse_root = 1 / np.sqrt(np.float64(_degree(degrees, i)))
        for c in range(len(source)):
            target[c] = encode((decode(source[c]) - offset[c]) * scale[c] * inverse_root, u)


@kernel
def take_signal(
    u: Numbers, rows: NDArray[np.int64], first: int, scale: Singles, degrees: Numbers
) -> Singles:
    """scale·D^1/2·u at `rows`, from column `first`. `degrees` are those of `rows`."""
    out = np.empty((len(rows), len(scale)), np.float32)
    for i in range(len(rows)):
        target, source = out[i], u[rows[i], first:]
        root = np.sqrt(_degree(degrees, i))
        for c in range(len(target)):
            target[c] = decode(source[c]) * root * scale[c]
    return out
