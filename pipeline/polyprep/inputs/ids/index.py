"""Finds the position of the node that an id names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.inputs.ids.collector import KeyFile
from polyprep.inputs.ids.keys import Keys, as_integers, as_text
from polyprep.inputs.tables.table import Cells

if TYPE_CHECKING:
    from polyprep.inputs.ids.spilled import SpilledLookup

Positions = NDArray[np.int64]


class NodeIndex(ABC):
    """The ids of one node type. Positions from `count` on are nodes that --until left out."""

    count: int
    origin: str  # for messages: where the ids come from, or what they are
    is_text = False
    may_count_from_one = False  # the ids are row numbers, and nothing says that the first is 0

    @abstractmethod
    def find(self, ids: pa.Array) -> Positions:
        """Each id's position, or -1. A whole table's ids go through `look_up`."""

    def has(self, text: str) -> bool:
        return bool(self.find(pa.array([text], pa.string()))[0] >= 0)

    def disk_lookup(self) -> "SpilledLookup | None":
        """For an index on disk, which must see all of a table's ids before it can answer."""
        return None

    # These three go once Join uses `look_up`.
    needs_preview = False

    def lookup(self) -> "SpilledLookup | NodeIndex":
        return self.disk_lookup() or self

    def preview(self, ids: pa.Array) -> None:  # noqa: B027
        pass


def look_up(
    indexes: Sequence[NodeIndex], read: Callable[[], Iterator[list[Cells]]]
) -> Iterator[tuple[list[Positions], list[Cells]]]:
    """Each batch of `read()`, with the positions that its first columns name, one for each index.

    If any of the indexes is on disk, the batches are read twice.
    """
    on_disk = {index: lookup for index in {*indexes} if (lookup := index.disk_lookup())}
    for batch in read() if on_disk else ():
        for index, cells in zip(indexes, batch, strict=False):
            if index in on_disk:
                on_disk[index].ask(cells.values)
    for batch in read():
        pairs = zip(indexes, batch, strict=False)
        yield [(on_disk.get(index) or index).find(cells.values) for index, cells in pairs], batch


class PositionIndex(NodeIndex):
    """A node's id is its position, counted from `first`."""

    def __init__(self, count: int, name: str, first: int | None) -> None:
        self.count, self._first, self.may_count_from_one = count, first or 0, first is None
        self.origin = f"The nodes of {name} are {self._first} to {self._first + count - 1:,}."

    def find(self, ids: pa.Array) -> Positions:
        positions = as_integers(ids, pa.int64()).fill_null(-1).to_numpy() - self._first
        return np.where((positions >= 0) & (positions < self.count), positions, -1)


class KeyedIndex(NodeIndex):
    """Ids of the user's own."""

    repeat: tuple[int, int] | None = None  # the first two positions with one id

    def __init__(self, keys: KeyFile, count: int, origin: str) -> None:
        self._file, self.count, self.origin = keys, count, origin
        self.is_text, self.left_out = keys.dtype == "str", keys.count - count

    @cached_property
    def is_permutation(self) -> bool:
        """Whether the ids could be taken for positions."""
        batches = (keys.values() for keys in self._file.batches())
        return not self.is_text and all(
            ids.min() >= 0 and ids.max() < self._file.count for ids in batches
        )

    def as_keys(self, ids: pa.Array) -> pa.Array:
        """In the type of the nodes' ids, or null."""
        dtype = self._file.dtype
        return as_text(ids) if self.is_text else as_integers(ids, pa.type_for_alias(dtype))


class HashedIndex(KeyedIndex):
    """Holds every id in memory, once."""

    def __init__(self, keys: KeyFile, count: int, origin: str) -> None:
        from polyprep.inputs.ids.hashing import HashTable

        super().__init__(keys, count, origin)
        self._table, self.repeat = HashTable.of(keys.read(0, keys.count))

    def find(self, ids: pa.Array) -> Positions:
        keys = self.as_keys(ids)
        positions = self._exact(keys)
        if self.is_text and (absent := np.flatnonzero(positions < 0)).size:
            for spelling in other_spellings(keys.take(absent)):
                positions[absent] = np.maximum(positions[absent], self._exact(spelling))
        return positions

    def _exact(self, ids: pa.Array) -> Positions:
        positions = self._table.find(Keys.of(ids))
        if ids.null_count:
            positions[ids.is_null().to_numpy(zero_copy_only=False)] = -1
        return positions


class DenseIndex(KeyedIndex):
    """Integer ids with few gaps, as a database's keys are: a table with a slot for each number."""

    def __init__(self, keys: KeyFile, count: int, origin: str, low: int, high: int) -> None:
        super().__init__(keys, count, origin)
        # The slots at both ends stand for all the numbers outside the range.
        self._before, self._slots, start = low - 1, np.full(high - low + 3, -1, np.int32), 0
        for batch in keys.batches():
            slots, positions = batch.values() - self._before, start + np.arange(len(batch))
            distinct, firsts = np.unique(slots, return_index=True)
            are_new = self._slots[distinct] < 0
            self._slots[distinct[are_new]] = positions[firsts[are_new]]
            for at in np.flatnonzero(self._slots[slots] != positions)[:1]:
                self.repeat = self.repeat or (int(self._slots[slots[at]]), int(positions[at]))
            start += len(batch)

    def find(self, ids: pa.Array) -> Positions:
        numbers = self.as_keys(ids).fill_null(self._before).to_numpy()
        slots = numbers.clip(self._before, self._before + len(self._slots) - 1) - self._before
        return np.asarray(self._slots.take(slots), np.int64)


def other_spellings(text: pa.Array) -> Iterator[pa.Array]:
    """`12.0` for `12`, and accents that are joined to their letters or apart from them."""
    yield as_text(as_integers(text, pa.int64()))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        ids = text.fill_null("").to_pylist()
        yield pa.array([normalize("NFC", name) for name in ids], pa.string())
        yield pa.array([normalize("NFD", name) for name in ids], pa.string())
