"""A run of bytes in a file, plain or deflated, such as one member of a zip archive."""

import gzip
import struct
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

import numpy as np
from isal import igzip_lib, isal_zlib

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.arrays import inflating

INFLATE_ERRORS = cast(
    tuple[type[Exception], ...], (igzip_lib.IsalError, gzip.BadGzipFile, EOFError)
)
_INPUT_BYTES = 4 * 2**20
_FED_BYTES = 2**18  # ISA-L copies the input that a call leaves over, and holds the GIL to do so
_OUTPUT_BYTES = 2**20  # stays in the cache between inflating, checking and copying it
_BEST_DEFLATE_RATIO = 1032
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class DamagedFileError(InputError):
    def __init__(self, name: object, cause: object) -> None:
        super().__init__(name, str(cause).rstrip("."))

    def __str__(self) -> str:
        return "{} is damaged or cut short ({}). Copy or download it again.".format(*self.args)


@dataclass(frozen=True)
class Extent:
    """`size` bytes, once inflated, that begin at byte `start` of a file."""

    location: Location
    name: str
    start: int
    size: int
    deflated_size: int | None = None
    crc: int | None = None

    @classmethod
    def whole(cls, location: Location) -> "Extent":
        if not location.exists():
            raise InputError(f"{location} does not exist.")
        return cls(location, str(location), 0, location.size())

    @property
    def seekable(self) -> bool:
        return self.deflated_size is None

    @contextmanager
    def open(self) -> Iterator["ExtentReader"]:
        with self.location.open() as file:
            if self.deflated_size is None:
                yield ExtentReader(self, file)
            elif self.location.is_local and inflating.gains_from_threads(
                self.size, self.deflated_size
            ):
                with closing(_ParallelReader(self, file)) as reader:
                    yield reader
            else:
                yield _InflatingReader(self, file)

    def head(self, most: int) -> bytearray:
        with self.open() as reader:
            return reader.read(min(self.size, most))

    def pieces(self) -> Iterator[bytearray]:
        with self.open() as reader:
            for start in range(0, self.size, _OUTPUT_BYTES):
                yield reader.read(min(_OUTPUT_BYTES, self.size - start))


class ExtentReader:
    """Reads an extent. One that passes over every byte checks the CRC before it gives the last."""

    def __init__(self, extent: Extent, file: BinaryIO) -> None:
        self._extent, self._file = extent, file
        self._position = 0
        self._crc = None if extent.crc is None else 0

    def seek(self, position: int) -> None:
        """Move on to `position`. A deflated extent cannot go back."""
        if self._position <= position <= self._position + _OUTPUT_BYTES and self._crc is not None:
            self.read(position - self._position)  # passing a header keeps the check alive
        else:
            self._position, self._crc = position, None

    def read(self, size: int) -> bytearray:
        data = bytearray(size)
        self.fill(memoryview(data))
        return data

    def fill(self, view: memoryview) -> None:
        self._copy(self._position, view)
        self._passed(view)

    def _copy(self, position: int, view: memoryview) -> None:
        start, location = self._extent.start + position, self._extent.location
        if location.is_local or not view:
            self._file.seek(start)
            count = self._file.readinto(view)  # type: ignore[attr-defined]
        else:
            # A remote file object would fetch tens of megabytes ahead at every seek.
            data = location.read(start, start + len(view))
            count = len(data)
            view[:count] = data
        if count < len(view):
            raise DamagedFileError(self._extent.name, "it ends early")

    def _passed(self, data: bytes | memoryview) -> None:
        self._position += len(data)
        if self._crc is not None:
            self._crc = isal_zlib.crc32(data, self._crc)
            if self._position == self._extent.size and self._crc != self._extent.crc:
                raise DamagedFileError(self._extent.name, "its checksum is wrong")


class _InflatingReader(ExtentReader):
    """Inflates on one thread, with ISA-L."""

    def __init__(self, extent: Extent, file: BinaryIO) -> None:
        super().__init__(extent, file)
        self._inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
        self._consumed, self._input = 0, memoryview(b"")

    def seek(self, position: int) -> None:
        while self._position < position:
            self._inflate(position - self._position)

    def fill(self, view: memoryview) -> None:
        while view:
            piece = self._inflate(len(view))
            np.copyto(np.asarray(view[: len(piece)]), np.frombuffer(piece, np.uint8))  # no GIL
            view = view[len(piece) :]

    def _inflate(self, most: int) -> bytes:
        data = self._next_input() if self._inflater.needs_input else b""
        try:
            piece: bytes = self._inflater.decompress(data, min(most, _OUTPUT_BYTES))
        except INFLATE_ERRORS as error:
            raise DamagedFileError(self._extent.name, error) from error
        if not piece and not data and self._consumed == self._extent.deflated_size:
            raise DamagedFileError(self._extent.name, "it ends early")
        self._passed(piece)
        return piece

    def _next_input(self) -> memoryview:
        if not self._input:
            size = min(_INPUT_BYTES, (self._extent.deflated_size or 0) - self._consumed)
            self._input = np.empty(size, np.uint8).data
            self._copy(self._consumed, self._input)
            self._consumed += size
        data, self._input = self._input[:_FED_BYTES], self._input[_FED_BYTES:]
        return data


class _ParallelReader(ExtentReader):
    """Inflates on several threads, with rapidgzip."""

    def __init__(self, extent: Extent, file: BinaryIO) -> None:
        super().__init__(extent, file)
        part = range(extent.start, extent.start + (extent.deflated_size or 0))
        self._source = inflating.AsGzip(file, part, extent.size, extent.crc or 0)
        self._inflated = self._source.inflated(extent.size / len(part))

    def close(self) -> None:
        self._inflated.close()

    def seek(self, position: int) -> None:
        passed = memoryview(bytearray(min(_INPUT_BYTES, max(position - self._position, 0))))
        while self._position < position:
            self.fill(passed[: position - self._position])

    def fill(self, view: memoryview) -> None:
        try:
            cause = None if self._inflated.readinto(view) == len(view) else "it ends early"
        except inflating.ERRORS as error:
            cause = str(error).partition("\n")[0]
        if cause is not None:
            raise self._source.error or DamagedFileError(self._extent.name, cause)
        self._passed(view)


def zip_members(location: Location) -> dict[str, Extent]:
    """The files in a zip archive, by their path in it."""
    size = Extent.whole(location).size
    try:
        with location.open() as file, zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        return {entry.filename: _member(location, size, entry) for entry in entries}
    except (zipfile.BadZipFile, struct.error, NotImplementedError, UnicodeDecodeError) as error:
        raise DamagedFileError(location, error) from error


def _member(location: Location, archive_size: int, entry: zipfile.ZipInfo) -> Extent:
    name = f"{location} ({entry.filename})"
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} is encrypted, or compressed other than by deflate. Unpack it.")
    at = max(entry.header_offset, 0)
    magic, *lengths = _LOCAL_HEADER.unpack(location.read(at, at + _LOCAL_HEADER.size))
    start = at + _LOCAL_HEADER.size + sum(lengths)
    deflated = entry.compress_type == zipfile.ZIP_DEFLATED
    most = entry.compress_size * (_BEST_DEFLATE_RATIO if deflated else 1)
    if magic != b"PK\3\4" or start + entry.compress_size > archive_size or entry.file_size > most:
        raise DamagedFileError(name, "the archive's directory claims more than the file holds")
    packed = entry.compress_size if deflated else None
    return Extent(location, name, start, entry.file_size, packed, entry.CRC)
