"""A features stage: a checked copy, cut so that a group of channels can be read alone."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.engine.ingest.batches import row_cutter
from polyprep.engine.ingest.chunk_queue import ChunkQueue
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.inputs.streams import FeatureStream
from polyprep.inputs.transforms import ROW_WISE, Floats, transform_rows
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import SignalRecord
from polyprep.store.grids import Grid, feature_units
from polyprep.store.markers import Marker, Markers
from polyprep.store.tasks import Phase, Task, Watch, share_out
from polyprep.views.kernels import ingest

_HALF_EXPONENT = 15  # a packed column's largest value is scaled to just under 2 to this power


def features_cost(signal: SignalRecord, nodes: int, grid: Grid, scratch_bytes: int) -> IngestCost:
    if signal.generated:
        return IngestCost(0, 0)
    itemsize, group = np.dtype(signal.dtype).itemsize, grid["group_channels"]
    task = grid["chunk_rows"] * signal.channels * (itemsize + 12)
    stored = nodes * math.ceil(signal.channels / group) * group * (2 if signal.packed else itemsize)
    return IngestCost(task + batches_bytes(8 * nodes * signal.channels), stored, scratch_bytes)


@dataclass(frozen=True)
class FeatureStage:
    name: str
    features: FeatureStream
    signal: SignalRecord
    nodes: int
    grid: Grid
    markers: Markers
    scratch: Location

    @property
    def values(self) -> StoredArray:
        chunks = self.grid["chunk_rows"], self.grid["group_channels"]
        shape, dtype = (self.nodes, self.signal.channels), self.signal.dtype
        dtype = "float16" if self.signal.packed else dtype
        return StoredArray(
            self.markers.folder / "values", shape, chunks, dtype, ("node", "channel")
        )

    @property
    def packing(self) -> StoredArray:
        """For each chunk of a packed copy: a feature is part 0 + part 1 · its stored value."""
        chunks, each = self.values.count(), self.grid["unit_rows"] // self.grid["chunk_rows"]
        return self._pairs("packing", "chunk", chunks, min(each, chunks))

    @property
    def moments(self) -> StoredArray:
        """For each unit: its columns' means, and their sums of squared deviations."""
        return self._pairs("moments", "unit", feature_units(self.grid, self.nodes), 1)

    @property
    def statistics(self) -> StoredArray:
        """The columns' means and standard deviations."""
        shape, folder = (2, self.signal.channels), self.markers.folder
        return StoredArray(folder / "statistics", shape, shape, "float64", ("part", "channel"))

    def phases(self) -> Iterator[Phase]:
        if self.markers.finished():
            return
        units = self.moments.shape[0]
        if self.signal.generated:
            self.markers.finish([], [])
            return
        tasks = [
            Task(sum(len(self._rows(unit)) for unit in share), partial(self._copy, share))
            for share in share_out(self.markers.missing(units), self.features.seekable)
        ]
        yield Phase(self.name, self.name, "rows", self.nodes, self.markers, tasks)
        counts = [len(self._rows(unit)) for unit in range(units)]
        mean, squares = _pool(counts, self.moments.read())
        summary = np.stack([mean, np.sqrt(np.maximum(squares, 0) / self.nodes)])
        self.markers.write(Marker("statistics", [self.statistics.write_chunk((0, 0), summary)]))
        arrays = [self.values, self.moments, self.statistics] + [self.packing] * self.signal.packed
        self.markers.finish([*map(str, range(units)), "statistics"], arrays)

    def _pairs(self, name: str, dimension: str, length: int, chunk: int) -> StoredArray:
        pair, dimensions = (2, self.signal.channels), (dimension, "part", "channel")
        folder = self.markers.folder
        return StoredArray(folder / name, (length, *pair), (chunk, *pair), "float64", dimensions)

    def _rows(self, unit: int) -> range:
        size = self.grid["unit_rows"]
        return range(unit * size, min((unit + 1) * size, self.nodes))

    def _copy(self, units: list[int], watch: Watch) -> Iterator[Marker]:
        start, stop = self._rows(units[0]).start, self._rows(units[-1]).stop
        size, stream = self.grid["chunk_rows"], self.features
        buffer = np.empty((size, stream.channels), stream.dtype)
        Path(self.scratch.url).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch.url) as scratch, ChunkQueue() as queue:
            cutter = row_cutter(stream.name, stream.batches(start, stop, Path(scratch)), start)
            for unit in units:
                rows, counts, moments, packing = self._rows(unit), [], [], []
                for first in rows[::size]:
                    values = cutter.fill(buffer[: rows.stop - first], first)
                    moments.append(self._checked_moments(values, first))
                    if self.signal.transform in ROW_WISE:
                        values = transform_rows(values, self.signal.transform)
                        moments[-1] = ingest.column_moments(values)
                    if self.signal.packed:
                        values, offset_and_step = _pack(values)
                        packing.append(offset_and_step)
                    self._write(queue, first // size, values)
                    counts.append(len(values))
                    watch.advance(len(values))
                queue.write(self.moments, (unit, 0, 0), _pool(counts, moments)[None])
                if packing:
                    queue.write(self.packing, (unit, 0, 0), np.stack(packing))
                if unit == units[-1]:
                    cutter.finish()
                yield Marker(str(unit), queue.finish())

    def _write(self, queue: ChunkQueue, chunk: int, rows: NDArray[Any]) -> None:
        values = self.values
        for group in range(values.count(1)):
            queue.write(values, (chunk, group), rows[:, values.span(group, 1)].copy())

    def _checked_moments(self, values: NDArray[Any], first: int) -> Floats:
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        moments = ingest.column_moments(values)
        # No value lies further from the mean than the root of the squared deviations' sum.
        if (abs(moments[0]) + np.sqrt(abs(moments[1])) <= ingest.FLOAT32_MAX).all():
            return moments
        bad = ~(abs(values) <= ingest.FLOAT32_MAX)
        if not bad.any():
            return moments
        row, column = divmod(int(bad.argmax()), bad.shape[1])
        value = values[row, column]
        raise InputError(
            f"{self.features.name} has {'NaN' if math.isnan(value) else value} in row "
            f"{first + row}, column {channel_label(self.signal, column)} (counting from 0). One "
            "value that is not a finite float32 would spoil its whole channel: replace it."
        )


def channel_label(signal: SignalRecord, channel: int) -> str:
    """What a message calls a channel."""
    return str(channel) if signal.channel_names is None else repr(signal.channel_names[channel])


def _pack(values: NDArray[Any]) -> tuple[NDArray[np.float16], Floats]:
    """Rows as float16, and each column's offset and step, which let any magnitude fit.

    The offset is the point of the column's range that is nearest to 0, so zeros stay exact, and so
    does a constant.
    """
    low, high = ingest.column_ranges(values)
    offset = np.clip(0, low, high)
    exponent = np.frexp(np.maximum(high - offset, offset - low))[1]
    step = np.ldexp(1.0, np.maximum(exponent - _HALF_EXPONENT, -1000))
    return ingest.pack_half(values, offset, 1 / step).view(np.float16), np.stack([offset, step])


def _pool(counts: list[int], moments: Any) -> Floats:
    """The moments of several sets of rows, taken together."""
    (means, squares), weights = np.swapaxes(moments, 0, 1), np.array(counts)[:, None]
    mean = means[0] + (weights * (means - means[0])).sum(axis=0) / weights.sum()
    return np.stack([mean, (squares + weights * (means - mean) ** 2).sum(axis=0)])
