"""The CPU back end: a matrix's chunks stream past the compiled kernels, on all threads.

Each chunk finishes the rows that start in it, except the last, which may run on into later chunks.
The parts of that row are joined afterwards, in order.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.settings.names import Precision
from polyprep.views.backends.banding import InBands
from polyprep.views.backends.interface import Backend, Block, Item, Result, spans
from polyprep.views.backends.matrix import Chunk, Matrix
from polyprep.views.backends.plan import READERS, BlockPlan
from polyprep.views.backends.tiling import InTiles
from polyprep.views.backends.ways import RowByRow
from polyprep.views.kernels import lanczos
from polyprep.views.kernels.lanczos import Numbers
from polyprep.views.kernels.simd import bits, lanes_of, new_block


class _Swept(NamedTuple):
    """What a pass over a matrix leaves to be finished."""

    results: list[Any]  # of each chunk's finished rows
    rows: Positions  # the chunks' last rows
    totals: Floats  # and their neighbours' sums or maxima


class CpuBackend(Backend):
    def __init__(
        self, precision: Precision, plan: BlockPlan, advance: Callable[[int], None]
    ) -> None:
        super().__init__(precision, plan, advance)
        self._cores, self._direction = threading.Semaphore(plan.threads), -1
        self._ways: dict[Matrix, RowByRow] = {}
        self._held = WeakSet[Matrix]()  # those that have been read, and stay in memory

    def _allocate(self, rows: int, width: int, dtype: np.dtype[Any]) -> Block:
        return new_block(rows, width, dtype)

    def _clear(self, blocks: list[Block]) -> None:
        parts = [block[span].view(np.uint8) for block in blocks for span in spans(len(block))]
        self.map(lambda part: part.fill(0), parts)

    def read(self, block: Block, rows: slice, columns: slice) -> Numbers:
        return np.asarray(block[rows, columns])

    def write(self, block: Block, rows: slice, columns: slice, values: Numbers) -> None:
        block[rows, columns] = values

    def put(
        self,
        block: Block,
        x: Numbers,
        first_row: int,
        first_column: int,
        offset: Floats,
        scale: Floats,
        degrees: Numbers | None = None,
    ) -> None:
        put_rows(block[first_row:], first_column, x, offset, scale, degrees)

    def take(
        self,
        block: Block,
        rows: slice | Positions,
        columns: slice,
        scale: Numbers | None = None,
        degrees: Numbers | None = None,
    ) -> Singles:
        return take_rows(block, rows, columns, scale, degrees)

    def rescale(self, block: Block, factors: Floats) -> None:
        lanczos.rescale(bits(block), factors, lanes_of(block))

    def mean(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        u, lanes = bits(source), lanes_of(source)

        def finish(c: Chunk) -> None:
            target = bits(out[c.first_row : c.last_row])
            lanczos.mean_rows(target, c.neighbors, c.weights, c.head, c.counts, c.degrees, u, lanes)

        _, last, totals = self._sweep(matrix, partial(matrix.chunk, rows=rows), u, finish, np.add)
        degrees = matrix.degrees[last if rows is None else rows[last]].astype(np.float32)
        out[last] = totals.astype(np.float32) / np.where(degrees > 0, degrees, 1)[:, None]

    def maximum(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        u, lanes = bits(source), lanes_of(source)

        def finish(c: Chunk) -> None:
            target = bits(out[c.first_row : c.last_row])
            lanczos.maximum_rows(target, c.neighbors, c.head, c.counts, u, lanes)

        _, last, largest = self._sweep(
            matrix, partial(matrix.chunk, rows=rows), u, finish, np.maximum
        )
        out[last] = np.where(largest > -np.inf, largest, 0)

    def multiply(
        self, graph: Matrix, blocks: tuple[Block, Block, Block], factors: Singles
    ) -> Floats:
        u, before, w = map(bits, blocks)
        way = self._ways[graph] = (self._ways.get(graph) or self._new_way(graph)).start_pass(u)
        rest = (u, before, w), factors, lanes_of(u)
        shares, last, totals = self._sweep(
            graph, way.chunk, u, lambda c: way.multiply(c, *rest), np.add
        )
        return reduce(np.add, shares, lanczos.finish_rows(last, totals, graph.degrees, *rest))

    def subtract(self, graph: Matrix, w: Block, u: Block, amount: Floats) -> Floats:
        amounts = amount.astype(np.float32)
        return self._sum_over_rows(graph, lanczos.subtract, bits(w), bits(u), amounts)

    def inner(self, graph: Matrix, w: Block, u: Block) -> Floats:
        return self._sum_over_rows(graph, lanczos.inner, bits(w), bits(u))

    def _new_way(self, graph: Matrix) -> RowByRow:
        if self._plan.bands:
            return InBands(graph, self._plan.bands, self._share)
        return InTiles(graph, self._plan.threads) if self._plan.tries_tiles else RowByRow(graph)

    def _share(
        self, function: Callable[[Item], Result], items: Sequence[Item], readers: int = 0
    ) -> list[Result]:
        """As `map`, on a thread for each core and `readers` more, which take the items in turn.

        A task for each item would add a third to the time of those that take under a millisecond.
        """
        results, waiting = dict[int, Result](), enumerate(items)

        def work(_: int) -> None:
            try:
                for place, item in waiting:
                    results[place] = function(item)
                    self._advance(0)
            finally:
                deque(waiting, 0)  # after an error, this stops the other threads

        self.map(work, range(min(self._plan.threads + readers, len(items))))
        return [results[place] for place in range(len(items))]

    def _sum_over_rows(
        self, graph: Matrix, kernel: Callable[..., Floats], *arrays: Numbers
    ) -> Floats:
        def share(span: slice) -> Floats:
            return kernel(*arrays, graph.degrees, span.start, span.stop, lanes_of(arrays[0]))

        # np.sum would add in another order when there is only one channel.
        return reduce(np.add, self._share(share, spans(graph.rows)))

    def _sweep(
        self,
        matrix: Matrix,
        read: Callable[[int], Chunk],
        u: Numbers,
        finish: Callable[[Chunk], Any],
        join: np.ufunc,
    ) -> _Swept:
        """Call `finish` on every chunk, and gather each chunk's last row with `join`."""
        lanes = lanes_of(u)

        def gather(chunk: Chunk, start: int, stop: int) -> Floats:
            out = np.empty(len(lanes))
            if join is np.add:
                lanczos.sum_entries(out, chunk.neighbors, chunk.weights, start, stop, u, lanes)
            else:
                lanczos.largest_entry(out, chunk.neighbors, start, stop, u, lanes)
            return out

        def visit(number: int) -> tuple[Floats, tuple[Any, int, Floats] | None]:
            chunk, own = read(number), None
            tail = chunk.head + int(chunk.counts[:-1].sum(dtype=np.int64))
            with self._cores:
                head = gather(chunk, 0, chunk.head)
                if len(chunk.counts):
                    own = finish(chunk), chunk.last_row, gather(chunk, tail, len(chunk.neighbors))
            self._advance(matrix.size(number) * len(lanes))
            return head, own

        # Each pass starts where the last ended, with the chunks that the page cache still has.
        self._direction = direction = -self._direction
        results, last, totals = [], [], list[Floats]()
        readers = 0 if matrix in self._held else READERS
        visited = self._share(visit, range(matrix.chunks)[::direction], readers)
        if self._plan.holds_graph:
            self._held.add(matrix)
        for head, own in visited[::direction]:
            if totals:
                totals[-1] = join(totals[-1], head)
            if own is not None:
                results.append(own[0])
                last.append(own[1])
                totals.append(own[2])
        return _Swept(results, np.array(last, np.int64), np.reshape(totals, (-1, len(lanes))))


