"""A features stage: a checked copy, cut so that a group of channels can be read alone."""

import math
import tempfile
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.engine.ingest.batches import in_order, row_cutter
from polyprep.engine.ingest.chunk_queue import ChunkQueue
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.inputs.streams import FeatureStream
from polyprep.inputs.transforms import ROW_WISE, transform_rows
from polyprep.store.arrays import Receipt, StoredArray
from polyprep.store.grids import Grid, feature_units
from polyprep.store.markers import Marker, Markers
from polyprep.store.records import SignalRecord
from polyprep.store.tasks import Phase, Task, Watch, share_out
from polyprep.views.kernels import ingest
from polyprep.views.kernels.simd import bits

_HALF_EXPONENT = 15  # a packed column's largest value is scaled to just under 2 to this power
_SAMPLED_UNITS, _SAMPLED_ROWS = 16, 4096
_SMALL = "lower_quartiles"
RowBatch = tuple[int, NDArray[Any]]  # the first one's number, and their values


class _CopiedChunk(NamedTuple):
    rows: int
    moments: Floats
    packing: Floats | None
    files: list[Future[Receipt]]
    facts: dict[str, list[float]]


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
            Task(
                sum(map(len, map(self._rows, share))),
                partial(self._copy, share),
                reads_stream=len(share) > 1,
                hands_on=True,
            )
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
        Path(self.scratch.url).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch.url)))
            queue = stack.enter_context(ChunkQueue())
            read, write = self._read(units, scratch, watch), partial(self._write, queue)
            copied = stack.enter_context(closing(in_order(write, read, watch.threads)))
            for unit in units:
                own = list(islice(copied, len(self._rows(unit)[:: self.grid["chunk_rows"]])))
                moments = _pool([chunk.rows for chunk in own], [chunk.moments for chunk in own])
                files = [file for chunk in own for file in chunk.files]
                files.append(queue.write(self.moments, (unit, 0, 0), moments[None]))
                if self.signal.packed:
                    packing = np.array([chunk.packing for chunk in own])
                    files.append(queue.write(self.packing, (unit, 0, 0), packing))
                yield queue.marker(unit, files, **own[0].facts)

    def _read(
        self, units: list[int], scratch: Path, watch: Watch
    ) -> Generator[RowBatch, None, None]:
        """The units' chunks of rows. Each thread that works on one has a buffer to itself."""
        start, stop = self._rows(units[0]).start, self._rows(units[-1]).stop
        size, stream = self.grid["chunk_rows"], self.features
        buffers = cycle(np.empty((watch.threads, size, stream.channels), stream.dtype))
        batches = stream.batches(start, stop, scratch)
        with row_cutter(stream.name, batches, start, 2 * watch.threads) as cutter:
            del batches  # so that closing the cutter ends the stream, even after an error
            for first in (first for unit in units for first in self._rows(unit)[::size]):
                values = cutter.fill(next(buffers)[: stop - first], first)
                if cutter.position == stop:
                    cutter.finish()
                watch.advance(len(values))
                yield first, values

    def _write(self, queue: ChunkQueue, rows: RowBatch) -> _CopiedChunk:
        (first, values), array, packing = rows, self.values, None
        moments = self._checked_moments(values, first)
        if self.signal.transform in ROW_WISE:
            values = transform_rows(values, self.signal.transform)
            moments = ingest.column_moments(values)
        groups = np.empty((array.count(1), len(values), array.chunks[1]), array.dtype)
        if self.signal.packed:
            packing = _packing(values)
            ingest.pack_half(bits(groups), values, packing[0], 1 / packing[1])
        else:
            ingest.split_groups(bits(groups), bits(values.astype(array.dtype, copy=False)))
        chunk = first // array.chunks[0]
        files = [queue.write(array, (chunk, group), part) for group, part in enumerate(groups)]
        return _CopiedChunk(len(values), moments, packing, files, self._sampled(first, values))

    def _sampled(self, first: int, values: NDArray[Any]) -> dict[str, list[float]]:
        """What some units' markers note of their first rows, before half precision rounds them."""
        units = self.moments.shape[0]
        if first % (self.grid["unit_rows"] * math.ceil(units / _SAMPLED_UNITS)):
            return {}
        step = math.ceil(len(values) * min(units, _SAMPLED_UNITS) / _SAMPLED_ROWS)
        return {_SMALL: _lower_quartiles(values[::step]).tolist()}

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


def ordinary_sizes(markers: Markers) -> Floats | None:
    """For each column of a finished stage, a size that a quarter of its nonzero values are below.

    It comes from a sample, and is infinite for a column of which that has only zeros.
    """
    noted = [done.facts[_SMALL] for done in markers.done().values() if _SMALL in done.facts]
    if not noted:
        return None
    sizes = _lower_quartiles(np.array(noted))
    return np.where(sizes > 0, sizes, np.inf)


def _lower_quartiles(values: NDArray[Any]) -> Floats:
    """Of each column's nonzero magnitudes, or 0 if it has none."""
    sizes = np.sort(np.abs(values.T, order="C", dtype=np.promote_types(values.dtype, np.float32)))
    nonzero = np.count_nonzero(sizes, axis=1)
    places = np.minimum(len(values) - nonzero + nonzero // 4, len(values) - 1)
    return np.asarray(sizes[np.arange(len(sizes)), places], np.float64)


def _packing(values: NDArray[Any]) -> Floats:
    """Each column's offset and step, which let any magnitude fit in float16.

    The offset is the point of the column's range that is nearest to 0, so zeros stay exact, and so
    does a constant.
    """
    low, high = ingest.column_ranges(values)
    offset = np.clip(0, low, high)
    exponent = np.frexp(np.maximum(high - offset, offset - low))[1]
    step = np.ldexp(1.0, np.maximum(exponent - _HALF_EXPONENT, -1000))
    return np.stack([offset, step])


def _pool(counts: list[int], moments: Any) -> Floats:
    """The moments of several sets of rows, taken together."""
    (means, squares), weights = np.swapaxes(moments, 0, 1), np.array(counts)[:, None]
    mean = means[0] + (weights * (means - means[0])).sum(axis=0) / weights.sum()
    return np.stack([mean, (squares + weights * (means - mean) ** 2).sum(axis=0)])
