"""Indexes of the user's own ids, in memory."""

from collections.abc import Iterator
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.arrays import Positions
from polyprep.inputs.ids.collector import IdFile
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keys import PackedIds, as_integers, as_text

_TABLE_BYTES = 20  # for each id beside its own bytes: at most four slots, and a position
_SLOTS_FOR_AN_ID = 16


def build_index(keys: IdFile, count: int, name: str, memory: int) -> "KeyedIndex":
    """An index that takes at most about `memory` bytes. The first `count` of `keys` are nodes."""
    if keys.dtype == "int64" and keys.count:
        ranges = [(int(ids.min()), int(ids.max())) for ids in map(PackedIds.values, keys.batches())]
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        is_dense = high - low < min(_SLOTS_FOR_AN_ID * keys.count, memory // 4, 2**31)
        if is_dense and max(-low, high) < 2**62:
            return DenseIndex(keys, count, name, low, high)
    partitions = -(-(keys.nbytes + _TABLE_BYTES * keys.count) // memory)
    if partitions <= 1:
        return HashedIndex(keys, count, name)
    from polyprep.inputs.ids.spilled import SpilledIndex

    return SpilledIndex(keys, count, name, partitions)


class KeyedIndex(NodeIndex):
    """Nodes with ids of their own. Each subclass has its way to find them."""

    has_own_ids = True
    repeat: tuple[int, int] | None = None  # the first two positions with one id

    def __init__(self, keys: IdFile, count: int, name: str) -> None:
        super().__init__(count, name)
        self.keys, self.origin = keys, f"The ids are those in {name}."
        self.is_text, self.left_out = keys.dtype == "str", keys.count - count

    @cached_property
    def are_shuffled(self) -> bool:
        batches = (keys.values() for keys in self.keys.batches())
        return not self.is_text and all(
            ids.min() >= 0 and ids.max() < self.keys.count for ids in batches
        )

    def as_keys(self, ids: pa.Array) -> pa.Array:
        """In the type of the nodes' ids, or null."""
        return as_text(ids) if self.is_text else as_integers(ids, self.keys.dtype)


class HashedIndex(KeyedIndex):
    """Holds every id in memory, once."""

    def __init__(self, keys: IdFile, count: int, name: str) -> None:
        from polyprep.inputs.ids.hashing import HashTable

        super().__init__(keys, count, name)
        self._table, self.repeat = HashTable.of(keys.read(0, keys.count))

    def find(self, ids: pa.Array) -> Positions:
        keys = self.as_keys(ids)
        positions = self._exact(keys)
        if self.is_text and (absent := np.flatnonzero(positions < 0)).size:
            for spelling in other_spellings(keys.take(absent)):
                positions[absent] = np.maximum(positions[absent], self._exact(spelling))
        return positions

    def _exact(self, ids: pa.Array) -> Positions:
        positions = self._table.find(PackedIds.of(ids))
        if ids.null_count:
            positions[ids.is_null().to_numpy(zero_copy_only=False)] = -1
        return positions


class DenseIndex(KeyedIndex):
    """Integer ids with few gaps, as a database's keys are: a table with a slot for each number."""

    def __init__(self, keys: IdFile, count: int, name: str, low: int, high: int) -> None:
        super().__init__(keys, count, name)
        # The slots at both ends stand for all the numbers outside the range.
        self._before, self._slots, start = low - 1, np.full(high - low + 3, -1, np.int32), 0
        for batch in keys.batches():
            slots, positions = batch.values() - self._before, start + np.arange(len(batch))
            distinct, firsts = np.unique(slots, return_index=True)
            are_new = self._slots[distinct] < 0
            self._slots[distinct[are_new]] = positions[firsts[are_new]]
            if self.repeat is None and (are_repeats := self._slots[slots] != positions).any():
                at = are_repeats.argmax()
                self.repeat = int(self._slots[slots[at]]), int(positions[at])
            start += len(batch)

    def find(self, ids: pa.Array) -> Positions:
        numbers = self.as_keys(ids).fill_null(self._before).to_numpy()
        slots = numbers.clip(self._before, self._before + len(self._slots) - 1) - self._before
        return np.asarray(self._slots.take(slots), np.int64)


def other_spellings(text: pa.Array) -> Iterator[pa.Array]:
    """`12.0` for `12`, and accents that are joined to their letters or apart from them."""
    yield as_text(as_integers(text, "int64"))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        ids = text.fill_null("").to_pylist()
        yield pa.array([normalize("NFC", name) for name in ids], pa.string())
        yield pa.array([normalize("NFD", name) for name in ids], pa.string())
