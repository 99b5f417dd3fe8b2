"""Taking a block of channels along a tree of paths.

The walk is depth first, so paths share their prefixes. A step that nothing follows visits only the
kept rows.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from polyprep.store.folder import StoreFolder
from polyprep.store.tasks import StageUnit
from polyprep.views.backends.interface import Backend, Block
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.operator import Site, Steps
from polyprep.views.paths.steps import MAX, MEAN, next_steps
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.catalog import open_signal

Writers = dict[tuple[Steps, str], ViewWriter]  # by path and operator


def entries_walked(store: StoreFolder, wanted: Writers, prefix: Steps = ()) -> int:
    """How many entries the passes after `prefix` go over."""
    total = 0
    for step, goes_on in next_steps((path for path, _ in wanted), prefix).items():
        path = (*prefix, step)
        passes = ((path, MAX) in wanted) + (goes_on or (path, MEAN) in wanted)
        total += passes * store.matrix(step).neighbors.shape[0]
        total += entries_walked(store, wanted, path)
    return total


class PathWalk:
    """Makes the views of `writers`, in blocks of these `heights`."""

    def __init__(
        self, site: Site, writers: Writers, heights: list[int], backend: Backend, plan: BlockPlan
    ) -> None:
        self._writers, self._heights, self._backend = writers, heights, backend
        self._missing = {key: set(writer.missing()) for key, writer in writers.items()}
        store, first, paths = site.store, next(iter(writers.values())), [p for p, _ in writers]
        self._vectors, self._width = first.vectors, plan.block_channels
        self._signal, index = open_signal(store, first.view.signal), store.index()
        self._kept = None if index is None else index.read()
        self._matrices = {
            step: backend.open(store.matrix(step), site.matrix_cache(step))
            for step in {step for path in paths for step in path}
        }
        if self._kept is not None:
            last = [self._matrices[step] for step in {path[-1] for path in paths if path}]
            entries = max(sum(matrix.entries for matrix in last), 1)
            for matrix in last:
                matrix.hold_subset(self._kept, plan.kept_entries_bytes * matrix.entries // entries)
        # Powers of two cost no precision, and bring any channel well inside float16's range.
        exponents = np.frexp(self._signal.sizes(slice(0, first.view.channels)))[1] + 1
        self._factors = np.ldexp(1.0, exponents.clip(-120, 120))

    def run(self, groups: list[int]) -> Iterator[StageUnit]:
        """Make these groups of channels in one block, or one group in several narrow ones."""
        wanted = {key: w for key, w in self._writers.items() if self._missing[key] & set(groups)}
        spans, width = [self._vectors.span(group, 2) for group in groups], self._width
        if width >= self._vectors.chunks[2]:
            yield from self._run_block(wanted, spans, self._vectors.chunks[2])
            return
        for first in range(spans[0].start, spans[0].stop, width):
            narrow = slice(first, min(first + width, spans[0].stop))
            yield from self._run_block(wanted, [narrow], width)

    def _run_block(self, wanted: Writers, spans: list[slice], each: int) -> Iterator[StageUnit]:
        """Make the `spans` of channels, which lie side by side in the block, `each` apart."""
        blocks = self._backend.zeros(self._heights, 1 << (each * len(spans) - 1).bit_length())
        strips = [(channels, place * each) for place, channels in enumerate(spans)]
        self._backend.map(partial(self._load, blocks[0], strips), self._signal.spans)
        for key, block in self._visit(wanted, blocks, ()):
            missing, group = self._missing[key], self._vectors.chunks[2]
            own = [strip for strip in strips if strip[0].start // group in missing]
            yield from self._store(wanted[key], block, own, compact=block is blocks[-1])

    def _visit(
        self, wanted: Writers, blocks: list[Block], prefix: Steps
    ) -> Iterator[tuple[tuple[Steps, str], Block]]:
        """Each wanted view that starts with `prefix`, and the block that holds it for now."""
        backend, source, last = self._backend, blocks[len(prefix)], blocks[-1]
        if (prefix, MEAN) in wanted:
            yield (prefix, MEAN), source
        for step, goes_on in next_steps((path for path, _ in wanted), prefix).items():
            path, matrix = (*prefix, step), self._matrices[step]
            if (path, MAX) in wanted:
                backend.maximum(matrix, source, last, self._kept)
                yield (path, MAX), last
            if goes_on:
                backend.mean(matrix, source, blocks[len(path)])
                yield from self._visit(wanted, blocks, path)
            elif (path, MEAN) in wanted:
                backend.mean(matrix, source, last, self._kept)
                yield (path, MEAN), last

    def _load(self, block: Block, strips: list[tuple[slice, int]], rows: slice) -> None:
        for channels, column in strips:
            x, (offset, scale) = self._signal.raw(rows, channels), self._signal.transform(channels)
            self._backend.put(block, x, rows.start, column, offset, scale / self._factors[channels])

    def _store(
        self, writer: ViewWriter, block: Block, strips: list[tuple[slice, int]], compact: bool
    ) -> Iterator[StageUnit]:
        """A `compact` block holds only the kept rows. float32 needs no factors, so it has none."""
        scaled = writer.view.dtype == "float16"

        def write(place: tuple[int, tuple[slice, int]]) -> None:
            chunk, (channels, column) = place
            span = writer.vectors.span(chunk)
            rows = span if compact or self._kept is None else self._kept[span]
            columns = slice(column, column + channels.stop - channels.start)
            scale = None if scaled else self._factors[channels]
            writer.write(chunk, channels, self._backend.take(block, rows, columns, scale))

        self._backend.map(write, product(range(writer.vectors.count()), strips))
        for channels, _ in strips:
            yield from writer.end(
                channels, self._factors if scaled else np.ones_like(self._factors)
            )
