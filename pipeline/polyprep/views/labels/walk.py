"""Carrying training labels along paths.

Ten dense copies of every class would cost more than the rest of the job. Few nodes are near a
label, so each node holds only the classes and folds that have reached it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.errors import InputError
from polyprep.store.arrays import damaged
from polyprep.store.folder import StoreFolder
from polyprep.store.matrices import GraphArrays
from polyprep.store.tasks import StageUnit
from polyprep.views.kernels import sparse_paths
from polyprep.views.kernels.sparse_paths import FOLDS, Cells, Entries
from polyprep.views.labels.folds import NO_FOLD, Folds
from polyprep.views.operators.operator import Steps
from polyprep.views.paths.steps import next_steps
from polyprep.views.paths.writer import ViewWriter

CELL_BYTES = 8
_NO_WEIGHTS = np.empty(0, np.float32)


class _OutOfRoomError(Exception):
    pass


class LabelWalk:
    """Makes the views of `writers`, with room for `capacity` cells at each step."""

    def __init__(
        self,
        store: StoreFolder,
        writers: dict[Steps, ViewWriter],
        folds: Folds,
        capacity: int,
        advance: Callable[[int], None],
    ) -> None:
        self._store, self._writers, self._folds = store, writers, folds
        self._capacity, self._advance = capacity, advance
        first, contents, index = next(iter(writers.values())), store.contents, store.index()
        self._group = first.vectors.chunks[2]
        self._smoothing = first.view.parameters.get("smoothing")
        self._left = {  # for each view, which channels are still to be made
            path: np.isin(np.arange(first.view.channels) // self._group, writer.missing())
            for path, writer in writers.items()
        }
        self._paired = folds.has_targets
        self._kept = np.arange(contents.rows) if index is None else index.read()
        self._own_folds = np.full(contents.rows, NO_FOLD, np.int8)
        if contents.steps[first.view.steps[-1]].receiver == contents.target:
            self._own_folds = folds.hidden_from(self._kept)

    def run(self, channels: slice) -> Iterator[StageUnit]:
        """No channel affects another, so how blocks are cut changes no bit."""
        paths = [path for path, left in self._left.items() if left[channels].any()]
        try:
            cells = self._folds.training.cells(self._folds.names, channels)
            yield from self._visit(paths, (), self._start(*cells), channels)
            return
        except _OutOfRoomError:
            half = 1 << (channels.stop - channels.start - 1).bit_length() >> 1
        if half < 1 + self._paired:
            raise InputError(
                "One class of labels, carried along these paths, does not fit in memory. Raise "
                "--memory, or lower --paths. Finished views are kept."
            )
        yield from self.run(slice(channels.start, channels.start + half))
        yield from self.run(slice(channels.start + half, channels.stop))

    def _start(self, places: Positions, channels: Positions | int, values: Floats) -> Cells:
        """Give these channels of the training nodes at `places` these values."""
        starts = np.zeros(self._store.contents.target_nodes + 1, np.int64)
        np.add.at(starts, self._folds.nodes[places] + 1, 1)
        cells = (channels * FOLDS + self._folds.folds[places]).astype(np.uint32)
        return np.cumsum(starts, out=starts), cells, values.astype(np.float32)

    def _visit(
        self, paths: list[Steps], prefix: Steps, held: Cells, channels: slice
    ) -> Iterator[StageUnit]:
        live = _live(held)
        width = channels.stop - channels.start
        for step, goes_on in next_steps(paths, prefix).items():
            path, matrix = (*prefix, step), _WholeRows(self._store.matrix(step), self._advance)
            if path in paths:
                yield from self._keep(path, matrix, held, live, channels)
            if goes_on:
                further = _spread(matrix, held, live, width, self._capacity)
                del matrix
                yield from self._visit(paths, path, further, channels)
                del further

    def _keep(
        self,
        path: Steps,
        matrix: "_WholeRows",
        held: Cells,
        live: NDArray[np.bool_],
        channels: slice,
    ) -> Iterator[StageUnit]:
        writer, left = self._writers[path], self._left[path]
        firsts = range(channels.start, channels.stop, self._group)
        strips = [slice(at, min(at + self._group, channels.stop)) for at in firsts if left[at]]
        echoes = len(path) > 1 or self._store.contents.self_loops
        smoothed = self._smoothed_sums(path, matrix, held, live) if self._smoothing else None
        for chunk in range(writer.vectors.count()):
            rows, own = self._kept[span := writer.vectors.span(chunk)], self._own_folds[span]
            hidden = own if echoes else np.full(len(rows), NO_FOLD, np.int8)
            values = np.zeros((len(rows), channels.stop - channels.start))
            if smoothed is not None:
                reached = smoothed(values, rows, hidden)
                known = np.repeat(values[:, 1::2], 2, axis=1) if self._paired else reached[:, None]
                values += self._folds.overall[:, channels][own] * (1 - known)
            else:
                matrix.collect(values, rows, hidden, held, live)
                values *= (self._folds.gains(hidden) * matrix.shares(rows))[:, None]
                if self._paired:
                    self._divide_targets(values, own, channels)
            for strip in strips:
                columns = slice(strip.start - channels.start, strip.stop - channels.start)
                writer.write(chunk, strip, values[:, columns])
        left[channels] = False
        for strip in strips:
            yield from writer.end(strip, np.ones(len(left)))

    def _divide_targets(self, values: Floats, own_folds: NDArray[np.int8], channels: slice) -> None:
        totals, known = values[:, ::2], values[:, 1::2]
        np.divide(totals, known, totals, where=known > 0)
        if self._smoothing is not None:
            np.copyto(totals, self._folds.overall[:, channels][own_folds, ::2], where=known == 0)

    def _smoothed_sums(
        self, path: Steps, matrix: "_WholeRows", held: Cells, live: NDArray[np.bool_]
    ) -> Callable[[Floats, Positions, NDArray[np.int8]], Floats]:
        """After the first step, each sum of labels is divided by their count plus the smoothing.

        The function that is returned fills `values` with those, or with their means over the
        second step. It returns the same for the count itself.
        """
        count, smoothing = len(self._folds.nodes), self._smoothing or 0
        known = self._start(np.arange(count), 0, np.ones(count))

        def after_one_step(values: Floats, rows: Positions, hidden: NDArray[np.int8]) -> Floats:
            counts = np.zeros((len(rows), 1))
            matrix.collect(values, rows, hidden, held, live)
            matrix.collect(counts, rows, hidden, known, _live(known))
            values /= counts + smoothing
            return np.asarray(counts / (counts + smoothing))[:, 0]

        if len(path) == 1:
            return after_one_step
        first = _WholeRows(self._store.matrix(path[0]), self._advance)
        senders = np.arange(len(first.offsets) - 1)
        padding = (smoothing * first.shares(senders)).astype(np.float32)
        known = _spread(first, known, _live(known), 1, len(senders) * FOLDS)

        def after_two_steps(values: Floats, rows: Positions, hidden: NDArray[np.int8]) -> Floats:
            reached, rest = np.zeros(len(rows)), (matrix.offsets, held, known, padding)
            for entries, at in matrix.around(rows):
                sparse_paths.collect_smoothed(
                    values[at], reached[at], rows[at], hidden[at], entries, *rest
                )
            values *= matrix.shares(rows)[:, None]
            return reached * matrix.shares(rows)

        return after_two_steps


def _live(held: Cells) -> NDArray[np.bool_]:
    """Which nodes hold any cell."""
    return held[0][1:] > held[0][:-1]


def _spread(
    matrix: "_WholeRows", held: Cells, live: NDArray[np.bool_], width: int, capacity: int
) -> Cells:
    """Take one step, for all nodes."""
    offsets, sums, row = matrix.offsets, np.zeros(width * FOLDS), 0
    room = min(capacity, (len(offsets) - 1) * len(sums))
    out = np.zeros_like(offsets), np.empty(room, np.uint32), np.empty(room, np.float32)
    for chunk in range(matrix.arrays.neighbors.count()):
        entries = matrix.entries(chunk)
        row = sparse_paths.spread(entries, offsets, matrix.totals, held, live, out, row, sums)
        if row < 0:
            raise _OutOfRoomError
    return out


@dataclass(frozen=True)
class _WholeRows:
    """A stored matrix with its offsets in memory, for kernels that go through rows in order."""

    arrays: GraphArrays
    advance: Callable[[int], None]

    @cached_property
    def offsets(self) -> Positions:
        return np.asarray(self.arrays.offsets.read())

    @cached_property
    def totals(self) -> Singles:
        return _NO_WEIGHTS if self.arrays.degrees is None else self.arrays.degrees.read()

    def shares(self, rows: Positions) -> Floats:
        """What turns each row's sum into its mean."""
        counts = self.offsets[rows + 1] - self.offsets[rows]
        totals = (self.totals[rows] if len(self.totals) else counts).astype(np.float64)
        return np.divide(1, totals, out=np.zeros(len(rows)), where=totals > 0)

    def collect(
        self,
        out: Floats,
        rows: Positions,
        hidden: NDArray[np.int8],
        held: Cells,
        live: NDArray[np.bool_],
    ) -> None:
        """Add to `out` the weighted sums at the ascending `rows`, without their `hidden` folds."""
        for entries, at in self.around(rows):
            sparse_paths.collect(out[at], rows[at], hidden[at], entries, self.offsets, held, live)

    def entries(self, chunk: int) -> Entries:
        self.advance(0)
        neighbors, *weights = (np.array(a.read_chunk((chunk,))) for a in self.arrays.per_entry)
        if neighbors.max() >= self.arrays.columns:
            raise damaged(self.arrays.neighbors.file((chunk,)), "belongs to another graph")
        first = self.arrays.neighbors.span(chunk).start
        return neighbors, weights[0] if weights else _NO_WEIGHTS, first

    def around(self, rows: Positions) -> Iterator[tuple[Entries, slice]]:
        """The chunks that hold entries of the ascending `rows`, each with those of the rows."""
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        size = self.arrays.neighbors.chunks[0]
        for chunk in range(starts[0] // size, -(-stops[-1] // size)):
            part = slice(
                stops.searchsorted(chunk * size, "right"), starts.searchsorted((chunk + 1) * size)
            )
            if part.start < part.stop:
                yield self.entries(chunk), part
