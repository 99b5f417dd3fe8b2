"""Multiplying by one band of columns at a time, where a block is a few times the size of the cache.

All threads take the same band at once, so that nearly every gather finds its row in the cache. The
price is a block of running sums, which streams past once for each band.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Singles
from polyprep.views.backends.matrix import Chunk, Matrix
from polyprep.views.backends.ways import RowByRow, multiply_in_rows
from polyprep.views.kernels import bands, lanczos
from polyprep.views.kernels.lanczos import Numbers
from polyprep.views.kernels.simd import lanes_of, new_block

_TRIALS = 3  # passes in bands, of which one must beat the pass by rows


class _BandedChunk(NamedTuple):
    """A chunk's short rows, band by band. Its last row may run on, so it never counts as short."""

    neighbors: NDArray[np.uint32]
    weights: Singles | None
    starts: list[int]  # of each band's entries
    counts: NDArray[np.uint16]  # for each band and row
    rest: Chunk  # in which the short rows are empty


class InBands(RowByRow):
    """Cuts the graph into bands during a first pass by rows, and keeps them unless they are slower.

    That depends on the cache, and on who shares it. No result does.
    """

    def __init__(self, graph: Matrix, count: int, share: Callable[..., list[float]]) -> None:
        """`share` is a `map` on all the threads."""
        super().__init__(graph)
        self._count, self._share = count, share
        self._chunks: dict[int, _BandedChunk] = {}
        self._seconds: list[list[float]] = []  # of each pass's kernels
        self._room: Singles = np.empty(0, np.float32)
        self._sums: Singles | None = None  # of the short rows; None during the first pass

    def start_pass(self, u: Numbers) -> RowByRow:
        if len(self._seconds) == 1 + _TRIALS:
            by_rows, *in_bands = map(sum, self._seconds)
            if by_rows < min(in_bands):
                self._graph.hold()
                return RowByRow(self._graph)
        self._seconds.append([])
        if len(self._chunks) == self._graph.chunks:
            self._sum_short_rows(u)
        return self

    def chunk(self, number: int) -> Chunk:
        if self._sums is not None:
            return self._chunks[number].rest
        chunk = self._graph.chunk(number)
        self._chunks[number] = self._banded(chunk)
        return chunk

    def multiply(self, chunk: Chunk, *rest: Any) -> Floats:
        started = time.perf_counter()
        summed = None if self._sums is None else self._sums[chunk.first_row :]
        shares = multiply_in_rows(chunk, self._graph, *rest, summed=summed)
        self._seconds[-1].append(time.perf_counter() - started)
        return shares

    def _sum_short_rows(self, u: Numbers) -> None:
        if len(self._room) < u.size:
            self._room = new_block(u.size, 1).ravel()
        self._sums = sums = self._room[: u.size].reshape(u.shape)
        lanes = lanes_of(u)

        def add(band: int, chunk: _BandedChunk) -> float:
            started = time.perf_counter()
            entries = chunk.neighbors, chunk.weights, chunk.starts[band], chunk.counts[band]
            bands.add_band(sums[chunk.rest.first_row :], band == 0, *entries, u, lanes)
            return time.perf_counter() - started

        for band in range(self._count):
            self._seconds[-1] += self._share(partial(add, band), list(self._chunks.values()))

    def _banded(self, chunk: Chunk) -> _BandedChunk:
        is_short = chunk.counts <= lanczos.RUN
        is_short[-1:] = False
        size = int(chunk.counts.sum(where=is_short))
        neighbors = np.zeros(size + bands.GATHER_AHEAD, np.uint32)
        weights = None if chunk.weights is None else np.empty(size, np.float32)
        counts = np.zeros((self._count, len(chunk.counts[:-1])), np.uint16)
        rows = *chunk.entries_from(chunk.head), chunk.counts[:-1], lanczos.RUN
        starts = bands.order_by_band(neighbors, weights, counts, *rows, self._graph.columns)
        others = chunk.entries_of(np.flatnonzero(~is_short), chunk.head)
        rest = Chunk(*others, chunk.head, chunk.first_row, chunk.counts * ~is_short, chunk.degrees)
        return _BandedChunk(neighbors, weights, starts.tolist(), counts, rest)
