"""Storing a view of one term, from blocks of any width."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.arrays import Receipt, read_checked, write_checked
from polyprep.store.markers import Marker
from polyprep.store.records import ViewRecord
from polyprep.store.tasks import StageUnit
from polyprep.store.views import view_arrays
from polyprep.views.operators.operator import Site


class ViewWriter:
    """Stores one view, a group of channels at a time.

    A block narrower than a group leaves pieces in the work folder. They are joined at the end, so
    that a stored chunk is only ever written whole.
    """

    def __init__(self, site: Site, view: ViewRecord) -> None:
        self.view, self.markers = view, site.store.markers(view.stage)
        self.vectors, self.factors = view_arrays(site.store, view)
        self._work = site.work_folder(view.stage)
        self._files: dict[int, list[Receipt]] = defaultdict(list)
        self._pieces: dict[int, set[int]] = defaultdict(set)

    def missing(self) -> list[int]:
        return self.markers.missing(self.vectors.count(2))

    def write(self, chunk: int, channels: slice, values: NDArray[Any]) -> None:
        """Give one chunk of rows its `channels`, which lie within one group. From any thread."""
        group = channels.start // self.vectors.chunks[2]
        if channels == self.vectors.span(group, 2):
            self._files[group].append(self.vectors.write_chunk((chunk, 0, group), values[:, None]))
            return
        piece = np.ascontiguousarray(values, self.view.dtype)
        write_checked(self._work / group / f"{chunk}.{channels.start}", piece, durable=False)
        self._pieces[group].add(channels.start)

    def end(self, channels: slice, factors: Floats) -> Iterator[StageUnit]:
        """Call this after `channels` are written. It finishes their group if they end it.

        `factors` has, for every channel, what turns a stored value into the true one.
        """
        group = channels.start // self.vectors.chunks[2]
        span = self.vectors.span(group, 2)
        if channels.stop != span.stop:
            return
        firsts = sorted(self._pieces.pop(group, ()))
        for chunk in range(self.vectors.count() if firsts else 0):
            rows = self.vectors.span(chunk)
            pieces = (read_checked(self._work / group / f"{chunk}.{first}") for first in firsts)
            shaped = [p.view(self.view.dtype).reshape(rows.stop - rows.start, -1) for p in pieces]
            self.write(chunk, span, np.concatenate(shaped, axis=1))
        files = [*self._files.pop(group), self.factors.write_chunk((group,), factors[span])]
        yield StageUnit(self.view.stage, self.markers, Marker(str(group), sorted(files)))
        (self._work / group).remove()

    def finish(self) -> None:
        if not self.markers.finished():
            units = map(str, range(self.vectors.count(2)))
            self.markers.finish(units, [self.vectors, self.factors])
