"""Zarr arrays, read and written one whole chunk at a time.

zarr can read everything here. Writing and reading go through this module because a store needs
what zarr does not give: a chunk flushed to disk before its marker, an error for a missing chunk,
and reads straight into the kernel's buffer.
"""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.store.flushing import await_flushes, start_flush

METADATA = "zarr.json"
TEXT = "string"
CHECKSUM_BYTES = 4
_VLEN_UTF8 = {"name": "vlen-utf8", "configuration": {}}
_GROUP = json.dumps({"zarr_format": 3, "node_type": "group"}).encode()
Index = tuple[int, ...]


class Receipt(NamedTuple):
    """What was written: `name` is <array>/<file>."""

    name: str
    size: int
    checksum: int


def checksum(data: bytes | NDArray[Any]) -> int:
    """CRC-32C. This library releases the GIL for arrays, which google-crc32c does not."""
    return crc32c(np.frombuffer(data, np.uint8).data)


def damaged(file: Location, fault: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"{file} {fault}. Run `polyprep verify` on the store, then the `polyprep precompute` "
        "command that made it, which redoes only the damaged parts.",
        file.url,
    )


def write_checked(file: Location, data: bytes | NDArray[Any], durable: bool = True) -> Receipt:
    """Write `data` and its checksum, as Zarr's crc32c codec does."""
    raw, value = np.frombuffer(data, np.uint8), checksum(data)
    file.write(raw, _trailer(value), durable=durable)
    return Receipt("/".join(file.url.split("/")[-2:]), len(raw) + CHECKSUM_BYTES, value)


