"""A published CSV file of numbers alone, plain or gzipped, as an array."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip
from numpy.typing import DTypeLike, NDArray

from polyprep.core.files import Location
from polyprep.inputs.arrays.extents import INFLATE_ERRORS, DamagedFileError
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.streams import BATCH_BYTES

# A value of two characters grows to eight bytes.
_TEXT_BYTES = BATCH_BYTES // 4


@dataclass(frozen=True, kw_only=True)
class CsvArray(FileArray):
    location: Location
    header_lines: int

    def rows(self, start: int, stop: int, scratch: Path | None = None) -> Iterator[NDArray[Any]]:
        row, count = 0, self.shape[0]
        for text in _line_blocks(self.location, self.header_lines):
            batch = self._parse(text)
            if row + len(batch) > count:
                raise DamagedFileError(self.name, f"it has more than the stated {count:,} rows")
            if len(wanted := batch[max(start - row, 0) : max(stop - row, 0)]):
                yield wanted
            row += len(batch)
            if stop <= row < count:
                return
        if row < count:
            raise DamagedFileError(self.name, f"it has {row:,} of the stated {count:,} rows")

    def _parse(self, text: bytes) -> NDArray[Any]:
        import pyarrow as pa
        from pyarrow import csv

        types = {str(column): pa.from_numpy_dtype(self.dtype) for column in range(self.width)}
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(text)),
                convert_options=csv.ConvertOptions(column_types=types),
            )
        except pa.ArrowInvalid as error:
            raise DamagedFileError(self.name, error) from error
        return np.stack([column.to_numpy() for column in table.columns], axis=1)


def open_csv(
    location: Location, dtype: DTypeLike, rows: int | None = None, header_lines: int = 0
) -> CsvArray:
    """Giving `rows` saves a pass over the file."""
    blocks = _line_blocks(location, header_lines)
    first = next(blocks, b"")
    if rows is None:
        rows = len(first.split()) + sum(len(block.split()) for block in blocks)
    return CsvArray(
        name=str(location),
        fingerprint=location.identity(),
        shape=(rows, io.BytesIO(first).readline().count(b",") + 1),
        dtype=np.dtype(dtype),
        location=location,
        header_lines=header_lines,
    )


def _line_blocks(location: Location, header_lines: int) -> Iterator[bytes]:
    with _opened(location) as file:
        for _ in range(header_lines):
            file.readline()
        while block := file.read(_TEXT_BYTES) + file.readline():
            if not block.isspace():
                yield block


@contextmanager
def _opened(location: Location) -> Iterator[IO[bytes]]:
    with location.open() as file:
        try:
            yield igzip.open(file) if location.name.endswith(".gz") else file  # type: ignore[no-untyped-call]
        except INFLATE_ERRORS as error:
            raise DamagedFileError(location, error) from error
