"""Cutting a stream's batches, whatever their sizes, at the stages' own boundaries."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError

Columns = Sequence[NDArray[Any] | None]


class BatchCutter:
    """Reads batches, each a tuple of arrays with equally many rows, from position `start`."""

    def __init__(self, name: str, batches: Iterable[Columns], start: int = 0) -> None:
        self._name, self._batches, self.position = name, iter(batches), start
        self._rest: list[Any] = [()]

    def take(self, start: int, stop: int) -> Iterator[list[Any]]:
        """Rows `start` to `stop`, in pieces. Rows before `start` are read and dropped."""
        for _ in self._until(start):
            pass
        yield from self._until(stop)

    def fill(self, out: NDArray[Any], start: int) -> NDArray[Any]:
        """Copy rows of a one-array stream into `out`."""
        at = 0
        for (piece,) in self.take(start, start + len(out)):
            out[at : at + len(piece)] = piece
            at += len(piece)
        return out

    def finish(self) -> None:
        """Let the stream end, which is when an archive checks its checksum."""
        for _ in self._batches:
            pass

    def _until(self, stop: int) -> Iterator[list[Any]]:
        while self.position < stop:
            if not len(self._rest[0]):
                self._rest = list(next(self._batches, ()))
            if not self._rest:
                raise InputError(f"{self._name} ends early, after {self.position:,} rows.")
            count = min(len(self._rest[0]), stop - self.position)
            piece = [None if part is None else part[:count] for part in self._rest]
            self._rest = [None if part is None else part[count:] for part in self._rest]
            self.position += count
            yield piece


def row_cutter(name: str, batches: Iterable[NDArray[Any]], start: int = 0) -> BatchCutter:
    return BatchCutter(name, ((np.asarray(batch),) for batch in batches), start)
