"""A graph stage: a CSR matrix without repeats, through an external sort.

Its units are the sorted runs, the merged ranges, the ranges of stored chunks, and the offsets.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location
from polyprep.engine.ingest.batches import row_cutter
from polyprep.engine.ingest.chunk_queue import ChunkQueue
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.engine.ingest.sorted_runs import BLOCK_KEYS, key_ranges
from polyprep.engine.ingest.sorting import Sort
from polyprep.store.arrays import StoredArray
from polyprep.store.grids import entry_chunk
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrices import GraphArrays
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.tasks import Phase, Task, Watch, share_out

_OFFSETS = "offsets"
_WAVES, _LEAST_WAVE = 4, 4  # the merge stops between waves of ranges, to free what it has used


def graph_cost(shape: MatrixShape) -> IngestCost:
    keys = min(2 * shape.grid["run_edges"] + 2 * shape.runs * BLOCK_KEYS, shape.entries)
    task = keys * (64 if shape.weighted else 16) + 12 * min(keys, shape.rows)
    values = shape.entries * (8 if shape.weighted else 4)
    # The merged ranges stay until the chunks are written. While runs are still on disk no chunk
    # is, and since runs are freed as they are merged, that moment takes no more.
    merged = values + 16 * min(shape.rows, shape.entries)
    return IngestCost(task + batches_bytes(16 * shape.edges), values + 12 * shape.rows, merged)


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
        sort, runs = self.sort, self.sort.shape.runs
        (sort.folder / "spill").remove()  # the uncompressed runs that format 1's engine left
        if unmerged := sort.merged.missing(runs):
            yield from self._merge(unmerged)
        sort.spilled.folder.remove()
        merged = sort.merged.done()
        starts = np.cumsum([0] + [merged[str(n)].facts["entries"] for n in range(runs)]).tolist()
        arrays, done = lay_out(self.markers.folder, sort.shape, starts[-1]), self.markers.done()
        work = {_OFFSETS: partial(self._write_offsets, arrays)}
        work |= {str(n): partial(self._write_entries, arrays, starts, n) for n in range(runs)}
        tasks = [Task(1, make) for unit, make in work.items() if unit not in done]
        yield Phase(self.name, f"{self.name}: write", "ranges", len(work), self.markers, tasks)
        self.markers.finish(work, arrays.per_node + arrays.per_entry, entries=starts[-1])
        sort.folder.remove()

    def _merge(self, unmerged: list[int]) -> Iterator[Phase]:
        sort, title, total = self.sort, f"{self.name}: merge", self.sort.shape.runs
        yield self._spill()
        ranges = key_ranges(sort.runs)
        for run in sort.runs:
            if not run.holds(ranges[unmerged[0]][0]):  # a merged range was lost after it was freed
                sort.spilled.remove(str(run.number))
        yield self._spill()
        size = max(math.ceil(total / _WAVES), _LEAST_WAVE)
        for start in range(unmerged[0] // size * size, total, size):
            for run in sort.runs if start > unmerged[0] else ():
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
                tasks.append(Task(size, partial(sort.spill_edges, share)))
        tasks += [Task(0, partial(sort.spill_loops, n)) for n in missing if n >= len(spans)]
        return Phase(self.name, f"{self.name}: sort", "edges", shape.edges, sort.spilled, tasks)

    def _write_entries(
        self, arrays: GraphArrays, starts: list[int], unit: int, watch: Watch
    ) -> Iterator[Marker]:
        runs, count = self.sort.shape.runs, arrays.neighbors.count()
        chunks = range(unit * count // runs, (unit + 1) * count // runs)
        first = int(np.searchsorted(starts, arrays.neighbors.span(chunks.start).start, "right")) - 1
        with ChunkQueue() as queue:
            for array in arrays.per_entry:
                name = array.location.name
                ranges = (self.sort.read_merged(name, n) for n in range(first, runs))
                cutter = row_cutter(name, ranges, starts[first])
                for chunk in chunks:
                    span = array.span(chunk)
                    values = cutter.fill(np.empty(span.stop - span.start, array.dtype), span.start)
                    queue.write(array, (chunk,), values)
                    watch.advance()
            yield Marker(str(unit), queue.finish())

    def _write_offsets(self, arrays: GraphArrays, watch: Watch) -> Iterator[Marker]:
        files, total = [], 0
        for chunk, counts in enumerate(self._per_row("counts", arrays.offsets)):
            ends = total + np.cumsum(counts)
            files.append(arrays.offsets.write_chunk((chunk,), ends - counts))
            total = int(ends[-1])
            watch.advance()
        if arrays.degrees is not None:
            for chunk, degrees in enumerate(self._per_row("degrees", arrays.degrees)):
                files.append(arrays.degrees.write_chunk((chunk,), degrees))
        yield Marker(_OFFSETS, files)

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
                rows, values = (self.sort.read_merged(part, number) for part in ("rows", name))
            yield out