def put_rows(
    block: Numbers, first: int, x: Numbers, offset: Floats, scale: Floats, degrees: Numbers | None
) -> None:
    """`Backend.put`, for an array on the host and from its first row."""
    if len(x) > len(block) or first + x.shape[1] > block.shape[1]:
        raise IndexError(f"{x.shape} values from column {first} do not fit in {block.shape}.")
    degrees = np.ones(len(x), np.uint32) if degrees is None else degrees
    lanczos.put_signal(bits(block), first, signal_bits(x), offset, scale, degrees)


def signal_bits(x: Numbers) -> Numbers:
    """A signal's values as the kernels take them."""
    return bits(np.require(x, None if x.dtype.kind == "f" else np.float64, ["C", "W"]))


def take_rows(
    block: Numbers,
    rows: slice | Positions,
    columns: slice,
    scale: Numbers | None,
    degrees: Numbers | None,
) -> Singles:
    """`Backend.take`, for an array on the host."""
    places = np.arange(*rows.indices(len(block))) if isinstance(rows, slice) else rows
    first, stop, _ = columns.indices(block.shape[1])
    scale = np.ones(stop - first, np.float32) if scale is None else scale.astype(np.float32)
    degrees = np.ones(len(places), np.uint32) if degrees is None else degrees
    return lanczos.take_signal(bits(block), places, first, scale, degrees)
