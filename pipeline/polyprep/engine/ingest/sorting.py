"""The graph stage's external sort: edges to sorted runs, and runs to sorted ranges of entries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.engine.ingest.batches import BatchCutter
from polyprep.engine.ingest.sorted_runs import SortedRun
from polyprep.inputs.streams import EdgeStream
from polyprep.store.arrays import read_checked, write_checked
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrix_shape import MatrixShape, Placement
from polyprep.store.tasks import Watch
from polyprep.views.kernels import ingest
from polyprep.views.kernels.radix import sort_keys

# What a merged range holds: for each entry, and for each of its rows.
MERGED = {
    "neighbors": np.uint32,
    "weights": np.float32,
    "rows": np.uint32,
    "counts": np.uint32,
    "degrees": np.float64,
}


@dataclass(frozen=True)
class Sort:
    shape: MatrixShape
    edges: Mapping[str, EdgeStream]  # by relation
    folder: Location

    @property
    def spilled(self) -> Markers:
        return Markers(self.folder / "runs", durable=False)

    @property
    def merged(self) -> Markers:
        return Markers(self.folder / "merge", durable=False)

    @property
    def runs(self) -> list[SortedRun]:
        shape = self.shape
        return [SortedRun(self.spilled.folder, n, shape.weighted) for n in range(shape.runs)]

    def spill_edges(self, numbers: list[int], watch: Watch) -> Iterator[Marker]:
        """Sort some runs of one relation, in one pass over its stream."""
        placement, spans = self.shape.edge_runs[numbers[0]][0], self.shape.edge_runs
        start, stop = spans[numbers[0]][1].start, spans[numbers[-1]][1].stop
        edges = self.edges[placement.relation]
        cutter = BatchCutter(edges.name, edges.batches(start, stop), start)
        for number in numbers:
            marker = self._spill(number, self._pack(cutter, *spans[number], watch))
            if number == numbers[-1]:
                cutter.finish()
            yield marker

    def spill_loops(self, number: int, watch: Watch) -> Iterator[Marker]:
        size = 2 * self.shape.grid["run_edges"]
        first = (number - len(self.shape.edge_runs)) * size
        keys = np.arange(first, min(first + size, self.shape.loops), dtype=np.uint64)
        keys *= np.uint64(2**32 + 1)
        weights = [np.ones(len(keys), np.float32)] if self.shape.weighted else []
        yield self._spill(number, [keys, *weights])

    def merge(self, number: int, low: int, high: int, watch: Watch) -> Iterator[Marker]:
        keys, *weights = self._combine(self._gather(low, high, watch))
        neighbors, rows, counts = ingest.split_keys(keys)
        parts: dict[str, NDArray[Any]] = {"neighbors": neighbors, "rows": rows, "counts": counts}
        if weights:
            starts = np.cumsum(counts, dtype=np.int64) - counts
            parts["weights"] = weights[0]
            parts["degrees"] = np.add.reduceat(weights[0], starts, dtype=np.float64)
        files = [
            write_checked(self.merged.folder / name / number, values, durable=False)
            for name, values in parts.items()
        ]
        yield Marker(str(number), files, {"entries": len(keys)})

    def read_merged(self, name: str, number: int) -> NDArray[Any]:
        return read_checked(self.merged.folder / name / number).view(MERGED[name])

    def _spill(self, number: int, parts: list[NDArray[Any]]) -> Marker:
        return Marker(str(number), [self.runs[number].write(self._combine(parts))])

    def _pack(
        self, cutter: BatchCutter, placement: Placement, span: range, watch: Watch
    ) -> list[NDArray[Any]]:
        name, _, counts, firsts, directions, drops_loops = placement
        keys, used = np.empty(sum(directions) * len(span), np.uint64), 0
        weights = np.ones(len(keys), np.float32) if self.shape.weighted else None
        for sources, targets, given in cutter.take(span.start, span.stop):
            first = cutter.position - len(sources)
            ends = [np.ascontiguousarray(end, np.int64) for end in (sources, targets)]
            for end in ends:
                end.flags.writeable = False  # one type of array, so one compilation
            count = ingest.pack_edges(
                keys[used:], ends[0], ends[1], counts, firsts, directions, drops_loops
            )
            if count < 0:
                raise _bad_id(self.edges[name].name, np.stack(ends, axis=1), counts, first)
            if weights is not None and given is not None:
                self.edges[name].check_weights(given, first)
                kept = given[sources != targets] if drops_loops else given
                weights[used : used + count] = np.repeat(kept, sum(directions))
            used += count
            watch.advance(len(sources))
        return [part[:used] for part in (keys, weights) if part is not None]

    def _gather(self, low: int, high: int, watch: Watch) -> list[NDArray[Any]]:
        pieces = []
        for run in self.runs:
            pieces.append(run.read(low, high))
            watch.advance()
        return [np.concatenate(part) for part in zip(*pieces, strict=True)]

    def _combine(self, parts: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Sort by key, and make one entry of those with equal keys."""
        sort_keys(*parts)  # stable, so that weights add up in a fixed order
        if not self.shape.weighted:
            return [parts[0][: ingest.drop_repeats(parts[0])]]
        keys, weights = parts
        starts = np.flatnonzero(np.r_[len(keys) > 0, keys[1:] != keys[:-1]])
        join = np.add if self.shape.adds_repeats else np.maximum
        return [keys[starts], join.reduceat(weights, starts, dtype=np.float64).astype(np.float32)]


def _bad_id(name: str, ends: NDArray[np.int64], counts: tuple[int, int], first: int) -> InputError:
    edge, side = np.argwhere((ends < 0) | (ends >= counts))[0]
    found, nodes = ends[edge, side], counts[side]
    from_one = found == nodes and ends.min() > 0
    return InputError(
        f"{name} has the node id {found} in edge {first + edge:,}. There are {nodes:,} nodes, so "
        f"ids must run from 0 to {nodes - 1}."
        + (" If they count from 1, add --first-id 1." if from_one else "")
    )
