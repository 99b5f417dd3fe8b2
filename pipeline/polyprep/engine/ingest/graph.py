"""A graph stage: a CSR matrix without repeats, through a sort in parts.

Its units are the sorted runs, the merged ranges, the ranges of stored chunks, and the offsets.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location
from polyprep.engine.ingest.batches import row_cutter
from polyprep.engine.ingest.chunk_queue import ChunkQueue
from polyprep.engine.ingest.costs import IngestCost, SortCost, batches_bytes
from polyprep.engine.ingest.sorted_runs import BLOCK_KEYS, key_ranges
from polyprep.engine.ingest.sorting import Sort
from polyprep.engine.ingest.spill import MemorySpill
from polyprep.store.arrays import StoredArray
from polyprep.store.grids import entry_chunk
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrices import GraphArrays
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.tasks import Phase, Task, Watch, share_out

_OFFSETS = "offsets"
_CARD_KEY_BYTES = 64  # the keys, torch's copies and indices while it sorts, and the results
_WAVES, _LEAST_WAVE = 4, 4  # the merge stops between waves of ranges, to free what it has used


def graph_cost(shape: MatrixShape) -> IngestCost:
    keys = min(2 * shape.grid["run_edges"] + 2 * shape.runs * BLOCK_KEYS, shape.entries)
    task = keys * (64 if shape.weighted else 16) + 12 * min(keys, shape.rows)
    values = shape.entries * (8 if shape.weighted else 4)
    # The merged ranges stay until the chunks are written. While runs are still on disk no chunk
    # is, and since runs are freed as they are merged, that moment takes no more.
    merged = values + 16 * min(shape.rows, shape.entries)
    # A run with weights always comes back from the card, so it counts with what stays on the host.
    runs, card = shape.entries * (12 if shape.weighted else 8), keys * _CARD_KEY_BYTES
    sort = SortCost(0, merged + runs, card) if shape.weighted else SortCost(runs, merged, card)
    return IngestCost(
        task + batches_bytes(16 * shape.edges), values + 12 * shape.rows, merged, sort
    )


def lay_out(folder: Location, shape: MatrixShape, entries: int) -> GraphArrays:
    def per_row(name: str, length: int, dtype: str, dimension: str) -> StoredArray:
        chunks = (shape.grid["chunk_rows"],)
        return StoredArray(folder / name, (length,), chunks, dtype, (dimension,))

    def per_entry(name: str, dtype: str) -> StoredArray:
        chunks = (entry_chunk(shape.grid, entries),)
        return StoredArray(folder / name, (entries,), chunks, dtype, ("entry",))

    return GraphArrays(
        per_row("offsets", shape.rows + 1, "int64", "boundary"),
        per_entry("neighbors", "uint32"),
        per_entry("weights", "float32") if shape.weighted else None,
        per_row("degrees", shape.rows, "float32", "node") if shape.weighted else None,
        shape.columns,
    )


@dataclass(frozen=True)
class GraphStage:
    name: str
    sort: Sort
    markers: Markers

    def phases(self) -> Iterator[Phase]:
        if self.markers.finished():
            return
        sort = self.sort
        if sort.plan.in_memory and not (sort.spilled.names() or sort.merged.names()):
            with closing(MemorySpill(sort.folder)) as memory:
                yield from replace(self, sort=replace(sort, memory=memory))._phases()
        else:
            yield from self._phases()
        sort.folder.remove()

    def _phases(self) -> Iterator[Phase]:
        sort, runs = self.sort, self.sort.shape.runs
        if unmerged := sort.merged.missing(runs):
            yield self._spill()
            yield from self._merge(unmerged)
        sort.spill.drop_runs()
        merged = sort.merged.done()
        starts = np.cumsum([0] + [merged[str(n)].facts["entries"] for n in range(runs)]).tolist()
        arrays, done = lay_out(self.markers.folder, sort.shape, starts[-1]), self.markers.done()
        work = {_OFFSETS: partial(self._write_offsets, arrays)}
        work |= {str(n): partial(self._write_entries, arrays, starts, n) for n in range(runs)}
        # A sort on the disk is deleted when the stage ends, so its result must be safe by then.
        hands_on = sort.memory is not None
        tasks = [
            Task(1, make, hands_on=hands_on) for unit, make in work.items() if unit not in done
        ]
        yield Phase(self.name, f"{self.name}: write", "ranges", len(work), self.markers, tasks)
        self.markers.finish(work, arrays.per_node + arrays.per_entry, entries=starts[-1])

    def _merge(self, unmerged: list[int]) -> Iterator[Phase]:
        """On the disk it goes in waves, and after each it frees the keys that it has used."""
        sort, title, total = self.sort, f"{self.name}: merge", self.sort.shape.runs
        ranges = key_ranges(sort.spill.fences())
        runs = [] if sort.memory else [sort.disk.run(number) for number in range(total)]
        for run in runs:
            if not run.holds(ranges[unmerged[0]][0]):  # a merged range was lost after it was freed
                sort.spilled.remove(str(run.number))
        yield self._spill()
        size = max(math.ceil(total / _WAVES), _LEAST_WAVE) if runs else total
        for start in range(unmerged[0] // size * size, total, size):
            for run in runs if start > unmerged[0] else ():
                run.free_below(ranges[start][0])
            wave = range(start, min(start + size, total))
            tasks = [Task(1, partial(sort.merge, n, *ranges[n])) for n in wave if n in unmerged]
            part = f" {start // size + 1}/{math.ceil(total / size)}" if total > size else ""
            yield Phase(self.name, title + part, "ranges", len(wave), sort.merged, tasks)

    def _spill(self) -> Phase:
        sort, shape, spans = self.sort, self.sort.shape, self.sort.shape.edge_runs
        missing, tasks = sort.spilled.missing(shape.runs), []
        for placement, runs in groupby(
            (n for n in missing if n < len(spans)), lambda n: spans[n][0]
        ):
            for share in share_out(list(runs), sort.edges[placement.relation].seekable):
                size = sum(len(spans[number][1]) for number in share)
                tasks.append(Task(size, partial(sort.spill_edges, share), len(share) > 1))
        tasks += [Task(0, partial(sort.spill_loops, n)) for n in missing if n >= len(spans)]
        return Phase(self.name, f"{self.name}: sort", "edges", shape.edges, sort.spilled, tasks)

    def _write_entries(
        self, arrays: GraphArrays, starts: list[int], unit: int, watch: Watch
    ) -> Iterator[Marker]:
        runs, count = self.sort.shape.runs, arrays.neighbors.count()
        chunks = range(unit * count // runs, (unit + 1) * count // runs)
        first = int(np.searchsorted(starts, arrays.neighbors.span(chunks.start).start, "right")) - 1
        files = []
        with ChunkQueue() as queue:
            for array in arrays.per_entry:
                name = array.location.name
                ranges = (self.sort.spill.read_merged(name, n) for n in range(first, runs))
                cutter = row_cutter(name, ranges, starts[first])
                for chunk in chunks:
                    span = array.span(chunk)
                    values = cutter.fill(np.empty(span.stop - span.start, array.dtype), span.start)
                    files.append(queue.write(array, (chunk,), values))
                    watch.advance()
            yield queue.marker(unit, files)

    def _write_offsets(self, arrays: GraphArrays, watch: Watch) -> Iterator[Marker]:
        files, total = [], 0
        with ChunkQueue() as queue:
            for chunk, counts in enumerate(self._per_row("counts", arrays.offsets)):
                ends = total + np.cumsum(counts)
                files.append(queue.write(arrays.offsets, (chunk,), ends - counts))
                total = int(ends[-1])
                watch.advance()
            if arrays.degrees is not None:
                for chunk, degrees in enumerate(self._per_row("degrees", arrays.degrees)):
                    files.append(queue.write(arrays.degrees, (chunk,), degrees))
            yield queue.marker(_OFFSETS, files)

    def _per_row(self, name: str, array: StoredArray) -> Iterator[NDArray[Any]]:
        """The merged ranges' values for every row, in chunks. A row in several ranges adds up."""
        numbers = iter(range(self.sort.shape.runs))
        rows, values = np.empty(0, np.uint32), np.empty(0)
        for span in map(array.span, range(array.count())):
            out = np.zeros(span.stop - span.start, np.int64 if name == "counts" else np.float64)
            while True:
                inside = int(np.searchsorted(rows, np.uint32(span.stop - 1), "right"))
                out[rows[:inside] - span.start] += values[:inside].astype(out.dtype)
                rows, values = rows[inside:], values[inside:]
                if len(rows) or (number := next(numbers, None)) is None:
                    break
                rows, values = (
                    self.sort.spill.read_merged(part, number) for part in ("rows", name)
                )
            yield out
