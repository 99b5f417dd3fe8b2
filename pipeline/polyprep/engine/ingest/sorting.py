"""The graph stage's sort: edges to sorted runs, and runs to sorted ranges of entries."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.engine.ingest.batches import BatchCutter, in_order
from polyprep.engine.ingest.costs import SortPlan
from polyprep.engine.ingest.sorted_runs import Parts
from polyprep.engine.ingest.sorter import Sorter
from polyprep.engine.ingest.spill import DiskSpill, MemorySpill, Spill
from polyprep.inputs.streams import EdgeStream
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrix_shape import MatrixShape, Placement
from polyprep.store.tasks import Watch
from polyprep.views.kernels import ingest

_MOST_CARD_NODES = 2**31


@dataclass(frozen=True)
class Sort:
    shape: MatrixShape
    edges: Mapping[str, EdgeStream]  # by relation
    folder: Location
    plan: SortPlan = field(default_factory=SortPlan)
    memory: MemorySpill | None = None  # which the stage gives it, in place of the disk

    @property
    def disk(self) -> DiskSpill:
        return DiskSpill(self.folder, self.shape.runs, self.shape.weighted)

    @property
    def spill(self) -> Spill:
        return self.memory or self.disk

    @property
    def spilled(self) -> Markers:
        return self.spill.spilled

    @property
    def merged(self) -> Markers:
        return self.spill.merged

    def spill_edges(self, numbers: list[int], watch: Watch) -> Iterator[Marker]:
        """Sort some runs of one relation, in one pass over its stream."""
        placement, spans = self.shape.edge_runs[numbers[0]][0], self.shape.edge_runs
        start, stop = spans[numbers[0]][1].start, spans[numbers[-1]][1].stop
        edges = self.edges[placement.relation]

        def packed() -> Generator[tuple[int, Parts], None, None]:
            with BatchCutter(
                edges.name, edges.batches(start, stop), start, watch.threads
            ) as cutter:
                for number in numbers:
                    yield number, self._pack(cutter, *spans[number], number == numbers[-1], watch)

        at_once = watch.threads - watch.threads // 4  # the rest's memory is for inflating
        return in_order(lambda run: self._spill(*run), packed(), at_once)

    def spill_loops(self, number: int, watch: Watch) -> Iterator[Marker]:
        size = 2 * self.shape.grid["run_edges"]
        first = (number - len(self.shape.edge_runs)) * size
        keys = np.arange(first, min(first + size, self.shape.loops), dtype=np.uint64)
        keys *= np.uint64(2**32 + 1)
        weights = [np.ones(len(keys), np.float32)] if self.shape.weighted else []
        yield self._spill(number, [keys, *weights])

    def merge(self, number: int, low: int, high: int, watch: Watch) -> Iterator[Marker]:
        spill, pieces = self.spill, []
        for run in range(self.shape.runs):
            pieces.append(spill.read_run(run, low, high))
            watch.advance()
        merged = self._sorter().merge(number, pieces, low, high)
        files = spill.write_merged(number, merged)
        yield Marker(str(number), files, {"entries": len(merged["neighbors"])})

    def _sorter(self) -> Sorter:
        shape = self.shape
        if not self.plan.on_card or max(shape.rows, shape.columns) >= _MOST_CARD_NODES:
            return Sorter(shape.adds_repeats)
        from polyprep.engine.ingest.card_sorter import CardSorter

        return CardSorter(shape.adds_repeats, self.plan.card_holds_runs and bool(self.memory))

    def _spill(self, number: int, parts: Parts) -> Marker:
        run = self._sorter().sort_run(number, parts)
        return Marker(str(number), self.spill.write_run(number, run))

    def _pack(
        self, cutter: BatchCutter, placement: Placement, span: range, is_last: bool, watch: Watch
    ) -> Parts:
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
        if is_last:
            cutter.finish()
        return [part[:used] for part in (keys, weights) if part is not None]


def _bad_id(name: str, ends: NDArray[np.int64], counts: tuple[int, int], first: int) -> InputError:
    edge, side = np.argwhere((ends < 0) | (ends >= counts))[0]
    found, nodes = ends[edge, side], counts[side]
    from_one = found == nodes and ends.min() > 0
    return InputError(
        f"{name} has the node id {found} in edge {first + edge:,}. There are {nodes:,} nodes, so "
        f"ids must run from 0 to {nodes - 1}."
        + (" If they count from 1, add --first-id 1." if from_one else "")
    )
