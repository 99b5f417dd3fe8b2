"""Arrays in files, read in batches of rows: npy files, and the members of npz files.

Nothing is memory-mapped, because mapped pages count against a worker's memory limit.
"""

import contextvars
import io
import math
import tempfile
import tokenize
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.extents import DamagedFileError, Extent, ExtentReader, zip_members
from polyprep.inputs.streams import BATCH_BYTES

_HEADER_BYTES = 2**14
_BATCHES_AHEAD = 2
_Batch = TypeVar("_Batch")


@dataclass(frozen=True, kw_only=True)
class FileArray(ABC):
    """An array of one or two dimensions that stays in its file. It pickles as a few numbers."""

    name: str
    fingerprint: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def seekable(self) -> bool:
        return False

    @property
    def scratch_bytes(self) -> int:
        return 0

    @abstractmethod
    def rows(self, start: int, stop: int, scratch: Path | None = None) -> Iterator[NDArray[Any]]:
        """Rows `start` to `stop`, as fresh (rows, width) arrays in the machine's byte order."""

    def read(self) -> NDArray[Any]:
        """The whole array."""
        empty = np.empty((0, self.width), self.dtype.newbyteorder("="))
        return np.concatenate([empty, *self.rows(0, self.shape[0])]).reshape(self.shape)


@dataclass(frozen=True, kw_only=True)
class BinaryArray(FileArray):
    """Raw values that begin `offset` bytes into `extent`."""

    extent: Extent
    offset: int = 0
    fortran: bool = False  # whether they lie column after column

    def __post_init__(self) -> None:
        held = self.extent.size - self.offset
        if min(self.shape, default=0) < 0 or self.nbytes > held:
            claim = f"its header claims shape {self.shape}, which is {self.nbytes:,} bytes"
            raise DamagedFileError(self.name, f"{claim}, and it holds {held:,}")

    @property
    def seekable(self) -> bool:
        return self.extent.seekable

    @property
    def scratch_bytes(self) -> int:
        """Each column of a deflated Fortran array costs a pass, so a wide one is inflated first."""
        return self.extent.size if self.fortran and self.width > 2 and not self.seekable else 0

    def transposed(self) -> "BinaryArray":
        return replace(self, shape=self.shape[::-1], fortran=not self.fortran)

    def rows(self, start: int, stop: int, scratch: Path | None = None) -> Iterator[NDArray[Any]]:
        if self.scratch_bytes:
            return self._rows_of_inflated_copy(start, stop, scratch)
        return self._rows(start, stop) if self.seekable else read_ahead(self._rows(start, stop))

    def _rows(self, start: int, stop: int) -> Generator[NDArray[Any], None, None]:
        # Sized for 8-byte values, so that a batch still fits once its reader has widened it.
        step = max(1, BATCH_BYTES // max(1, self.width * max(self.dtype.itemsize, 8)))
        count = self.width if self.fortran and not self.seekable else 1
        with ExitStack() as stack:
            readers = [stack.enter_context(self.extent.open()) for _ in range(count)]
            for row in range(start, stop, step):
                batch = self._batch(readers, row, min(step, stop - row))
                yield batch.astype(self.dtype.newbyteorder("="), copy=False)

    def _batch(self, readers: list[ExtentReader], row: int, count: int) -> NDArray[Any]:
        if not self.fortran:
            batch = np.empty((count, self.width), self.dtype)
            self._fill(readers[0], row * self.width, batch)
            return batch
        columns = np.empty((self.width, count), self.dtype)
        for index, column in enumerate(columns):
            self._fill(readers[index % len(readers)], index * self.shape[0] + row, column)
        return columns.T

    def _fill(self, reader: ExtentReader, first_value: int, values: NDArray[Any]) -> None:
        reader.seek(self.offset + first_value * self.dtype.itemsize)
        reader.fill(values.reshape(-1).view(np.uint8).data)

    def _rows_of_inflated_copy(
        self, start: int, stop: int, scratch: Path | None
    ) -> Iterator[NDArray[Any]]:
        if scratch is not None:
            scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            copy = Location.of(folder) / "inflated"
            with copy.open("wb") as file:
                file.writelines(self.extent.pieces())
            yield from replace(self, extent=Extent.whole(copy)).rows(start, stop)


class RowReader:
    """Reads an array front to back in pieces of any length, to keep several arrays in step."""

    def __init__(self, array: FileArray, start: int = 0, stop: int | None = None) -> None:
        self.name = array.name
        self._batches = array.rows(max(start, 0), array.shape[0] if stop is None else stop)
        self._rest = np.empty((0, array.width), array.dtype.newbyteorder("="))
        self._row_shape = array.shape[1:]

    def take(self, count: int) -> NDArray[Any]:
        pieces = [self._rest[:0]]
        while count > 0:
            if not len(self._rest):
                if (batch := next(self._batches, None)) is None:
                    raise DamagedFileError(self.name, "it has fewer entries than it claims")
                self._rest = batch
            pieces.append(self._rest[:count])
            self._rest, count = self._rest[count:], count - len(pieces[-1])
        return np.concatenate(pieces).reshape(-1, *self._row_shape)


def read_ahead(batches: Generator[_Batch, None, None]) -> Iterator[_Batch]:
    """Inflating is serial and the slowest step of all, so it must not wait for its consumer."""
    context = contextvars.copy_context()  # It says how many threads may inflate.

    def fetch() -> _Batch | None:
        return context.run(lambda: next(batches, None))

    with closing(batches), ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(fetch) for _ in range(_BATCHES_AHEAD))
        while (batch := pending.popleft().result()) is not None:
            pending.append(thread.submit(fetch))
            yield batch


def open_npy(location: Location) -> BinaryArray:
    return _open(Extent.whole(location), location.identity())


def open_npz(location: Location, *names: str) -> dict[str, BinaryArray]:
    """The arrays `names` of an npz file, or all of them."""
    members = npz_extents(location)
    if absent := [name for name in names if name not in members]:
        raise InputError(f"{location} has no array {absent[0]!r}. It has: {', '.join(members)}.")
    state = location.identity()
    return {name: _member(members[name], fingerprint(state, name)) for name in names or members}


def npz_extents(location: Location) -> dict[str, Extent]:
    members = zip_members(location).items()
    return {path.removesuffix(".npy"): extent for path, extent in members if path.endswith(".npy")}


def _member(extent: Extent, state: str) -> BinaryArray:
    array = _open(extent, state)
    # The checksum is reached only by reading to the member's last byte.
    if array.offset + array.nbytes != extent.size:
        raise DamagedFileError(extent.name, "its header and its size disagree")
    if extent.seekable:  # tasks will read ranges of it, and so none of them can check it
        for _ in extent.pieces():
            pass
    return array


def read_header(extent: Extent) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """An npy file's shape, whether it is in Fortran order, its type, and where its values start."""
    head = io.BytesIO(extent.head(_HEADER_BYTES))
    try:
        old = npy_format.read_magic(head) == (1, 0)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        return *read(head), head.tell()
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{extent.name} is not an npy file: {error}") from error


def _open(extent: Extent, state: str) -> BinaryArray:
    shape, fortran, dtype, offset = read_header(extent)
    if dtype.hasobject:
        raise InputError(
            f"{extent.name} holds pickled Python objects, which are never loaded. Save it as "
            "numbers or text, such as with array.astype(float) or array.astype(str)."
        )
    return BinaryArray(
        name=extent.name,
        fingerprint=state,
        shape=shape or (1,),
        dtype=dtype,
        extent=extent,
        offset=offset,
        fortran=fortran,
    )
