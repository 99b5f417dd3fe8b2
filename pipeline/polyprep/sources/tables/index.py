"""From the user's ids to node positions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.sources.tables.ids import Keys, as_integers, as_text

_STEP = 2**20


class NodeIndex(ABC):
    count: int
    origin: str  # for messages: where the ids come from, or what they are
    is_text = False

    @abstractmethod
    def find(self, ids: pa.Array) -> NDArray[np.int64]:
        """Each id's position, or -1."""

    def has(self, text: str) -> bool:
        return bool(self.find(pa.array([text], pa.string()))[0] >= 0)


class PositionIndex(NodeIndex):
    """A node's id is its position."""

    def __init__(self, count: int, name: str) -> None:
        self.count = count
        self.origin = f"The nodes of {name} are 0 to {count - 1:,}."

    def find(self, ids: pa.Array) -> NDArray[np.int64]:
        positions = as_integers(ids, pa.int64()).fill_null(-1).to_numpy()
        return np.where((positions >= 0) & (positions < self.count), positions, -1)


class HashedIndex(NodeIndex):
    """Holds every id in memory, once."""

    def __init__(self, keys: Keys, origin: str) -> None:
        from polyprep.sources.tables.hashing import empty_slots

        self.keys, self.count, self.origin = keys, len(keys), origin
        self.is_text = keys.dtype == "str"
        self._slots = empty_slots(self.count)
        self.repeat: tuple[int, int] | None = None  # the first two positions with one id
        for start in range(0, self.count, _STEP):
            earlier = self._probe(keys.part(start, start + _STEP), insert_from=start)
            if (repeats := np.flatnonzero(earlier >= 0)).size:
                self.repeat = int(earlier[repeats[0]]), start + int(repeats[0])
                break

    @cached_property
    def is_permutation(self) -> bool:
        """Whether the ids could be taken for positions."""
        ids = np.array([-1]) if self.is_text else self.keys.values()
        return bool(ids.min() == 0 and ids.max() == self.count - 1)

    def find(self, ids: pa.Array) -> NDArray[np.int64]:
        if not self.is_text:
            return self._exact(as_integers(ids, pa.type_for_alias(self.keys.dtype)))
        text = as_text(ids)
        positions = self._exact(text)
        if (absent := np.flatnonzero(positions < 0)).size:
            for spelling in _other_spellings(text.take(absent)):
                positions[absent] = np.maximum(positions[absent], self._exact(spelling))
        return positions

    def _exact(self, ids: pa.Array) -> NDArray[np.int64]:
        positions = self._probe(Keys.of(ids), insert_from=-1)
        if ids.null_count:
            positions[ids.is_null().to_numpy(zero_copy_only=False)] = -1
        return positions

    def _probe(self, asked: Keys, insert_from: int) -> NDArray[np.int64]:
        from polyprep.sources.tables.hashing import probe

        own, found = self.keys, np.empty(len(asked), np.int64)
        probe(self._slots, own.data, own.offsets, asked.data, asked.offsets, found, insert_from)
        return found


def _other_spellings(text: pa.Array) -> Iterable[pa.Array]:
    """`12.0` for `12`, and accents that are joined to their letters or apart from them."""
    yield as_text(as_integers(text, pa.int64()))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        ids = text.fill_null("").to_pylist()
        yield pa.array([normalize("NFC", name) for name in ids], pa.string())
        yield pa.array([normalize("NFD", name) for name in ids], pa.string())


def are_positions(ids: NDArray[Any], first: int) -> bool:
    """Whether `ids` count up from `first`."""
    return ids.dtype.kind in "iu" and all(
        np.array_equal(ids[at : at + _STEP], first + np.arange(at, min(at + _STEP, len(ids))))
        for at in range(0, len(ids), _STEP)
    )


def index_of_batches(
    batches: Callable[[], Iterator[NDArray[Any]]], origin: str
) -> HashedIndex | None:
    """For distinct ids of one type, or None if they are their own positions."""
    start = 0
    for ids in batches():
        if not are_positions(ids, start):
            break
        start += len(ids)
    else:
        return None
    data, offsets = bytearray(), bytearray(0 if ids.dtype.kind in "iu" else 8)
    for ids in batches():
        keys = Keys.of(pa.array(ids.astype(object), pa.string()) if offsets else pa.array(ids))
        offsets += (keys.offsets[1:] + len(data)).data
        data += keys.data.data
    every = Keys(keys.dtype, np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64))
    return HashedIndex(every, origin)
