"""The stage that stores a row view. Its unit is a range of rows, with all of their channels.

A lookup is read in the order of its keys. Where that is not the rows' order, the rows are sorted
first, each range of keys leaves a piece for each range of rows, and the pieces are joined.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Singles
from polyprep.store.arrays import Receipt, read_checked, write_checked
from polyprep.store.folder import StoreFolder
from polyprep.store.markers import Marker, Markers
from polyprep.store.records import ViewRecord
from polyprep.store.rows import stored_rows
from polyprep.store.tasks import Phase, StageUnit, Task, Watch
from polyprep.store.views import view_arrays
from polyprep.views.rows.lookup import Lookup
from polyprep.views.rows.ordering import in_order

MOST_TASK_UNITS = 8
_ORDER, _PIECES = "order", "pieces"  # temporary folders, and their markers' prefixes
_QUERY = np.dtype([("key", "<u8"), ("time", "<f8"), ("row", "<i8")])
Made = Iterator[Marker | StageUnit]


@dataclass(frozen=True)
class RowStage:
    store: StoreFolder
    view: ViewRecord
    lookup: Lookup
    title: str
    threads: int

    @property
    def markers(self) -> Markers:
        return self.store.markers(self.view.stage)

    def phases(self) -> Iterator[Phase]:
        markers, every = self.markers, range(self._units)
        if markers.finished():
            return
        missing = markers.missing(len(every))
        if missing and not self.lookup.follows_rows:
            done = markers.done()
            yield self._phase("sorting rows", self._sort, [] if _ORDER in done else [[*every]])
            left = [unit for unit in every if f"{_PIECES}-{unit}" not in done]
            yield self._phase("", self._scatter, self._shares(left))
            yield self._phase("joining", self._join, self._shares(missing))
        else:
            yield self._phase("", self._write_in_order, self._shares(missing))
        for name in markers.names():
            if name.startswith((_ORDER, _PIECES)):
                markers.remove(name)
        for name in _ORDER, _PIECES:
            (markers.folder / name).remove()
        vectors, factors = view_arrays(self.store, self.view)
        markers.write(Marker("factors", [factors.write_chunk((0,), np.ones(factors.shape))]))
        markers.finish([*map(str, every), "factors"], [vectors, factors])

    @property
    def _unit_rows(self) -> int:
        return self.store.contents.grids[self.view.stage]["unit_rows"]

    @property
    def _units(self) -> int:
        return -(-self.store.rows // self._unit_rows)

    def _span(self, unit: int) -> slice:
        size = self._unit_rows
        return slice(unit * size, min((unit + 1) * size, self.store.rows))

    def _shares(self, units: list[int]) -> list[list[int]]:
        """A task reads on from one unit to the next, so that a hub's past is not read for each."""
        size = max(1, min(len(units) // (2 * self.threads), MOST_TASK_UNITS))
        return [units[at : at + size] for at in range(0, len(units), size)]

    def _phase(self, part: str, make: Callable[..., Made], shares: list[list[int]]) -> Phase:
        sizes = [sum(span.stop - span.start for span in map(self._span, s)) for s in shares]
        tasks = [Task(size, partial(make, s)) for size, s in zip(sizes, shares, strict=True)]
        title = ", ".join(filter(None, (self.title, part)))
        return Phase(self.view.stage, title, "rows", self.store.rows, self.markers, tasks)

    def _looked_up(self, queries: list[tuple[Any, Any]], watch: Watch) -> Iterator[Singles]:
        read = self.lookup.open(np.concatenate([keys for keys, _ in queries]))
        for keys, times in queries:
            yield read(keys, times)
            watch.advance(len(keys))

    def _write_in_order(self, units: list[int], watch: Watch) -> Made:
        queries = [self.lookup.keys(stored_rows(self.store, self._span(unit))) for unit in units]
        for unit, values in zip(units, self._looked_up(queries, watch), strict=True):
            yield self._write(unit, values)

    def _sort(self, units: list[int], watch: Watch) -> Made:
        parts = (self.lookup.keys(stored_rows(self.store, self._span(unit))) for unit in units)
        keys, times = map(np.concatenate, zip(*parts, strict=True))
        order, files = in_order(keys, times), []
        for unit in units:
            rows = order[self._span(unit)]
            query = np.empty(len(rows), _QUERY)
            query["key"], query["time"], query["row"] = keys[rows], times[rows], rows
            files.append(self._save(_ORDER, str(unit), query))
            watch.advance(len(rows))
        yield self._temporary(_ORDER, files)

    def _scatter(self, units: list[int], watch: Watch) -> Made:
        loaded = [self._load(_ORDER, str(unit)).view(_QUERY) for unit in units]
        queries = [(each["key"].copy(), each["time"].copy()) for each in loaded]
        for unit, query, values in zip(units, loaded, self._looked_up(queries, watch), strict=True):
            homes, places = np.divmod(query["row"], self._unit_rows)
            order, files = in_order(homes.astype(np.uint64), None), []
            counts = np.bincount(homes, minlength=self._units)
            for home, own in enumerate(np.split(order, np.cumsum(counts)[:-1])):
                piece = np.empty((len(own), self.view.channels + 1), np.float32)
                piece[:, 1:], piece[:, 0] = values[own], places[own]  # exact below 2²⁴
                files.append(self._save(_PIECES, f"{unit}.{home}", piece))
            yield self._temporary(f"{_PIECES}-{unit}", files)

    def _join(self, units: list[int], watch: Watch) -> Made:
        for unit in units:
            span, channels = self._span(unit), self.view.channels
            values = np.empty((span.stop - span.start, channels), np.float32)
            for source in range(self._units):
                piece = self._load(_PIECES, f"{source}.{unit}").view(np.float32)
                piece = piece.reshape(-1, channels + 1)
                values[piece[:, 0].astype(np.int64)] = piece[:, 1:]
            yield self._write(unit, values)
            watch.advance(len(values))

    def _write(self, unit: int, values: Singles) -> Marker:
        vectors, _ = view_arrays(self.store, self.view)
        size = vectors.chunks[0]
        first = self._span(unit).start // size
        files = [
            vectors.write_chunk((first + at // size, 0, 0), values[at : at + size, None])
            for at in range(0, len(values), size)
        ]
        return Marker(str(unit), files)

    def _temporary(self, name: str, files: list[Receipt]) -> StageUnit:
        return StageUnit(f"{self.view.stage} ({name})", self.markers, Marker(name, files))

    def _save(self, folder: str, name: str, values: NDArray[Any]) -> Receipt:
        return write_checked(self.markers.folder / folder / name, values.tobytes(), durable=False)

    def _load(self, folder: str, name: str) -> NDArray[np.uint8]:
        return read_checked(self.markers.folder / folder / name)
