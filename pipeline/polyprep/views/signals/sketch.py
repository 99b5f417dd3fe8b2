"""The signal `sketch`: random signs, seeded by a node's own id and never stored.

Averaged over neighbours, they sketch who the neighbours are.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Keys, Positions, Singles
from polyprep.core.files import fingerprint
from polyprep.inputs import node_keys
from polyprep.store.arrays import TEXT, encode_texts, read_checked
from polyprep.store.contents import NODES, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import SignalRecord
from polyprep.views.signals.signal import Signal, SignalKind

_NAME = "sketch"
_CHANNELS, _LARGE_GRAPH_CHANNELS, _LARGE_GRAPH_NODES = 256, 64, 2**20


def read_keys(store: StoreFolder, node_type: str) -> Keys:
    """A number for each node of a type, which depends on its id alone."""
    kind = store.contents.node_types[node_type]
    if not kind.has_ids:
        return np.arange(kind.nodes, dtype=np.uint64)
    ids = store.array(store.contents.stage_for(NODES, node_type), "ids")
    if ids.dtype != TEXT:
        return keys_of(ids.read())
    keys = np.empty(kind.nodes, np.uint64)
    for chunk in range(ids.count()):
        node_keys.hash_texts(keys[ids.span(chunk)], read_checked(ids.file((chunk,))))
    return keys


def keys_of(ids: NDArray[Any]) -> Keys:
    """As `read_keys`, for ids in memory."""
    if ids.dtype.kind in "iu":
        return ids.astype(np.uint64)
    keys = np.empty(len(ids), np.uint64)
    node_keys.hash_texts(keys, encode_texts(ids.astype(object)))
    return keys


def signs(keys: Keys, channels: slice) -> Singles:
    out = np.empty((len(keys), channels.stop - channels.start), np.float32)
    node_keys.fill_signs(out, keys, channels.start)
    return out


class _Sketch(Signal):
    @cached_property
    def _keys(self) -> Keys:
        return read_keys(self.store, self.record.node_type)

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        return signs(self._keys[rows], channels)

    def raw_rows(self, nodes: Positions) -> NDArray[Any]:
        return signs(self._keys[nodes], slice(0, self.record.channels))

    def of_ids(self, ids: NDArray[Any]) -> Floats:
        return signs(keys_of(ids), slice(0, self.record.channels)).astype(float)


def _declare(contents: Contents, node_type: str) -> Contents:
    channels = _LARGE_GRAPH_CHANNELS if contents.nodes > _LARGE_GRAPH_NODES else _CHANNELS
    state = fingerprint(_NAME, contents.node_types[node_type].fingerprint)
    record = SignalRecord(kind=_NAME, node_type=node_type, channels=channels, fingerprint=state)
    return contents.with_signal(record)


KIND = SignalKind(name=_NAME, declare=_declare, open=_Sketch, node_bytes=8)
