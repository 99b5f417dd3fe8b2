"""Sorted runs of a matrix's keys on disk, from which any range of keys can be read back.

A run is a list of compressed blocks, and its index has each block's first key. Cutting the merge at
those keys bounds every task's size before it starts, however skewed the degrees are: a hub's row is
simply cut too. The blocks are spread over several files, which the merge frees as it goes.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location
from polyprep.store.arrays import Receipt, checksum, damaged, read_checked, write_checked
from polyprep.views.kernels import ingest

BLOCK_KEYS = 4096
LAST_KEY = 2**64 - 1  # above every real key, since no node has the id 2³² - 1
_FILES = 16
# What the index holds for each block. `start` and `stop` are bytes of its file.
_BLOCK = np.dtype([(name, "<u8") for name in ("fence", "keys", "file", "start", "stop", "sum")])


@dataclass(frozen=True)
class SortedRun:
    """Runs are checksummed and not flushed: one that a power cut spoils is sorted again."""

    folder: Location
    number: int
    weighted: bool

    def write(self, parts: list[NDArray[Any]]) -> Receipt:
        """`parts` is the keys, then their weights if there are any."""
        firsts, index = range(0, len(parts[0]), BLOCK_KEYS), []
        for file, members in groupby(firsts, lambda first: first * _FILES // len(parts[0])):
            blocks = [[part[at : at + BLOCK_KEYS] for part in parts] for at in members]
            data, used = np.empty(14 * BLOCK_KEYS * len(blocks), np.uint8), 0
            for keys, *weights in blocks:
                start = used
                for values in weights:
                    data[used : used + values.nbytes] = values.view(np.uint8)
                    used += values.nbytes
                size = ingest.compress_keys(data[used:], keys)
                data[used + size : used + size + 3] = 0
                used += size + -size % 4  # so that the next block's columns are aligned
                index.append((keys[0], len(keys), file, start, used, checksum(data[start:used])))
            self._file(file).write(data[:used], durable=False)
        return write_checked(self._index_file, np.array(index, _BLOCK).view(np.uint8), False)

    def index(self) -> NDArray[Any]:
        return read_checked(self._index_file).view(_BLOCK)

    def read(self, low: int, high: int) -> list[NDArray[Any]]:
        """The parts, for keys from `low` up to `high`."""
        blocks, at = self._blocks(low, high), 0
        keys = np.empty(int(blocks["keys"].sum()), np.uint64)
        weights = np.empty(len(keys) * self.weighted, np.float32)
        for file, members in groupby(blocks.tolist(), lambda block: block[2]):
            _, counts, _, starts, stops, sums = zip(*members, strict=True)
            data = self._read(file, starts[0], stops[-1])
            for count, start, stop, expected in zip(counts, starts, stops, sums, strict=True):
                block, skip = data[start - starts[0] : stop - starts[0]], 4 * count * self.weighted
                if len(block) != stop - start or checksum(block) != expected:
                    raise damaged(self._index_file, "lists a block that fails its checksum")
                if self.weighted:
                    weights[at : at + count] = block[:skip].view(np.float32)
                ingest.expand_keys(keys[at : at + count], block[skip:])
                at += count
        inside = slice(*np.searchsorted(keys, np.array([low, high], np.uint64)))
        return [keys[inside], weights[inside]] if self.weighted else [keys[inside]]

    def holds(self, low: int) -> bool:
        """Whether the keys from `low` on have not been freed."""
        return self._files_from(low) <= set((self.folder / "keys" / self.number).children())

    def free_below(self, low: int) -> None:
        for name in set(map(str, range(_FILES))) - self._files_from(low):
            self._file(name).remove()

    def _files_from(self, low: int) -> set[str]:
        return set(map(str, self._blocks(low, LAST_KEY)["file"].tolist()))

    def _blocks(self, low: int, high: int) -> NDArray[Any]:
        index = self.index()
        first = max(int(np.searchsorted(index["fence"], np.uint64(low), "right")) - 1, 0)
        return index[first : np.searchsorted(index["fence"], np.uint64(high))]

    def _read(self, file: int, start: int, stop: int) -> NDArray[np.uint8]:
        try:
            return np.frombuffer(self._file(file).read(start, stop), np.uint8)
        except FileNotFoundError:
            raise damaged(self._index_file, "lists a file that is missing") from None

    @property
    def _index_file(self) -> Location:
        """Any damage is laid to this file, which is the one that the run's marker lists."""
        return self.folder / "index" / self.number

    def _file(self, name: int | str) -> Location:
        return self.folder / "keys" / self.number / name


def key_ranges(runs: list[SortedRun]) -> list[tuple[int, int]]:
    """As many ranges of keys as there are runs, with about equally many keys in each."""
    fences = np.sort(np.concatenate([run.index()["fence"] for run in runs]))
    places = np.arange(1, len(runs)) * len(fences) // len(runs)
    cuts = fences[places].tolist() if len(fences) else [0] * len(places)
    return list(zip([0, *cuts], [*cuts, LAST_KEY], strict=True))
