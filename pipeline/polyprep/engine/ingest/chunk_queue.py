"""Writing chunks so that a task computes while they are uploaded."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from numpy.typing import NDArray

from polyprep.store.arrays import Index, Receipt, StoredArray
from polyprep.store.markers import Marker

_WRITERS = 4


class ChunkQueue:
    """Uploads a few chunks at a time, and writes local ones at once. Any thread may give it one."""

    def __init__(self) -> None:
        self._pool, self._room = ThreadPoolExecutor(_WRITERS), threading.Semaphore(_WRITERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def write(self, array: StoredArray, index: Index, values: NDArray[Any]) -> Future[Receipt]:
        """The caller may not change `values` afterwards."""
        if array.location.is_local:
            written = Future[Receipt]()
            written.set_result(array.write_chunk(index, values))
            return written
        self._room.acquire()
        written = self._pool.submit(array.write_chunk, index, values)
        written.add_done_callback(lambda _: self._room.release())
        return written

    def marker(self, unit: object, chunks: Iterable[Future[Receipt]], **facts: Any) -> Marker:
        """Wait for a unit's chunks."""
        return Marker(str(unit), [chunk.result() for chunk in chunks], facts)
