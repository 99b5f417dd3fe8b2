"""An index of ids that do not fit in memory: a partitioned hash join.

The ids are dealt into partitions by their hash, and each partition has a hash table on disk. A
table that names nodes is read twice. The first pass deals its ids in the same way, each partition
then answers its share with only its own hash table in memory, and the second pass takes the
answers back in order.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.inputs.ids.collector import IdFile, ScratchArray
from polyprep.inputs.ids.hashing import HashTable, partitions_of
from polyprep.inputs.ids.keyed import KeyedIndex, other_spellings
from polyprep.inputs.ids.keys import PackedIds
from polyprep.inputs.tables.table import is_filled

_HAS_OTHER_SPELLINGS = r"^-?\d+[.,e]|[^\x00-\x7f]"


class _Partition:
    def __init__(self, dtype: str, folder: Path) -> None:
        self.keys, self.positions = IdFile(dtype, folder), ScratchArray(np.uint32, folder)
        self._slots = ScratchArray(np.uint32, folder)

    def seal(self) -> tuple[int, int] | None:
        """Write the hash table. Gives the first two positions with one id, if there are any."""
        table, repeat = HashTable.of(self.keys.mapped())
        self._slots.append(table.slots)
        if repeat is None:
            return None
        first, second = self.positions.mapped()[list(repeat)].tolist()
        return first, second

    def answer(self, questions: IdFile) -> ScratchArray:
        """The position of each asked id, or -1. The questions' file is removed."""
        table, known = HashTable(self.keys.mapped(), self._slots.mapped()), self.positions.mapped()
        answers = ScratchArray(np.int64, self.keys.folder)
        for asked in questions.batches():
            found = table.find(asked)
            found[found >= 0] = known[found[found >= 0]]
            answers.append(found)
        questions.remove()
        return answers


class SpilledIndex(KeyedIndex):
    def __init__(self, keys: IdFile, count: int, name: str, partitions: int) -> None:
        super().__init__(keys, count, name)
        self.partitions = [_Partition(keys.dtype, keys.folder) for _ in range(partitions)]
        start = 0
        for batch in keys.batches():
            ids = batch.array()
            for number, rows in self.deal(ids):
                self.partitions[number].keys.append(ids.take(rows))
                self.partitions[number].positions.append(start + rows)
            start += len(ids)
        repeats = [repeat for part in self.partitions if (repeat := part.seal())]
        self.repeat = min(repeats, key=lambda pair: pair[1], default=None)

    def disk_lookup(self) -> "SpilledLookup":
        return SpilledLookup(self)

    def find(self, ids: pa.Array) -> Positions:
        lookup = self.disk_lookup()
        lookup.ask(ids)
        return lookup.find(ids)

    def deal(self, ids: pa.Array) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each partition that gets any of `ids`, with their rows."""
        numbers = partitions_of(PackedIds.of(ids), len(self.partitions))
        shares = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
        return ((number, rows) for number, rows in enumerate(shares) if len(rows))


class SpilledLookup:
    """Serves one table. `ask` must first see all the ids that `find` will, in the same order."""

    def __init__(self, index: SpilledIndex) -> None:
        self._index = index
        # These are by partition.
        self._questions: dict[int, IdFile] = {}
        self._answers: dict[int, ScratchArray] = {}
        self._taken = Counter[int]()

    def ask(self, ids: pa.Array) -> None:
        keys, _ = self._spellings(ids)
        for number, rows in self._index.deal(keys):
            if number not in self._questions:
                self._questions[number] = IdFile(self._index.keys.dtype, self._index.keys.folder)
            self._questions[number].append(keys.take(rows))

    def find(self, ids: pa.Array) -> Positions:
        while self._questions:
            number, questions = self._questions.popitem()
            self._answers[number] = self._index.partitions[number].answer(questions)
        keys, odd = self._spellings(ids)
        found = np.empty(len(keys), np.int64)
        for number, rows in self._index.deal(keys):
            start = self._taken[number]
            self._taken[number] += len(rows)
            found[rows] = self._answers[number].read(start, start + len(rows))
        found[~is_filled(keys)] = -1
        positions, others = np.split(found, [len(ids)])
        if len(odd):
            others = others.reshape(-1, len(odd)).max(axis=0)
            positions[odd] = np.where(positions[odd] < 0, others, positions[odd])
        return positions

    def _spellings(self, ids: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
        """The keys of `ids` and then other spellings of some, and the rows of those."""
        keys = self._index.as_keys(ids)
        odd = _with_other_spellings(keys) if self._index.is_text else np.empty(0, np.intp)
        return pa.concat_arrays([keys, *(other_spellings(keys.take(odd)) if len(odd) else ())]), odd


def _with_other_spellings(text: pa.Array) -> NDArray[np.intp]:
    """The rows of ids such as `12.0` and `Zoë`. The pattern is slow, so it sees only candidates."""
    starts_like_number = pc.less(text, ":")  # which follows the digits in ASCII
    may_be = pc.or_(starts_like_number, pc.invert(pc.string_is_ascii(text)))
    rows = pc.indices_nonzero(may_be)
    are_odd = pc.match_substring_regex(text.take(rows), _HAS_OTHER_SPELLINGS)
    return np.asarray(rows.filter(are_odd), np.intp)
