"""A stored matrix, opened for multiplying: its rows' lengths in memory, and its entries in chunks.

Chunks are cut by entries, not rows, so a hub costs no more memory than other rows and is shared
among the threads.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions, Singles
from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.store.arrays import CHECKSUM_BYTES, StoredArray, damaged
from polyprep.store.matrices import GraphArrays
from polyprep.views.kernels.lanczos import Numbers

Entries = tuple[NDArray[np.uint32], Singles | None]


class Chunk(NamedTuple):
    """Some consecutive entries. The last row that starts among them may run on into later ones."""

    neighbors: NDArray[np.uint32]
    weights: Singles | None
    head: int  # how many of the first entries belong to a row that started earlier
    first_row: int  # where, in the result, the rows that start here begin
    counts: NDArray[np.uint32]  # those rows' entries, including any in later chunks
    degrees: Numbers

    @property
    def last_row(self) -> int:
        return self.first_row + len(self.counts) - 1

    def entries_from(self, entry: int) -> Entries:
        return self.neighbors[entry:], None if self.weights is None else self.weights[entry:]

    def entries_of(self, rows: Positions, head: int) -> Entries:
        """A copy of the first `head` entries, and then of those of `rows`, which count from 0."""
        counts = self.counts[rows]
        starts = self.head + np.cumsum(self.counts, dtype=np.int64)[rows] - counts
        lengths = np.minimum(counts, len(self.neighbors) - starts)
        places = ranges(np.r_[0, starts], np.r_[head, lengths])
        return self.neighbors[places], None if self.weights is None else self.weights[places]


class Matrix:
    def __init__(self, arrays: GraphArrays, cache: Location | None, hold: bool) -> None:
        """`cache` is a local folder for a copy of a remote matrix. `hold` keeps what is read."""
        self._arrays, self._cache = arrays, cache
        self._held: dict[int, Entries] | None = {} if hold else None
        self.rows, self.columns = arrays.offsets.shape[0] - 1, arrays.columns
        self.entries, self.chunk_entries = arrays.neighbors.shape[0], arrays.neighbors.chunks[0]
        self.chunks, self.weighted = max(arrays.neighbors.count(), 1), arrays.weights is not None
        self._subset: Positions | None = None
        self._subset_chunks: dict[int, Chunk] = {}
        self._subset_room, self._subset_lock = 0, threading.Lock()
        self._read_offsets()
        self.degrees: Numbers = self.counts if arrays.degrees is None else arrays.degrees.read()

    def size(self, number: int) -> int:
        """How many entries a chunk has."""
        return min(self.chunk_entries, self.entries - number * self.chunk_entries)

    def chunk(self, number: int, rows: Positions | None = None) -> Chunk:
        """A chunk, valid until this thread asks for another.

        With `rows`, it is that of the matrix which has only those rows.
        """
        if rows is None:
            first, head, counts, degrees = self._rows_of(number)
            return Chunk(*self._entries(number), head, first, counts, degrees)
        if rows is not self._subset:
            return self._of_subset(number, rows)
        if (chunk := self._subset_chunks.get(number)) is None:
            chunk = self._of_subset(number, rows)
            size = sum(part.nbytes for part in chunk if isinstance(part, np.ndarray))
            with self._subset_lock:
                if size <= self._subset_room:
                    self._subset_chunks[number] = chunk
                    self._subset_room -= size
        return chunk

    def hold(self) -> None:
        """Keep what is read from now on."""
        self._held = {}

    def hold_subset(self, rows: Positions, room_bytes: int) -> None:
        """Keep the chunks of these very `rows`, as far as the room goes, for later passes."""
        self._subset, self._subset_room = rows, room_bytes

    def _rows_of(self, number: int) -> tuple[int, int, NDArray[np.uint32], Numbers]:
        """A chunk's `first_row`, `head`, `counts` and `degrees`."""
        first, stop = self._first_rows[number : number + 2]
        head = min(self._first_entries[number] - number * self.chunk_entries, self.size(number))
        return first, head, self.counts[first:stop], self.degrees[first:stop]

    def _of_subset(self, number: int, rows: Positions) -> Chunk:
        first, head, counts, degrees = self._rows_of(number)
        low, high = np.searchsorted(rows, [first, first + len(counts)]).tolist()
        kept, continues = rows[low:high] - first, low > 0 and rows[low - 1] == first - 1
        head *= int(continues)
        entries = np.empty(0, np.uint32), np.empty(0, np.float32) if self.weighted else None
        if head or len(kept):
            entries = self.chunk(number).entries_of(kept, head)
        return Chunk(*entries, head, low, counts[kept], degrees[kept])

    def _entries(self, number: int) -> Entries:
        if self._held is not None and number in self._held:
            return self._held[number]
        neighbors, *weights = (self._read(array, number) for array in self._arrays.per_entry)
        if len(neighbors) and neighbors.max() >= self.columns:
            raise damaged(self._arrays.neighbors.file((number,)), "belongs to another graph")
        entries = neighbors, weights[0] if weights else None
        if self._held is not None:
            self._held[number] = entries
        return entries

    def _read(self, array: StoredArray, number: int) -> NDArray[Any]:
        if not self.entries:
            return np.empty(0, array.dtype)
        name, size = array.location.name, 4 * array.chunks[0] + CHECKSUM_BYTES + 1
        buffer = np.empty(size, np.uint8) if self._held is not None else _buffer(name, size)
        if self._cache is None:
            return array.read_chunk((number,), buffer)
        copy = array.at(self._cache / name)
        try:
            return copy.read_chunk((number,), buffer)
        except DamagedStoreError:
            values = array.read_chunk((number,), buffer)
            copy.write_chunk((number,), values, durable=False)
            return values

    def _read_offsets(self) -> None:
        """Keep each row's length, and for each chunk the first row and entry that start in it."""
        offsets, starts = self._arrays.offsets, np.arange(self.chunks) * self.chunk_entries
        counts, last = np.empty(self.rows + 1, np.uint32), 0
        self._first_rows: list[int] = []
        self._first_entries: list[int] = []
        for chunk in range(offsets.count()):
            values, span = offsets.read_chunk((chunk,)), offsets.span(chunk)
            steps = np.diff(values, prepend=last)
            if steps.min() < 0 or values[-1] > self.entries:
                raise damaged(offsets.file((chunk,)), "belongs to another graph")
            counts[span], last = steps, values[-1]
            waiting = starts[len(self._first_rows) :]
            places = np.searchsorted(values, waiting[waiting <= last])
            self._first_rows += (span.start + places).tolist()
            self._first_entries += values[places].tolist()
        self._first_rows.append(self.rows)
        self._first_entries.append(self.entries)
        self.counts = counts[1:]


_BUFFERS = threading.local()


def _buffer(name: str, size: int) -> NDArray[np.uint8]:
    """This thread's buffer for arrays of that name, which all open matrices share."""
    buffers: dict[str, NDArray[np.uint8]] = vars(_BUFFERS)
    if len(buffers.get(name, ())) < size:
        buffers[name] = np.empty(size, np.uint8)
    return buffers[name][:size]


def ranges(starts: Positions, lengths: Positions) -> Positions:
    """The positions in some ranges, one range after another."""
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.asarray(shifts + np.arange(lengths.sum()))
