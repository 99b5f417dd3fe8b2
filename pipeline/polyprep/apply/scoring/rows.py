"""A copy of some values of each stored row, laid out so that one row costs one small read."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.scoring.pages import PageFiles
from polyprep.core.sizes import MIB

PAGE_BYTES = 4096
FILE_BYTES = 16 * MIB
Source = Callable[[slice], NDArray[Any]]


class RowTable:
    """`source` reads a span of the `rows` from the store, where they lie column by column."""

    def __init__(
        self, place: Callable[[int], PageFiles], rows: int, like: NDArray[Any], source: Source
    ) -> None:
        """`place` says where its files are kept. `like` has the shape and the type of one row."""
        self._rows, self._like, self._source = rows, like, source
        self._page_rows = max(1, PAGE_BYTES // like.nbytes)
        self._file_pages = max(1, FILE_BYTES // (self._page_rows * like.nbytes))
        self._file_rows = self._file_pages * self._page_rows
        self.files = place(math.ceil(rows / self._file_rows))
        self.bytes, self.row_shape = rows * like.nbytes, like.shape

    def build(self, missing: list[int], spare_bytes: int) -> Iterator[int]:
        """Write the `missing` files, and yield each one's number.

        Several are read from the store at once, since every read takes whole chunks.
        """
        together = max(1, spare_bytes // (3 * self._file_rows * self._like.nbytes))
        for _, group in groupby(missing, lambda file: file // together):
            files = list(group)
            first, stop = files[0] * self._file_rows, (files[-1] + 1) * self._file_rows
            values = self._source(slice(first, min(stop, self._rows)))
            for file in files:
                start = file * self._file_rows - first
                self.files.write(file, self._paged(values[start : start + self._file_rows]))
                yield file
            del values

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Any rows, in the order given. A negative one, for an unseen node, is zeros."""
        like = self._like
        if (rows < 0).any():
            values = np.zeros((len(rows), *like.shape), like.dtype)
            values[rows >= 0] = self.read(rows[rows >= 0])
            return values
        pages, which = np.unique(rows // self._page_rows, return_inverse=True)
        data = b"".join(self.files.read(*divmod(page, self._file_pages)) for page in pages.tolist())
        found = np.frombuffer(data, like.dtype).reshape(len(pages), self._page_rows, *like.shape)
        return found[which, rows % self._page_rows]

    def _paged(self, values: NDArray[Any]) -> NDArray[Any]:
        count = math.ceil(len(values) / self._page_rows)
        padded = np.zeros((count * self._page_rows, *self._like.shape), self._like.dtype)
        padded[: len(values)] = values
        return padded.reshape(count, -1)
