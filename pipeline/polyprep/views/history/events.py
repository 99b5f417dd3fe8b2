"""Reading a stage's sorted runs of events as one sequence, in bounded memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Keys, Singles
from polyprep.store.events import EventShape
from polyprep.store.folder import StoreFolder
from polyprep.views.rows.ordering import in_order

_LEAST_WINDOW_CHUNKS = 8


class Events(NamedTuple):
    keys: Keys
    times: Floats  # 0 if they have none
    values: Singles  # (events, columns), and NaN for a blank

    @classmethod
    def zeros(cls, count: int, columns: int) -> Self:
        values = np.zeros((count, columns), np.float32)
        return cls(np.zeros(count, np.uint64), np.zeros(count), values)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: NDArray[Any]) -> "Events":
        return Events(self.keys.take(places), self.times.take(places), self.values.take(places, 0))

    def part(self, span: slice) -> "Events":
        return Events(self.keys[span], self.times[span], self.values[span])

    def count_before(self, key: np.uint64, time: float, with_ties: bool) -> int:
        """How many of these sorted events come before that key and time."""
        first, stop = self.keys.searchsorted(key), self.keys.searchsorted(key, "right")
        return int(
            first + self.times[first:stop].searchsorted(time, "right" if with_ties else "left")
        )


def reader_bytes(shape: EventShape) -> int:
    """A window of chunks, one more of each run, and the copies that sorting them takes."""
    window = min(_window_chunks(shape) * shape.chunk_rows, shape.rows)
    held = min(shape.runs * shape.chunk_rows, shape.rows)
    return held * shape.row_bytes + (window + held) * (3 * shape.row_bytes + 32)


class StoredEvents:
    def __init__(self, store: StoreFolder, stage: str) -> None:
        self.shape = EventShape.of(store.contents, stage)
        self._arrays = self.shape.arrays(store.input_folder(stage))
        self._first_keys, self._last_keys, self._first_times = (
            self._arrays[name].read() for name in ("first_keys", "last_keys", "first_times")
        )

    def chunks_of(self, keys: Keys) -> NDArray[np.intp]:
        """The chunks that may hold events of these ascending keys."""
        before = keys.searchsorted(self._first_keys)
        return np.flatnonzero(keys.searchsorted(self._last_keys, "right") > before)

    def read(self, chunk: int) -> Events:
        keys, times = (self._arrays[name].read_chunk((chunk,)) for name in ("keys", "times"))
        if "values" not in self._arrays:
            return Events(keys, times, np.empty((len(keys), 0), np.float32))
        return Events(keys, times, self._arrays["values"].read_chunk((chunk, 0)))

    def merged(self, keys: Keys) -> Iterator[Events]:
        """All events of these ascending keys, and perhaps others, by key and time, in batches.

        Chunks are read in the order of their first events, so whatever comes before the first event
        of the next chunk is complete. Ties stay in the order of their runs.
        """
        chunks, window = self.chunks_of(keys), _window_chunks(self.shape)
        waiting = chunks[in_order(self._first_keys[chunks], self._first_times[chunks])].tolist()
        held: dict[int, Events] = {}  # by chunk, the events that have not been given yet
        for start in range(0, len(waiting), window):
            for chunk in waiting[start : start + window]:
                events = self.read(chunk)
                stop = events.keys.searchsorted(keys[-1], "right")
                held[chunk] = events.part(slice(events.keys.searchsorted(keys[0]), stop))
            following, ready = waiting[start + window : start + window + 1], []
            for chunk in sorted(held):
                events = held.pop(chunk)
                count = self._ready(events, chunk, *following) if following else len(events.keys)
                ready.append(events.part(slice(count)))
                if count < len(events.keys):
                    held[chunk] = events.part(slice(count, None))
            batch = Events.joined(ready)
            yield batch.take(in_order(batch.keys, batch.times)) if self.shape.runs > 1 else batch

    def _ready(self, events: Events, chunk: int, following: int) -> int:
        key, time = self._first_keys[following], self._first_times[following]
        return events.count_before(key, time, with_ties=chunk < following)


def _window_chunks(shape: EventShape) -> int:
    """Half as many as there are runs, so that cutting each run costs little beside the sort."""
    return max(shape.runs // 2, _LEAST_WINDOW_CHUNKS)
