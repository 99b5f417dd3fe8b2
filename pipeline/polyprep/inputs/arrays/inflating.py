"""Inflating a large member of a zip archive on several cores, with rapidgzip."""

import io
import struct
from contextvars import ContextVar
from typing import Any, BinaryIO

INFLATING_THREADS = ContextVar("inflating_threads", default=1)
"""How many threads each reader may use. The stage that reads sets it, and plans their memory."""
LEAST_BYTES = 2**30
_LEAST_THREADS = 4  # one of rapidgzip's is slower than ISA-L
_MOST_RATIO = 8  # above it, one core is fast enough, and inflated pieces could take any memory
_PIECE_BYTES = 4 * 2**20  # once inflated
_HEADER = b"\x1f\x8b\x08" + bytes(7)
ERRORS = ValueError, RuntimeError, OSError  # C++'s, as Python sees them


def gains_from_threads(size: int, deflated_size: int) -> bool:
    has_threads = INFLATING_THREADS.get() >= _LEAST_THREADS
    return has_threads and LEAST_BYTES <= size <= _MOST_RATIO * deflated_size


class AsGzip(io.RawIOBase):
    """Part of a file, between gzip's header and trailer, since rapidgzip guesses at bare deflate.

    An error in reading cannot pass through rapidgzip's threads, so it ends the data and is kept.
    """

    def __init__(self, file: BinaryIO, part: range, size: int, crc: int) -> None:
        """`size` and `crc` are those of the inflated bytes."""
        self._file, self._part, self._position = file, part, 0
        self._trailer = struct.pack("<II", crc, size % 2**32)
        self.error: OSError | None = None

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        end = len(_HEADER) + len(self._part) + len(self._trailer)
        self._position = (0, self._position, end)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        first, stop = self._position, self._position + size
        inside = [max(at - len(_HEADER), 0) for at in (first, stop)]
        after = [max(at - len(self._part), 0) for at in inside]
        wanted = self._part[slice(*inside)]
        try:
            self._file.seek(wanted.start)
            data = _HEADER[first:stop] + self._file.read(len(wanted)) + self._trailer[slice(*after)]
        except OSError as error:
            self.error, data = error, b""
        self._position += len(data)
        return data

    def inflated(self, ratio: float) -> Any:
        """A file that must be closed before Python exits, or its threads abort the process."""
        from rapidgzip import RapidgzipFile

        return RapidgzipFile(self, INFLATING_THREADS.get(), chunk_size=int(_PIECE_BYTES / ratio))
