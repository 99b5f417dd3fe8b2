"""Sorted runs of a matrix's keys on disk, from which any range of keys can be read back.

A run is a list of compressed blocks, and its index has each block's first key: its fence. Cutting
the merge at fences bounds every task's size before it starts, however skewed the degrees are: a
hub's row is simply cut too. The blocks are spread over several files, which the merge frees as it
goes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.files import Location
from polyprep.store.arrays import Receipt, damaged, read_checked, write_checked
from polyprep.views.kernels import ingest
from polyprep.views.kernels.ingest import FENCE, FILE, KEYS, START, STOP

BLOCK_KEYS = 4096
LAST_KEY = 2**64 - 1  # above every real key, since no node has the id 2³² - 1
_FILES = 16
Parts = list[Any]
"""Keys, and then their weights if there are any. On a GPU they are tensors."""


@dataclass(frozen=True)
class SortedRun:
    """Runs are checksummed and not flushed: one that a power cut spoils is sorted again."""

    folder: Location
    number: int
    weighted: bool

    def write(self, parts: Parts) -> Receipt:
        keys, weights = parts[0], parts[1] if self.weighted else None
        firsts = np.arange(0, len(keys), BLOCK_KEYS)
        index = np.empty((len(firsts), ingest.INDEX_COLUMNS), np.uint64)
        index[:, KEYS] = np.minimum(len(keys) - firsts, BLOCK_KEYS)
        index[:, FILE] = firsts * _FILES // max(len(keys), 1)
        data = np.empty(14 * BLOCK_KEYS * (len(index) // _FILES + 2), np.uint8)
        for file, blocks, own in _by_file(index):
            used = ingest.compress_blocks(
                data, blocks, keys[own], None if weights is None else weights[own]
            )
            self._file(file).write(data[:used], durable=False)
        return write_checked(self._index_file, index.reshape(-1).view(np.uint8), durable=False)

    def fences(self) -> Keys:
        return self._index()[:, FENCE]

    def read(self, low: int, high: int) -> Parts:
        """The keys from `low` up to `high`."""
        index = self._blocks(low, high)
        keys = np.empty(int(index[:, KEYS].sum()), np.uint64)
        weights = np.empty(len(keys), np.float32) if self.weighted else None
        for file, blocks, own in _by_file(index):
            data = self._read(file, int(blocks[0, START]), int(blocks[-1, STOP]))
            own_weights = None if weights is None else weights[own]
            if not ingest.expand_blocks(keys[own], own_weights, data, blocks):
                raise damaged(self._index_file, "lists a block that fails its checksum")
        return between([keys] if weights is None else [keys, weights], low, high)

    def holds(self, low: int) -> bool:
        """Whether the keys from `low` on have not been freed."""
        return self._files_from(low) <= set((self.folder / "keys" / self.number).children())

    def free_below(self, low: int) -> None:
        for name in set(map(str, range(_FILES))) - self._files_from(low):
            self._file(name).remove()

    def _files_from(self, low: int) -> set[str]:
        return set(map(str, np.unique(self._blocks(low, LAST_KEY)[:, FILE]).tolist()))

    def _index(self) -> NDArray[np.uint64]:
        return read_checked(self._index_file).view(np.uint64).reshape(-1, ingest.INDEX_COLUMNS)

    def _blocks(self, low: int, high: int) -> NDArray[np.uint64]:
        index = self._index()
        return index[blocks_between(index[:, FENCE], low, high)]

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


def _by_file(index: NDArray[np.uint64]) -> list[tuple[int, NDArray[np.uint64], slice]]:
    """Each file, its part of `index`, and where its keys lie among those of all these blocks."""
    parts, at = [], 0
    for blocks in (
        np.split(index, np.flatnonzero(np.diff(index[:, FILE])) + 1) if len(index) else ()
    ):
        keys = int(blocks[:, KEYS].sum())
        parts.append((int(blocks[0, FILE]), blocks, slice(at, at + keys)))
        at += keys
    return parts


def blocks_between(fences: Keys, low: int, high: int) -> slice:
    """The blocks of a run that may have keys from `low` up to `high`."""
    first = max(int(fences.searchsorted(np.uint64(low), "right")) - 1, 0)
    return slice(first, int(fences.searchsorted(np.uint64(high))))


def between(parts: Parts, low: int, high: int) -> Parts:
    """Of sorted keys on the host, those from `low` up to `high`."""
    inside = slice(*parts[0].searchsorted(np.array([low, high], np.uint64)))
    return [part[inside] for part in parts]


def key_ranges(fences: list[Keys]) -> list[tuple[int, int]]:
    """From each run's fences, as many ranges of keys, with about equally many keys in each."""
    every = np.sort(np.concatenate(fences))
    places = np.arange(1, len(fences)) * len(every) // len(fences)
    cuts = every[places].tolist() if len(every) else [0] * len(places)
    return list(zip([0, *cuts], [*cuts, LAST_KEY], strict=True))
