"""Cutting a stream's batches at the stages' own boundaries, and sharing the parts among threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.inflating import INFLATING_THREADS

Columns = Sequence[NDArray[Any] | None]
Item = TypeVar("Item")
Result = TypeVar("Result")


class BatchCutter:
    """Reads batches, each a tuple of arrays with equally many rows, from position `start`."""

    def __init__(
        self, name: str, batches: Iterable[Columns], start: int = 0, inflating_threads: int = 1
    ) -> None:
        """With more than one of `inflating_threads`, use it in a `with`, which ends them."""
        self._name, self._batches, self.position = name, iter(batches), start
        self._rest: list[Any] = [()]
        self._context = copy_context()
        self._context.run(INFLATING_THREADS.set, inflating_threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._batches, Generator):
            self._batches.close()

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
                self._rest = list(self._context.run(next, self._batches, ()))
            if not self._rest:
                raise InputError(f"{self._name} ends early, after {self.position:,} rows.")
            count = min(len(self._rest[0]), stop - self.position)
            piece = [None if part is None else part[:count] for part in self._rest]
            self._rest = [None if part is None else part[count:] for part in self._rest]
            self.position += count
            yield piece


def row_cutter(
    name: str, batches: Iterable[NDArray[Any]], start: int = 0, inflating_threads: int = 1
) -> BatchCutter:
    return BatchCutter(name, ((np.asarray(batch),) for batch in batches), start, inflating_threads)


def in_order(
    function: Callable[[Item], Result], items: Generator[Item, None, None], at_once: int
) -> Generator[Result, None, None]:
    """`map`, on threads. At most `at_once` items exist at a time, the one being read included."""
    with closing(items), ThreadPoolExecutor(at_once) as pool:
        if at_once == 1:
            yield from map(function, items)
        running = deque[Future[Result]]()
        for item in items:
            running.append(pool.submit(function, item))
            del item
            while running and (len(running) >= at_once or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
