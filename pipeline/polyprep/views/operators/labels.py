"""The label operator: the mean of the training labels along a path, without a node's own.

Over two steps a node's label comes back to it. So the labels travel in ten folds, and a training
node is shown the other nine, scaled up to make good the loss. Subtracting its label exactly would
leak it instead: through a hub, the mean of all the others gives it away. Every other node sees all
ten, which is the plain mean.

Ten dense copies of every class would cost more than the rest of the job. Few nodes are near a
label, so each node holds only the classes and folds that have reached it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.machine import Machine
from polyprep.core.sizes import MIB
from polyprep.inputs import node_keys
from polyprep.inputs.transforms import Floats
from polyprep.store.arrays import damaged
from polyprep.store.contents import NODES, Contents
from polyprep.store.matrices import GraphArrays
from polyprep.store.tasks import Phase, Stage, StageUnit, Task, Watch
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.kernels import sparse_paths
from polyprep.views.kernels.sparse_paths import FOLDS, Cells, Entries
from polyprep.views.operators.path_views import (
    Steps,
    ViewWriter,
    next_steps,
    step_title,
    with_path_view,
)
from polyprep.views.operators.work import Site, ViewSpec, Work
from polyprep.views.signals.labels import TrainingLabels, own_training_labels
from polyprep.views.signals.sketch import read_keys

_CELL_BYTES = 8
_WIDEST_BLOCK = 256
_LEAST_ROOM = 8 * MIB
_NO_WEIGHTS = np.empty(0, np.float32)


@dataclass(frozen=True)
class LabelWork(Work):
    training: TrainingLabels | None = None  # in place of the store's own

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        assert contents.label_info is not None
        is_share = contents.label_info.task != "regression"
        return with_path_view(contents, name, spec, contents.dtype if is_share else "float32")

    @property
    def depth(self) -> int:
        return max(len(view.steps) for view in self.views.values())

    @property
    def tallest(self) -> int:
        return max(kind.nodes for kind in self.contents.node_types.values())

    def demand(self, process_bytes: int) -> Demand:
        return self._demand(
            {s for view in self.views.values() for s in view.steps}, 0, process_bytes
        )

    def least_memory(self, process_bytes: int) -> int:
        contents, width = self.contents, min(self.signal.channels, _WIDEST_BLOCK)
        columns = len(contents.label_info.columns) if contents.label_info else 0
        nodes = self.tallest * (21 + 9 * self.depth)  # offsets, weights, keys; starts, and `live`
        rows = contents.rows * (48 + 40 * min(columns, width) + 8 * columns)
        chunks = 20 * width * self.grid["chunk_rows"] + 16 * self.demand(0).entry_chunk
        return process_bytes + nodes + rows + chunks + _LEAST_ROOM

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """`block_bytes` is the room for cells. A block that overflows it is cut in two."""
        fixed = self.least_memory(process_bytes) - _LEAST_ROOM
        if machine.memory_bytes < fixed + _LEAST_ROOM:
            return None
        width = min(self.signal.channels, _WIDEST_BLOCK)
        most = (self.depth - 1) * self.tallest * width * FOLDS * _CELL_BYTES
        room = min(machine.memory_bytes - fixed, most)
        return BlockPlan(
            block_channels=max(_WIDEST_BLOCK, self.grid["group_channels"]),
            threads=1,
            holds_graph=False,
            peak_memory_bytes=fixed + room,
            block_bytes=room,
        )

    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        return LabelStage(self, site, plan)


@dataclass(frozen=True)
class LabelStage:
    work: LabelWork
    site: Site
    plan: BlockPlan

    def phases(self) -> Iterator[Phase]:
        writers, title = self.writers(), step_title(self.work.first)
        left = sum(len(writer.missing()) for writer in writers.values())
        total, markers = len(writers) * self.work.groups, next(iter(writers.values())).markers
        yield Phase(title, title, "groups", total, markers, [Task(left, self._run)] * bool(left))
        for writer in writers.values():
            writer.finish()

    def writers(self) -> dict[Steps, ViewWriter]:
        return {tuple(view.steps): ViewWriter(self.site, view) for view in self.work.views.values()}

    def make(self, advance: Callable[[int], None]) -> Iterator[StageUnit]:
        """The units that are missing."""
        walk, channels = _LabelWalk(self, advance), self.work.signal.channels
        for first in range(0, channels, self.plan.block_channels):
            for unit in walk.run(slice(first, min(first + self.plan.block_channels, channels))):
                yield unit
                advance(1)

    def _run(self, watch: Watch) -> Iterator[StageUnit]:
        return self.make(watch.advance)


class _OutOfRoomError(Exception):
    pass


class _LabelWalk:
    def __init__(self, stage: LabelStage, advance: Callable[[int], None]) -> None:
        self._work, self._stages, self._advance = stage.work, stage.site.stages, advance
        self._writers, self._group = stage.writers(), stage.work.grid["group_channels"]
        self._capacity = stage.plan.block_bytes // _CELL_BYTES // max(stage.work.depth - 1, 1)
        channels = np.arange(stage.work.signal.channels)
        self._left = {  # for each view, which channels are still to be made
            path: np.isin(channels // self._group, writer.missing())
            for path, writer in self._writers.items()
        }
        self._training = stage.work.training or own_training_labels(self._stages)
        self._paired = self._training.info.task == "regression"
        contents, index = self._stages.contents, self._stages.index()
        self._kept = np.arange(contents.rows) if index is None else index.read()
        # The kept nodes need not be the store's own: see jobs/remaking.py.
        self._sources = self._stages.array(NODES, "index").read(self._training.rows)
        keys = read_keys(self._stages, contents.target)[self._sources]
        self._source_folds = node_keys.folds_of(keys, FOLDS)
        self._folds = np.full(contents.rows, -1, np.int8)  # of the kept nodes that are sources
        if contents.steps[stage.work.first.steps[-1]].receiver == contents.target:
            rows = self._kept.searchsorted(self._sources).clip(max=contents.rows - 1)
            is_kept = self._kept[rows] == self._sources
            self._folds[rows[is_kept]] = self._source_folds[is_kept]

    def run(self, channels: slice) -> Iterator[StageUnit]:
        """No channel affects another, so how blocks are cut changes no bit."""
        paths = [path for path, left in self._left.items() if left[channels].any()]
        try:
            yield from self._visit(paths, (), self._start(channels), channels)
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

    def _start(self, channels: slice) -> Cells:
        places, channel, values = self._training.cells(
            self._work.signal.channel_names or [], channels
        )
        starts = np.zeros(self._stages.contents.target_nodes + 1, np.int64)
        np.add.at(starts, self._sources[places] + 1, 1)
        cells = (channel * FOLDS + self._source_folds[places]).astype(np.uint32)
        return np.cumsum(starts, out=starts), cells, values.astype(np.float32)

    def _visit(
        self, paths: list[Steps], prefix: Steps, held: Cells, channels: slice
    ) -> Iterator[StageUnit]:
        live = held[0][1:] > held[0][:-1]
        for step, goes_on in next_steps(paths, prefix).items():
            path, matrix = (*prefix, step), _WholeRows(self._stages.matrix(step), self._advance)
            if path in paths:
                yield from self._keep(path, matrix, held, live, channels)
            if goes_on:
                further = self._spread(matrix, held, live, channels.stop - channels.start)
                del matrix
                yield from self._visit(paths, path, further, channels)
                del further

    def _spread(
        self, matrix: "_WholeRows", held: Cells, live: NDArray[np.bool_], width: int
    ) -> Cells:
        offsets, sums, row = matrix.offsets, np.zeros(width * FOLDS), 0
        room = min(self._capacity, (len(offsets) - 1) * len(sums))
        out = np.zeros_like(offsets), np.empty(room, np.uint32), np.empty(room, np.float32)
        for chunk in range(matrix.arrays.neighbors.count()):
            entries = matrix.entries(chunk)
            row = sparse_paths.spread(entries, offsets, matrix.totals, held, live, out, row, sums)
            if row < 0:
                raise _OutOfRoomError
        return out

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
        echoes = len(path) > 1 or self._stages.contents.self_loops
        for chunk in range(writer.vectors.count()):
            rows = self._kept[span := writer.vectors.span(chunk)]
            hidden = self._folds[span] if echoes else np.full(len(rows), -1, np.int8)
            values = np.zeros((len(rows), channels.stop - channels.start))
            for entries, part in matrix.around(rows):
                sparse_paths.collect(
                    values[part], rows[part], hidden[part], entries, matrix.offsets, held, live
                )
            values *= (np.where(hidden < 0, 1, FOLDS / (FOLDS - 1)) * matrix.shares(rows))[:, None]
            if self._paired:
                np.divide(
                    values[:, ::2], values[:, 1::2], values[:, ::2], where=values[:, 1::2] > 0
                )
            for strip in strips:
                columns = slice(strip.start - channels.start, strip.stop - channels.start)
                writer.write(chunk, strip, values[:, columns])
        left[channels] = False
        for strip in strips:
            yield from writer.end(strip, np.ones(len(left)))


@dataclass(frozen=True)
class _WholeRows:
    """A stored matrix with its offsets in memory, for kernels that go through rows in order."""

    arrays: GraphArrays
    advance: Callable[[int], None]

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.asarray(self.arrays.offsets.read())

    @cached_property
    def totals(self) -> NDArray[np.float32]:
        return _NO_WEIGHTS if self.arrays.degrees is None else self.arrays.degrees.read()

    def shares(self, rows: NDArray[np.int64]) -> Floats:
        """What turns each row's sum into its mean."""
        counts = self.offsets[rows + 1] - self.offsets[rows]
        totals = (self.totals[rows] if len(self.totals) else counts).astype(np.float64)
        return np.divide(1, totals, out=np.zeros(len(rows)), where=totals > 0)

    def entries(self, chunk: int) -> Entries:
        self.advance(0)
        neighbors, *weights = (np.array(a.read_chunk((chunk,))) for a in self.arrays.per_entry)
        if neighbors.max() >= self.arrays.columns:
            raise damaged(self.arrays.neighbors.file((chunk,)), "belongs to another graph")
        return (
            neighbors,
            weights[0] if weights else _NO_WEIGHTS,
            self.arrays.neighbors.span(chunk).start,
        )

    def around(self, rows: NDArray[np.int64]) -> Iterator[tuple[Entries, slice]]:
        """The chunks that hold entries of the ascending `rows`, each with those of the rows."""
        starts, stops, size = (
            self.offsets[rows],
            self.offsets[rows + 1],
            self.arrays.neighbors.chunks[0],
        )
        for chunk in range(starts[0] // size, -(-stops[-1] // size)):
            part = slice(
                stops.searchsorted(chunk * size, "right"), starts.searchsorted((chunk + 1) * size)
            )
            if part.start < part.stop:
                yield self.entries(chunk), part
