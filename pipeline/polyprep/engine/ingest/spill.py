"""Where a sort keeps its sorted runs and merged ranges: on the disk, or in this process."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.files import Location
from polyprep.engine.ingest.sorted_runs import BLOCK_KEYS, Parts, SortedRun, blocks_between
from polyprep.store.arrays import Receipt, read_checked, write_checked
from polyprep.store.markers import Markers

# What a merged range holds: for each entry, and for each of its rows.
MERGED = {
    "neighbors": np.uint32,
    "weights": np.float32,
    "rows": np.uint32,
    "counts": np.uint32,
    "degrees": np.float64,
}
Merged = dict[str, NDArray[Any]]


class Spill(ABC):
    """Both kinds mark their units in `folder`."""

    folder: Location

    @property
    def spilled(self) -> Markers:
        return Markers(self.folder / "runs", durable=False)

    @property
    def merged(self) -> Markers:
        return Markers(self.folder / "merge", durable=False)

    @abstractmethod
    def write_run(self, number: int, parts: Parts) -> list[Receipt]: ...

    @abstractmethod
    def fences(self) -> list[Keys]:
        """For each run, the first key of each of its blocks."""

    @abstractmethod
    def read_run(self, number: int, low: int, high: int) -> Parts:
        """A run's keys from `low` up to `high`, and perhaps up to a block more at each end."""

    @abstractmethod
    def drop_runs(self) -> None: ...

    @abstractmethod
    def write_merged(self, number: int, parts: Merged) -> list[Receipt]: ...

    @abstractmethod
    def read_merged(self, name: str, number: int) -> NDArray[Any]: ...


@dataclass(frozen=True)
class DiskSpill(Spill):
    folder: Location
    count: int  # of runs
    weighted: bool

    def run(self, number: int) -> SortedRun:
        return SortedRun(self.spilled.folder, number, self.weighted)

    def write_run(self, number: int, parts: Parts) -> list[Receipt]:
        return [self.run(number).write(parts)]

    def fences(self) -> list[Keys]:
        return [self.run(number).fences() for number in range(self.count)]

    def read_run(self, number: int, low: int, high: int) -> Parts:
        return self.run(number).read(low, high)

    def drop_runs(self) -> None:
        self.spilled.folder.remove()

    def write_merged(self, number: int, parts: Merged) -> list[Receipt]:
        folder = self.merged.folder
        return [write_checked(folder / name / number, parts[name], False) for name in parts]

    def read_merged(self, name: str, number: int) -> NDArray[Any]:
        return read_checked(self.merged.folder / name / number).view(MERGED[name])


class MemorySpill(Spill):
    """It lasts while its stage is running. Only the tasks of the same process can reach it."""

    def __init__(self, parent: Location) -> None:
        self.folder = parent / uuid.uuid4().hex  # so that no later command trusts its markers
        self._runs: dict[int, tuple[Parts, Keys]] = {}
        self._merged: dict[int, Merged] = {}
        _IN_MEMORY[self.folder] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_memory, (self.folder,)

    def write_run(self, number: int, parts: Parts) -> list[Receipt]:
        self._runs[number] = parts, np.array(parts[0][::BLOCK_KEYS].tolist(), np.uint64)
        return []

    def fences(self) -> list[Keys]:
        return [fences for _, fences in self._runs.values()]

    def read_run(self, number: int, low: int, high: int) -> Parts:
        parts, fences = self._runs[number]
        blocks = blocks_between(fences, low, high)
        return [part[blocks.start * BLOCK_KEYS : blocks.stop * BLOCK_KEYS] for part in parts]

    def drop_runs(self) -> None:
        self._runs.clear()

    def write_merged(self, number: int, parts: Merged) -> list[Receipt]:
        self._merged[number] = parts
        return []

    def read_merged(self, name: str, number: int) -> NDArray[Any]:
        return self._merged[number][name]

    def close(self) -> None:
        self._runs.clear()
        self._merged.clear()


_IN_MEMORY = WeakValueDictionary[Location, MemorySpill]()


def _in_memory(folder: Location) -> MemorySpill:
    return _IN_MEMORY[folder]
