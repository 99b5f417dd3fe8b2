"""Node ids gathered on the local disk, so that their number does not depend on memory."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage_rows
from polyprep.inputs.ids.keys import PackedIds, are_blank, as_integers, as_text, require_id_type
from polyprep.inputs.streams import IdStream
from polyprep.inputs.tables.table import Cells
from polyprep.inputs.workspace import Workspace

_BATCH_IDS = 2**16


class ScratchArray:
    """A one-dimensional array in a local file, which grows at its end."""

    def __init__(self, dtype: DTypeLike, folder: Path) -> None:
        self._path, self._dtype, self.count = folder / uuid.uuid4().hex, np.dtype(dtype), 0
        self._path.touch()

    def append(self, values: NDArray[Any]) -> None:
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(values, self._dtype).data)
        self.count += len(values)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        offset = start * self._dtype.itemsize
        return np.fromfile(self._path, self._dtype, stop - start, offset=offset)

    def mapped(self) -> NDArray[Any]:
        """All of it. Only the pages that are touched take memory, while the result is held."""
        if not self.count:
            return self.read(0, 0)
        return np.asarray(np.memmap(self._path, self._dtype, "c"))

    def remove(self) -> None:
        self._path.unlink()


class IdFile:
    """`PackedIds` in files of the local `folder`, which grow at their end."""

    def __init__(self, dtype: str, folder: Path) -> None:
        self.dtype, self.folder, self.count = dtype, folder, 0
        self._data, self._offsets = ScratchArray(np.uint8, folder), ScratchArray(np.int64, folder)
        if dtype == "str":
            self._offsets.append(np.zeros(1))

    @classmethod
    def of(cls, batches: Iterator[NDArray[Any]], folder: Path) -> "IdFile":
        """From at least one array of integers or of strings."""
        first = next(batches)
        is_text = first.dtype.kind not in "iu"
        keys = cls("str" if is_text else first.dtype.name, folder)
        for ids in chain([first], batches):
            keys.append(pa.array(ids.astype(object), pa.string()) if is_text else pa.array(ids))
        return keys

    @property
    def nbytes(self) -> int:
        return self._data.count + 8 * self._offsets.count

    def append(self, values: pa.Array) -> None:
        keys = PackedIds.of(values)
        self._offsets.append(keys.offsets[1:] + self._data.count)
        self._data.append(keys.data)
        self.count += len(keys)

    def read(self, start: int, stop: int) -> PackedIds:
        if self.dtype != "str":
            return PackedIds(
                self.dtype, self._data.read(8 * start, 8 * stop), np.empty(0, np.int64)
            )
        offsets = self._offsets.read(start, stop + 1)
        data = self._data.read(int(offsets[0]), int(offsets[-1]))
        offsets -= offsets[0]
        return PackedIds(self.dtype, data, offsets)

    def batches(self, stop: int | None = None) -> Iterator[PackedIds]:
        stop = self.count if stop is None else stop
        return (self.read(at, min(at + _BATCH_IDS, stop)) for at in range(0, stop, _BATCH_IDS))

    def mapped(self) -> PackedIds:
        return PackedIds(self.dtype, self._data.mapped(), self._offsets.mapped())

    def are_positions(self) -> bool:
        """Whether the ids are 0, 1, 2 and so on."""
        return self.dtype != "str" and all(
            np.array_equal(keys.values(), _BATCH_IDS * number + np.arange(len(keys)))
            for number, keys in enumerate(self.batches())
        )

    def remove(self) -> None:
        self._data.remove()
        self._offsets.remove()


class IdCollector:
    """The ids of a text file are integers if every one of them is; typed ids keep their type.

    Where only some batches are typed as text, as in JSON lines, the numbers become text too.
    """

    def __init__(self, folder: Path) -> None:
        self.count = 0
        self._integers, self._text = IdFile("int64", folder), IdFile("str", folder)
        self._are_integers, self._has_negative = True, False

    def add(self, cells: Cells) -> None:
        require_id_type(cells)
        values, is_string = cells.values, pa.types.is_string(cells.values.type)
        if (at := pc.index(are_blank(values), True).as_py()) >= 0:
            raise cells.error(at, "the id is blank. Give the row an id, or remove it.")
        self._are_integers &= cells.table.is_text or not is_string
        if self._are_integers:
            self._add_integers(values)
        if is_string or self._text.count:
            if not self._text.count:
                for earlier in self._integers.batches(self.count):
                    self._text.append(as_text(earlier.array()))
            if (text := as_text(values)).null_count:
                raise inexact_id_error(cells)
            self._text.append(text)
        elif not self._are_integers:
            raise inexact_id_error(cells)
        self.count += len(cells)

    def finish(self) -> IdFile:
        if not self._are_integers:
            return self._text
        self._text.remove()
        return self._integers

    def _add_integers(self, values: pa.Array) -> None:
        integers = as_integers(values, "int64")
        if integers.null_count:
            integers, self._integers.dtype = as_integers(values, "uint64"), "uint64"
        else:
            self._has_negative |= pc.min(integers).as_py() < 0
        if integers.null_count or (self._has_negative and self._integers.dtype == "uint64"):
            self._are_integers = False
        else:
            self._integers.append(integers)


def inexact_id_error(cells: Cells) -> InputError:
    is_inexact = as_integers(cells.values, "int64").is_null()
    at = max(pc.index(is_inexact, True).as_py(), 0)
    return cells.error(
        at,
        f"{cells.shown(at)}, of type {cells.values.type}, is not an exact id. Save all ids as "
        "64-bit integers, or all as text.",
    )


@dataclass(frozen=True, kw_only=True)
class StagedIds(IdStream):
    data: FileArray
    offsets: FileArray

    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        for first in range(start, stop, _BATCH_IDS):
            last = min(first + _BATCH_IDS, stop)
            if self.dtype == "str":
                offsets = _span(self.offsets, first, last + 1)
                data = _span(self.data, int(offsets[0]), int(offsets[-1]))
                yield PackedIds(self.dtype, data, offsets - offsets[0]).values()
            else:
                yield _span(self.data, 8 * first, 8 * last).view(self.dtype)


def stage_ids(keys: IdFile, count: int, name: str, workspace: Workspace) -> StagedIds:
    """The first `count` ids, where workers can stream them."""

    def ends() -> Iterator[NDArray[np.int64]]:
        yield np.zeros(1, np.int64)
        before = 0
        for batch in keys.batches(count):
            yield before + batch.offsets[1:]
            before += len(batch.data)

    data = stage_rows((batch.data for batch in keys.batches(count)), (), np.uint8, name, workspace)
    offsets = stage_rows(ends() if keys.dtype == "str" else [], (), np.int64, name, workspace)
    state = fingerprint(keys.dtype, data.fingerprint, offsets.fingerprint)
    return StagedIds(name=name, fingerprint=state, dtype=keys.dtype, data=data, offsets=offsets)


def _span(array: FileArray, start: int, stop: int) -> NDArray[Any]:
    return np.concatenate(list(array.rows(start, stop)))[:, 0]