def read_checked(file: Location, buffer: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """The data that `write_checked` wrote, in `buffer` if one is given."""
    try:
        if buffer is None:
            raw = np.frombuffer(file.read(), np.uint8)
        else:
            raw = buffer[: file.read_into(buffer)]
    except FileNotFoundError:
        raise damaged(file, "is missing") from None
    data = raw[:-CHECKSUM_BYTES]
    if raw[-CHECKSUM_BYTES:].tobytes() != _trailer(checksum(data)):
        raise damaged(file, "fails its checksum: it is damaged or cut short")
    return data


def _trailer(value: int) -> bytes:
    return value.to_bytes(CHECKSUM_BYTES, "little")


def is_group(folder: Location) -> bool:
    """Whether `folder` has the metadata that `write_groups` gives it."""
    try:
        return (folder / METADATA).read() == _GROUP
    except FileNotFoundError:
        return False


def write_groups(folders: Iterable[Location]) -> None:
    """Give each folder a group's metadata, unless it has that. They are flushed together."""
    files = [folder / METADATA for folder in folders if not is_group(folder)]
    for file in files:
        file.write(_GROUP, durable=False)
        start_flush(file)
    await_flushes(files, depth=2)


def even_chunk(length: int, most: int) -> int:
    """The chunk length, up to `most`, that leaves the least padding in the last chunk."""
    return max(1, math.ceil(length / max(1, math.ceil(length / most))))


@dataclass(frozen=True)
class StoredArray:
    location: Location
    shape: Index
    chunks: Index
    dtype: str
    dimensions: tuple[str, ...] | None = None  # the axes' names, which xarray needs

    @classmethod
    def parse(cls, location: Location, metadata: bytes) -> "StoredArray":
        about = json.loads(metadata)
        chunks = about["chunk_grid"]["configuration"]["chunk_shape"]
        return cls(location, tuple(about["shape"]), tuple(chunks), about["data_type"])

    def describe(self) -> Receipt:
        """Write the Zarr metadata."""
        is_text = self.dtype == TEXT
        little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
        about = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "" if is_text else 0,
            "codecs": [_VLEN_UTF8 if is_text else little_endian, {"name": "crc32c"}],
            "dimension_names": self.dimensions or [None] * len(self.shape),
        }
        text = json.dumps(about, indent=1).encode()
        (self.location / METADATA).write(text, durable=False)
        start_flush(self.location / METADATA)
        return Receipt(f"{self.location.name}/{METADATA}", len(text), checksum(text))

    def at(self, location: Location) -> "StoredArray":
        return replace(self, location=location)

    def count(self, axis: int = 0) -> int:
        """How many chunks lie along `axis`."""
        return math.ceil(self.shape[axis] / self.chunks[axis])

    def span(self, position: int, axis: int = 0) -> slice:
        """What the chunk at `position` covers along `axis`."""
        size = self.chunks[axis]
        return slice(position * size, min((position + 1) * size, self.shape[axis]))

    def file(self, index: Index) -> Location:
        return self.location / ".".join(["c", *map(str, index)])

    def write_chunk(self, index: Index, values: NDArray[Any], durable: bool = True) -> Receipt:
        """Write one chunk. `values` shorter than a chunk are padded, as Zarr requires.

        A durable chunk is flushed in the background, and its unit's marker waits for that.
        """
        text = self.dtype == TEXT
        if values.shape != self.chunks:
            padded = np.full(self.chunks, "" if text else 0, object if text else self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        data = encode_texts(values) if text else np.ascontiguousarray(values, self.dtype)
        receipt = write_checked(self.file(index), data, durable=False)
        if durable:
            start_flush(self.file(index))
        return receipt

    def chunk_buffer(self) -> NDArray[np.uint8]:
        """Room for a chunk of numbers, and a byte more, which shows a file that is too long."""
        size = math.prod(self.chunks) * np.dtype(self.dtype).itemsize
        return np.empty(size + CHECKSUM_BYTES + 1, np.uint8)

    def read_chunk(self, index: Index, buffer: NDArray[np.uint8] | None = None) -> NDArray[Any]:
        """One chunk, without its padding."""
        data = read_checked(self.file(index), buffer)
        values = _text_codec().decode(data) if self.dtype == TEXT else data.view(self.dtype)
        if values.size != math.prod(self.chunks):
            raise damaged(self.file(index), "has the wrong size")
        spans = (self.span(position, axis) for axis, position in enumerate(index))
        return values.reshape(self.chunks)[tuple(slice(s.stop - s.start) for s in spans)]

    def read(self, rows: slice | NDArray[Any] = slice(None), width: int | None = None) -> Any:
        """Some rows, in the order given, cut to `width` along the second axis."""
        shape = [*self.shape[1:]] if width is None else [width, *self.shape[2:]]
        wanted = self._positions(rows)
        out = np.empty((len(wanted), *shape), object if self.dtype == TEXT else self.dtype)
        grid = [range(math.ceil(n / size)) for n, size in zip(shape, self.chunks[1:], strict=True)]
        for position, targets, inside in self._by_chunk(wanted):
            for rest in itertools.product(*grid):
                place = [self.span(at, axis) for axis, at in enumerate(rest, 1)]
                out[targets, *place] = self.read_chunk((position, *rest))[inside]
        return out

    def _positions(self, rows: slice | NDArray[Any]) -> range | NDArray[np.int64]:
        length = self.shape[0]
        if isinstance(rows, slice):
            span = range(length)[rows]
            return span if span.step == 1 else np.array(span, np.int64)
        rows = np.atleast_1d(rows)
        if rows.dtype == bool and rows.shape == (length,):
            return np.flatnonzero(rows)
        whole = rows.ndim == 1 and rows.dtype.kind in "iu"
        if rows.size and not (whole and -length <= rows.min() and rows.max() < length):
            raise IndexError(f"Rows must be a slice, a mask, or positions below {length:,}.")
        return rows.astype(np.int64) % max(length, 1)

    def _by_chunk(self, wanted: range | NDArray[np.int64]) -> Iterator[tuple[int, Any, Any]]:
        """For each chunk needed: its position, its rows in the result, and those rows within it."""
        size = self.chunks[0]
        if isinstance(wanted, range):
            for position in range(wanted.start // size, math.ceil(wanted.stop / size)):
                base = position * size
                start, stop = max(wanted.start, base), min(wanted.stop, base + size)
                targets = slice(start - wanted.start, stop - wanted.start)
                if start < stop:
                    yield position, targets, slice(start - base, stop - base)
            return
        order = np.argsort(wanted, kind="stable")
        positions, starts = np.unique(wanted[order] // size, return_index=True)
        for position, members in zip(positions, np.split(order, starts[1:]), strict=False):
            yield int(position), members, wanted[members] % size


def encode_texts(values: NDArray[Any]) -> NDArray[np.uint8]:
    """As Zarr's vlen-utf8: their count, then each one's length and bytes."""
    return np.frombuffer(_text_codec().encode(values), np.uint8)


def _text_codec() -> Any:
    from numcodecs import VLenUTF8

    return VLenUTF8()
