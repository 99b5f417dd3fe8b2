"""The basis stage. Its unit is a group of channels, and it runs a block of one or more at once.

A block narrower than a group runs in turn with its siblings, inside one task. Their
pieces are joined at the end, so a stored chunk is only ever written whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.store.arrays import Receipt, StoredArray
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrices import GraphArrays
from polyprep.store.tasks import Phase, Task, Watch, share_out
from polyprep.views.backends.interface import Backend, Matrix
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend
from polyprep.views.spectral.blocks import BasisRequest, BlockRun
from polyprep.views.spectral.checkpoints import Strip
from polyprep.views.spectral.recurrence import recorded
from polyprep.views.spectral.shape import SpectralShape


@dataclass(frozen=True, kw_only=True)
class BasisStage:
    name: str
    request: BasisRequest
    graph: GraphArrays
    shape: SpectralShape
    plan: BlockPlan
    checkpoints: int  # copies that a block may have on disk; with 1 the old goes before the new
    markers: Markers
    work: Location  # checkpoints and pieces
    graph_cache: Location | None
    checkpoint_seconds: float | None
    one_task: bool  # for all the blocks, which then share their memory and the opened graph

    @property
    def vectors(self) -> StoredArray:
        s = self.shape
        shape, chunks = (s.rows, s.hops_kept, s.channels), (s.chunk_rows, 1, s.group_channels)
        return StoredArray(
            self.markers.folder / "vectors", shape, chunks, s.dtype, ("row", "term", "channel")
        )

    @property
    def tables(self) -> list[StoredArray]:
        s, folder = self.shape, self.markers.folder
        heights = dict.fromkeys(recorded(s.precision), s.order + 1) | {"transform": 2}
        return [
            StoredArray(
                folder / name,
                (height, s.channels),
                (height, s.group_channels),
                "float64",
                ("part" if name == "transform" else "term", "channel"),
            )
            for name, height in heights.items()
        ]

    def phases(self) -> Iterator[Phase]:
        if self.markers.finished():
            return
        shape = self.shape
        each = shape.group_channels * shape.order * self.graph.neighbors.shape[0]
        blocks = list(self._blocks(self.markers.missing(shape.groups)))
        tasks = [
            Task(each * sum(map(len, share)), partial(self._run_blocks, share))
            for share in share_out(blocks, not self.one_task)
        ]
        yield Phase(self.name, self.name, "values summed", each * shape.groups, self.markers, tasks)
        units, entries = map(str, range(shape.groups)), self.graph.neighbors.shape[0]
        self.markers.finish(units, [self.vectors, *self.tables], entries=entries)

    def _blocks(self, groups: list[int]) -> Iterator[list[int]]:
        """Groups that were saved at the same hop stay together, and go first."""
        size = max(1, self.plan.block_channels // self.shape.group_channels)
        saved = {group: max(self._strip(group, 0).hops(), default=0) for group in groups}
        for _, alike in groupby(sorted(groups, key=lambda group: -saved[group]), saved.get):
            members = list(alike)
            while count := min(size, len(members)):
                if self.shape.device == "cuda":  # Triton takes only widths that are powers of two
                    count = 1 << (count.bit_length() - 1)
                yield members[:count]
                members = members[count:]

    def _strip(self, group: int, place: int) -> Strip:
        width = self.shape.group_channels
        columns = slice(place * width, (place + 1) * width)
        return Strip(
            self.vectors.span(group, 2), columns, self.vectors, self.work / group / "whole"
        )

    def _narrow_strips(self, group: int) -> Iterator[Strip]:
        width, span, vectors = self.plan.block_channels, self.vectors.span(group, 2), self.vectors
        for first in range(span.start, span.stop, width):
            folder = self.work / group / f"{first}+{width}"
            piece = replace(vectors, location=folder / "piece", chunks=(*vectors.chunks[:2], width))
            yield Strip(slice(first, min(first + width, span.stop)), slice(0, width), piece, folder)

    def _run_blocks(self, blocks: list[list[int]], watch: Watch) -> Iterator[Marker]:
        shape, narrow = self.shape, self.plan.block_channels < self.shape.group_channels
        run = self._run_narrow if narrow else self._run_wide
        with open_backend(shape.precision, shape.device, self.plan, watch.advance) as backend:
            graph = backend.open(self.graph, self.graph_cache)
            for groups in blocks:
                yield from run(backend, graph, groups, watch)

    def _run(self, backend: Backend, graph: Matrix, strips: list[Strip], watch: Watch) -> Floats:
        shape, width = self.shape, strips[-1].columns.stop
        heights = [shape.nodes] * (shape.recurrence_vectors + shape.filters)
        blocks = backend.zeros(heights, width, shape.filters)
        block = BlockRun(self.request, backend, graph, blocks, strips, watch)
        return block.run(self.checkpoints, self.checkpoint_seconds)

    def _run_wide(
        self, backend: Backend, graph: Matrix, groups: list[int], watch: Watch
    ) -> Iterator[Marker]:
        strips = [self._strip(group, place) for place, group in enumerate(groups)]
        state = self._run(backend, graph, strips, watch)
        for group, strip in zip(groups, strips, strict=True):
            yield from self._finish(backend, group, strip.files, state[..., strip.columns])

    def _run_narrow(
        self, backend: Backend, graph: Matrix, groups: list[int], watch: Watch
    ) -> Iterator[Marker]:
        (group,), width = groups, self.plan.block_channels
        strips, last = list(self._narrow_strips(group)), self.shape.order
        for strip in strips:
            if last in strip.hops():
                watch.restore(last * graph.entries * width)
            else:
                strip.write_state(last, self._run(backend, graph, [strip], watch))
                strip.forget(but=last)
        try:
            state = np.concatenate([strip.read_state(last) for strip in strips], axis=2)
            places = product(range(self.vectors.count()), range(self.shape.hops_kept))
            files = backend.map(partial(self._join, group, strips), places)
        except DamagedStoreError:
            (self.work / group).remove()
            raise
        yield from self._finish(backend, group, files, state)

    def _join(self, group: int, strips: list[Strip], place: tuple[int, int]) -> Receipt:
        width = self.plan.block_channels
        pieces = [
            strip.output.read_chunk((*place, strip.channels.start // width)) for strip in strips
        ]
        return self.vectors.write_chunk((*place, group), np.concatenate(pieces, axis=2))

    def _finish(
        self, backend: Backend, group: int, files: list[Receipt], state: Floats
    ) -> Iterator[Marker]:
        channels = self.vectors.span(group, 2)
        rows = list(recorded(self.shape.precision).values())
        coefficients = state[rows, :, : channels.stop - channels.start]
        values = [*coefficients, self.request.signal.transform(channels)]
        pairs = zip(self.tables, values, strict=True)
        tables = backend.map(lambda pair: pair[0].write_chunk((0, group), pair[1]), pairs)
        yield Marker(str(group), sorted(files + tables))
        (self.work / group).remove()
