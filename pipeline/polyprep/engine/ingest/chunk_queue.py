"""Writing chunks in the background, so that a task computes while the disk flushes."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from numpy.typing import NDArray

from polyprep.core.sizes import MIB
from polyprep.store.arrays import Index, Receipt, StoredArray

QUEUED_BYTES = 16 * MIB
_WRITERS = 4


class ChunkQueue:
    """Holds at most `QUEUED_BYTES`, or one chunk if that is more."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_WRITERS)
        self._queued: deque[tuple[Future[Receipt], int]] = deque()
        self._written: list[Receipt] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def write(self, array: StoredArray, index: Index, values: NDArray[Any]) -> None:
        """The caller may not change `values` afterwards."""
        self._wait_until(QUEUED_BYTES - values.nbytes)
        self._queued.append((self._pool.submit(array.write_chunk, index, values), values.nbytes))

    def finish(self) -> list[Receipt]:
        """Wait for the chunks given since the last call, and return their receipts in order."""
        self._wait_until(-1)
        written, self._written = self._written, []
        return written

    def _wait_until(self, most_bytes: int) -> None:
        while self._queued and sum(size for _, size in self._queued) > most_bytes:
            self._written.append(self._queued.popleft()[0].result())
