"""Writing chunks so that a task computes while the disk flushes."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from numpy.typing import NDArray

from polyprep.store.arrays import Index, Receipt, StoredArray
from polyprep.store.markers import Marker

_WRITERS = 4


class ChunkQueue:
    """Writes and flushes a few chunks at a time, in the background. Any thread may give it one.

    With `defers_flush` a chunk is only handed to the operating system, and its marker says so.
    """

    def __init__(self, defers_flush: bool) -> None:
        self._defers_flush = defers_flush
        self._pool, self._room = ThreadPoolExecutor(_WRITERS), threading.Semaphore(_WRITERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def write(self, array: StoredArray, index: Index, values: NDArray[Any]) -> Future[Receipt]:
        """The caller may not change `values` afterwards."""
        if self._defers_flush:
            written = Future[Receipt]()
            written.set_result(array.write_chunk(index, values, durable=False))
            return written
        self._room.acquire()
        written = self._pool.submit(array.write_chunk, index, values)
        written.add_done_callback(lambda _: self._room.release())
        return written

    def marker(self, unit: object, chunks: Iterable[Future[Receipt]], **facts: Any) -> Marker:
        """Wait for a unit's chunks."""
        files = [chunk.result() for chunk in chunks]
        return Marker(str(unit), files, facts, is_flushed=not self._defers_flush)
