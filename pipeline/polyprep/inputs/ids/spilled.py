"""An index of ids that do not fit in memory: a partitioned hash join.

The ids are dealt into partitions by their hash, and each partition has a hash table on disk. A
table that names nodes is read twice. The first pass deals its ids in the same way, each partition
then answers its share with only its own hash table in memory, and the second pass takes the
answers back in order.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.inputs.ids.collector import KeyFile, ScratchArray
from polyprep.inputs.ids.hashing import HashTable, partitions_of
from polyprep.inputs.ids.index import (
    DenseIndex,
    HashedIndex,
    IdLookup,
    KeyedIndex,
    Positions,
    other_spellings,
)
from polyprep.inputs.ids.keys import Keys
from polyprep.inputs.tables.table import is_filled

_TABLE_BYTES = 20  # for each id beside its own bytes: at most four slots, and a position
_SLOTS_FOR_AN_ID = 16
_HAS_OTHER_SPELLINGS = r"^-?\d+[.,e]|[^\x00-\x7f]"


def build_index(keys: KeyFile, count: int, origin: str, memory: int, folder: Path) -> KeyedIndex:
    """An index that takes at most about `memory` bytes."""
    if keys.dtype == "int64" and keys.count:
        ranges = [(int(ids.min()), int(ids.max())) for ids in map(Keys.values, keys.batches())]
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        is_dense = high - low < min(_SLOTS_FOR_AN_ID * keys.count, memory // 4, 2**31)
        if is_dense and max(-low, high) < 2**62:
            return DenseIndex(keys, count, origin, low, high)
    partitions = -(-(keys.nbytes + _TABLE_BYTES * keys.count) // memory)
    if partitions <= 1:
        return HashedIndex(keys, count, origin)
    return SpilledIndex(keys, count, origin, partitions, folder)


class _Partition:
    def __init__(self, dtype: str, folder: Path) -> None:
        self.keys, self.positions = KeyFile(dtype, folder), ScratchArray(np.uint32, folder)
        self._slots = ScratchArray(np.uint32, folder)

    def seal(self) -> tuple[int, int] | None:
        """Write the hash table. Gives the first two positions with one id, if there are any."""
        table, repeat = HashTable.of(self.keys.mapped())
        self._slots.append(table.slots)
        if repeat is None:
            return None
        first, second = self.positions.mapped()[list(repeat)].tolist()
        return first, second

    def answers(self, questions: Iterator[Keys]) -> Iterator[Positions]:
        table, positions = HashTable(self.keys.mapped(), self._slots.mapped()), self.positions
        known = positions.mapped()
        for asked in questions:
            found = table.find(asked)
            found[found >= 0] = known[found[found >= 0]]
            yield found


class SpilledIndex(KeyedIndex):
    def __init__(
        self, keys: KeyFile, count: int, origin: str, partitions: int, folder: Path
    ) -> None:
        super().__init__(keys, count, origin)
        self.folder, self.dtype = folder, keys.dtype
        self.partitions = [_Partition(keys.dtype, folder) for _ in range(partitions)]
        start = 0
        for batch in keys.batches():
            ids = batch.array()
            for number, rows in self.deal(ids):
                self.partitions[number].keys.append(ids.take(rows))
                self.partitions[number].positions.append(start + rows)
            start += len(ids)
        repeats = [repeat for part in self.partitions if (repeat := part.seal())]
        self.repeat = min(repeats, key=lambda pair: pair[1], default=None)

    def lookup(self) -> IdLookup:
        return _SpilledLookup(self)

    def find(self, ids: pa.Array) -> Positions:
        """For a few ids. Many should go through `lookup`."""
        spellings = _Spellings(self, ids)
        found = np.empty(len(spellings.keys), np.int64)
        for number, rows in self.deal(spellings.keys):
            asked = Keys.of(spellings.keys.take(rows))
            found[rows] = next(self.partitions[number].answers(iter([asked])))
        return spellings.positions(found)

    def deal(self, ids: pa.Array) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each partition that gets any of `ids`, with their rows."""
        numbers = partitions_of(Keys.of(ids), len(self.partitions))
        shares = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
        return ((number, rows) for number, rows in enumerate(shares) if len(rows))


class _Spellings:
    """The keys to look up for some ids: the ids themselves, then other spellings of some."""

    def __init__(self, index: SpilledIndex, ids: pa.Array) -> None:
        self._count, self._odd, keys = len(ids), np.empty(0, np.intp), [index.as_keys(ids)]
        if index.is_text:
            self._odd = _with_other_spellings(keys[0])
            keys += other_spellings(keys[0].take(self._odd)) if len(self._odd) else ()
        self.keys = pa.concat_arrays(keys)

    def positions(self, found: Positions) -> Positions:
        """Of the ids, from those of the keys."""
        found[~is_filled(self.keys)] = -1
        positions, odd = found[: self._count], self._odd
        if len(odd):
            others = found[self._count :].reshape(-1, len(odd)).max(axis=0)
            positions[odd] = np.where(positions[odd] < 0, others, positions[odd])
        return positions


def _with_other_spellings(text: pa.Array) -> NDArray[np.intp]:
    """The rows of ids such as `12.0` and `Zoë`. The pattern is slow, so it sees only candidates."""
    starts_like_number = pc.less(text, ":")  # which follows the digits in ASCII
    may_be = pc.or_(starts_like_number, pc.invert(pc.string_is_ascii(text)))
    rows = pc.indices_nonzero(may_be)
    are_odd = pc.match_substring_regex(text.take(rows), _HAS_OTHER_SPELLINGS)
    return np.asarray(rows.filter(are_odd), np.intp)


class _SpilledLookup(IdLookup):
    needs_preview = True

    def __init__(self, index: SpilledIndex) -> None:
        self._index = index
        self._questions = [KeyFile(index.dtype, index.folder) for _ in index.partitions]
        self._answers: list[ScratchArray] = []
        self._taken = [0] * len(index.partitions)

    def preview(self, ids: pa.Array) -> None:
        keys = _Spellings(self._index, ids).keys
        for number, rows in self._index.deal(keys):
            self._questions[number].append(keys.take(rows))

    def find(self, ids: pa.Array) -> Positions:
        self._answers = self._answers or self._answer_all()
        spellings = _Spellings(self._index, ids)
        found = np.empty(len(spellings.keys), np.int64)
        for number, rows in self._index.deal(spellings.keys):
            start = self._taken[number]
            self._taken[number] += len(rows)
            found[rows] = self._answers[number].read(start, start + len(rows))
        return spellings.positions(found)

    def _answer_all(self) -> list[ScratchArray]:
        answers = []
        for partition, questions in zip(self._index.partitions, self._questions, strict=True):
            answers.append(ScratchArray(np.int64, self._index.folder))
            for found in partition.answers(questions.batches()):
                answers[-1].append(found)
            questions.remove()
        return answers
