"""Multiplying a giant block a tile of rows at a time, where this machine gains by it."""

import time
from collections.abc import Iterator
from queue import SimpleQueue
from statistics import median
from typing import Any

import numpy as np

from polyprep.core.arrays import Floats, Singles
from polyprep.store.arrays import even_chunk
from polyprep.views.backends.matrix import Chunk, Matrix
from polyprep.views.backends.plan import TILE_SUM_BYTES
from polyprep.views.backends.ways import RowByRow, multiply_in_rows
from polyprep.views.kernels import lanczos, radix, tiles
from polyprep.views.kernels.lanczos import Numbers
from polyprep.views.kernels.simd import lanes_of, new_block

_TRIALS = 15  # chunks that are timed each way


class Tile:
    """One thread's room for ordering a chunk's entries, and for their sums."""

    def __init__(self, entries: int, weighted: bool) -> None:
        self._keys = list(np.empty((2, entries), np.uint64))
        self._weights = list(np.empty((2, entries), np.float32)) if weighted else [None, None]
        self._sums = new_block(TILE_SUM_BYTES // 4, 1).ravel()

    def multiply(self, chunk: Chunk, graph: Matrix, *rest: Any) -> Floats:
        """As `multiply_in_rows`, and with the same bits."""
        (u, _, _), _, lanes = rest
        sums, entry = np.zeros((3, len(lanes))), chunk.head
        for rows in _even_ranges(chunk.first_row, chunk.last_row, len(self._sums) // len(lanes)):
            counts, entries = graph.counts[slice(*rows)], (chunk.neighbors, chunk.weights, entry)
            summed = self._sum_short_rows(chunk, entry, counts, u)
            lanczos.multiply_rows(sums, *entries, rows[0], counts, summed, graph.degrees, *rest)
            entry += int(counts.sum(dtype=np.int64))
        return sums

    def _sum_short_rows(self, chunk: Chunk, entry: int, counts: Numbers, u: Numbers) -> Singles:
        (keys, spare), (weights, spare_weights) = self._keys, self._weights
        own = chunk.entries_from(entry)
        keys = keys[: tiles.list_entries(keys, weights, *own, counts, lanczos.RUN)]
        radix.order_by_column(keys, weights, spare, spare_weights, len(u))
        out = self._sums[: len(counts) * u.shape[1]].reshape(len(counts), -1)
        tiles.sum_in_order(out, keys, weights, u, lanes_of(u))
        return out


class InTiles(RowByRow):
    """Times rows and tiles on the first chunks, and then keeps to the faster.

    The size from which tiles win depends on the processor and on its pages, and no result does.
    """

    def __init__(self, graph: Matrix, threads: int) -> None:
        super().__init__(graph)
        self._tiles: SimpleQueue[Tile] = SimpleQueue()
        for _ in range(threads):
            self._tiles.put(Tile(graph.chunk_entries, graph.weighted))
        self._seconds: dict[bool, list[float]] = {False: [], True: []}

    def multiply(self, chunk: Chunk, *rest: Any) -> Floats:
        seconds, tile = self._seconds, self._tiles.get()
        on_trial = min(map(len, seconds.values())) < _TRIALS
        if on_trial:
            tiled = len(seconds[True]) < len(seconds[False])
        else:
            tiled = median(seconds[True]) < median(seconds[False])
        try:
            started = time.perf_counter()
            sums = (tile.multiply if tiled else multiply_in_rows)(chunk, self._graph, *rest)
        finally:
            self._tiles.put(tile)
        if on_trial:
            seconds[tiled].append(time.perf_counter() - started)
        return sums


def _even_ranges(start: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
    size = even_chunk(stop - start, most)
    return ((first, min(first + size, stop)) for first in range(start, stop, size))
