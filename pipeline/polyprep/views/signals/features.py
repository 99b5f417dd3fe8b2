"""The signals `features` and `row`: a node type's own columns, and a label table's."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.inputs.named.generator import GeneratedFeatures, GeneratedGraph
from polyprep.inputs.transforms import column_scaling
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import feature_units, features_grid, group_channels
from polyprep.store.records import FEATURES, ROW, SPECTRAL, SignalRecord
from polyprep.views.kernels import ingest
from polyprep.views.signals.signal import Signal, SignalKind


class _Copied(Signal):
    """Read from the store's copy."""

    @cached_property
    def _values(self) -> StoredArray:
        return self._array("values")

    @cached_property
    def _statistics(self) -> Floats:
        return np.asarray(self._array("statistics").read())

    @cached_property
    def _packing(self) -> Floats:
        return np.asarray(self._array("packing").read())

    @property
    def span_rows(self) -> int:
        return self._values.chunks[0]

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        width, stop = self._values.chunks[1], channels.stop
        firsts = range(channels.start, stop, width)
        parts = [self._in_group(rows, slice(at, min(at + width, stop))) for at in firsts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _in_group(self, rows: slice, channels: slice) -> NDArray[Any]:
        (chunk, top), (group, left) = map(divmod, (rows.start, channels.start), self._values.chunks)
        values = self._values.read_chunk((chunk, group), self._values.chunk_buffer())
        values = values[top : top + rows.stop - rows.start]
        values = values[:, left : left + channels.stop - channels.start]
        values = np.require(values, requirements=["C", "W"])
        if not self.record.packed:
            return values
        out = np.empty(values.shape, self.record.dtype)
        offset, step = np.ascontiguousarray(self._packing[chunk, :, channels])
        ingest.unpack_half(out, values.view(np.uint16), offset, step)
        return out

    def raw_rows(self, nodes: Positions) -> NDArray[Any]:
        values = np.asarray(self._values.read(nodes))
        if not self.record.packed:
            return values
        offset, step = self._packing[nodes // self.span_rows].swapaxes(0, 1)
        return np.asarray(offset + step * values, self.record.dtype)

    def transform(self, channels: slice) -> Floats:
        if self.record.scaling is not None:
            return np.array([row[channels] for row in self.record.scaling])
        return column_scaling(self.record.transform, self._statistics[:, channels])

    def sizes(self, channels: slice) -> Floats:
        (mean, deviation), (offset, scale) = self._statistics[:, channels], self.transform(channels)
        return np.asarray(np.hypot(mean - offset, deviation) * scale)

    def _array(self, name: str) -> StoredArray:
        stage = self.store.contents.features_stage(self.record)
        self.store.input_folder(stage)  # refuses a store that has been cleaned
        return self.store.array(stage, name)


class _Generated(Signal):
    """Made from a seed when they are needed."""

    @cached_property
    def _features(self) -> GeneratedFeatures:
        return GeneratedGraph.parse(str(self.record.generated)).features()

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        return self._features.block(rows, channels)

    def raw_rows(self, nodes: Positions) -> NDArray[Any]:
        channels = slice(0, self.record.channels)
        return np.concatenate([self.raw(slice(n, n + 1), channels) for n in nodes.tolist()])


def open_columns(store: StoreFolder, record: SignalRecord) -> Signal:
    return (_Generated if record.generated else _Copied)(store, record)


def _exists(kind: str, contents: Contents, node_type: str) -> bool:
    return contents.signal_name(kind, node_type) in contents.signals


def _declare(kind: str, contents: Contents, node_type: str) -> Contents:
    """The record comes from the input. Its copy is made only once a view needs it."""
    record = contents.signals[contents.signal_name(kind, node_type)]
    rows = contents.feature_rows(record)
    group = group_channels(rows if kind == ROW else contents.nodes, record.channels)
    grid = features_grid(rows, record.channels, group)
    units = 0 if record.generated else feature_units(grid, rows)
    return contents.with_stage(contents.features_stage(record), record.fingerprint, grid, units)


KIND = SignalKind(
    name=FEATURES,
    declare=partial(_declare, FEATURES),
    open=open_columns,
    exists=partial(_exists, FEATURES),
    bare_operator=SPECTRAL,
    has_maximum=True,
)
ROW_KIND = SignalKind(
    name=ROW, declare=partial(_declare, ROW), open=None, exists=partial(_exists, ROW)
)
