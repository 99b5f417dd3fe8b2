"""Reading the views of a model, a bounded span of rows at a time."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.sizes import MIB
from polyprep.store.views import View

ViewValues = dict[str, NDArray[Any]]  # by view, some rows as (rows, terms, channels)
NARROW_CHANNELS = 32  # up to here, each channel of a view is likely to count
SPAN_BYTES = 64 * MIB  # the least that is read from a store at once; two are held


@dataclass(frozen=True)
class Input:
    """The first `terms` of a view. A spectral view is read as stored, any other as its values."""

    view: View
    terms: int

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def dtype(self) -> str:
        return "float32" if self.view.polynomials is None else self.view.dtype

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.terms, self.view.channels

    @property
    def row_bytes(self) -> int:
        return self.terms * self.view.channels * np.dtype(self.dtype).itemsize

    def read(self, rows: Positions) -> NDArray[Any]:
        """Ascending `rows`, which may repeat. Adjacent ones are read as a slice, in one copy."""
        adjacent = rows[-1] - rows[0] == len(rows) - 1 and np.diff(rows).all()
        wanted = slice(rows[0], rows[-1] + 1) if adjacent else rows
        if self.view.polynomials is None:
            return self.view.read(rows=wanted)
        return self.view.read_stored(wanted, self.terms - 1)

    def read_spans(
        self, rows: Positions, most_bytes: int, threads: int = 1
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Ascending `rows` in pieces: each one's place in `rows`, and its values.

        As many pieces are read at once as `threads` and `most_bytes` allow.
        """
        chunk_rows, most = self.view.chunk_rows, max(1, most_bytes // self.row_bytes)
        waiting: deque[tuple[slice, Future[NDArray[Any]]]] = deque()
        with ThreadPoolExecutor(at_once := max(1, min(threads, most // chunk_rows))) as pool:
            for span in spans(rows, chunk_rows, most):
                waiting.append((span, pool.submit(self.read, rows[span])))
                if len(waiting) == at_once:
                    yield waiting[0][0], waiting.popleft()[1].result()
            while waiting:
                yield waiting[0][0], waiting.popleft()[1].result()


def spans(rows: Positions | range, chunk_rows: int, most: int) -> Iterator[slice]:
    """Ascending `rows` in pieces of up to `most`, cut where chunks end.

    Each piece reads its whole chunk, so `most` should be as large as memory allows.
    """
    start = 0
    while start < len(rows):
        chunk_end = (rows[start] // chunk_rows + 1) * chunk_rows
        stop = min(bisect_left(rows, chunk_end), start + most)
        yield slice(start, stop)
        start = stop


def span_bytes(spare: int) -> int:
    """How much to read at once, with `spare` bytes of memory to spare."""
    return SPAN_BYTES + spare // 4
