"""An events stage: a table of events as runs that are sorted by key and time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from polyprep.engine.ingest.batches import BatchCutter
from polyprep.engine.ingest.chunk_queue import ChunkQueue
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.inputs.streams import EventStream
from polyprep.store.events import EventShape
from polyprep.store.markers import Marker, Markers
from polyprep.store.tasks import Phase, Task, Watch, share_out
from polyprep.views.history.events import Events
from polyprep.views.rows.ordering import in_order, pair_keys

_SORTING_BYTES = 32  # for each event, beside the event itself


def events_cost(shape: EventShape) -> IngestCost:
    stored = shape.rows * shape.row_bytes
    run = min(shape.rows, shape.run_rows) * (shape.row_bytes + _SORTING_BYTES)
    return IngestCost(run + batches_bytes(stored), stored)


@dataclass(frozen=True)
class EventStage:
    name: str
    events: EventStream
    shape: EventShape
    markers: Markers

    def phases(self) -> Iterator[Phase]:
        if self.markers.finished():
            return
        tasks = [
            Task(
                sum(len(self._inputs(run)) for run in share),
                partial(self._sort, share),
                hands_on=True,
            )
            for share in share_out(self.markers.missing(self.shape.runs), self.events.seekable)
        ]
        yield Phase(self.name, self.name, "events", self.events.count, self.markers, tasks)
        arrays = self.shape.arrays(self.markers.folder).values()
        self.markers.finish(map(str, range(self.shape.runs)), arrays)

    def _inputs(self, run: int) -> range:
        size = self.shape.run_rows // self.shape.copies
        return range(run * size, min((run + 1) * size, self.events.count))

    def _sort(self, runs: list[int], watch: Watch) -> Iterator[Marker]:
        start, stop = self._inputs(runs[0]).start, self._inputs(runs[-1]).stop
        cutter = BatchCutter(self.events.name, self.events.batches(start, stop), start)
        arrays, size = self.shape.arrays(self.markers.folder), self.shape.chunk_rows
        with ChunkQueue() as queue:
            for run in runs:
                events = self._read(cutter, self._inputs(run), watch)
                order = in_order(events.keys, events.times if self.events.dated else None)
                firsts, files = np.arange(0, len(order), size), []
                for chunk, at in enumerate(firsts.tolist(), run * self.shape.run_chunks):
                    for name, values in events.take(order[at : at + size])._asdict().items():
                        if name in arrays:
                            index = (chunk, 0)[: values.ndim]
                            files.append(queue.write(arrays[name], index, values))
                lasts = np.minimum(firsts + size, len(order)) - 1
                fences = {
                    "first_keys": events.keys[order[firsts]],
                    "last_keys": events.keys[order[lasts]],
                    "first_times": events.times[order[firsts]],
                }
                files += [queue.write(arrays[name], (run,), fences[name]) for name in fences]
                yield queue.marker(run, files)

    def _read(self, cutter: BatchCutter, wanted: range, watch: Watch) -> Events:
        copies, at = self.shape.copies, 0
        events = Events.zeros(copies * len(wanted), len(self.events.columns))
        for sources, targets, times, values in cutter.take(wanted.start, wanted.stop):
            ends = {"source": [sources], "target": [targets], "both": [sources, targets]}
            for keys in ends.get(self.shape.keyed_by) or [pair_keys(sources, targets)]:
                span = slice(at, at := at + len(keys))
                events.keys[span], events.values[span] = keys, values
                events.times[span] = 0 if times is None else times
            watch.advance(len(sources))
        return events
