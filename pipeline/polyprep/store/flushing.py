"""Flushing chunks to the disk in the background, so that no thread that computes waits for it.

Whatever says that chunks are there, a marker or a checkpoint, is written after their flushes. Most
tasks wait for that. A task that copies the input leaves it to a `MarkerQueue`, and the job goes on
as if its units were done. After a kill or a power cut, those without a marker are made again.
"""

import os
from collections.abc import Callable, Iterable
from concurrent import futures
from functools import cache
from pathlib import Path

from polyprep.core.files import Location, flush_folder

_THREADS = 8  # a disk takes several flushes at once much faster than in turn
_FLUSHES: dict[Location, futures.Future[None]] = {}
_WAITING: dict[Location, bytes] = {}


@cache
def _flushing_threads(process: int) -> futures.ThreadPoolExecutor:
    """One pool for each process, since a forked one does not have its parent's threads."""
    return futures.ThreadPoolExecutor(_THREADS, "flush")


def start_flush(file: Location) -> None:
    """Begin to make `file`, which was written with `durable=False`, survive a power cut."""
    if file.is_local:
        _FLUSHES[file] = _flushing_threads(os.getpid()).submit(file.flush)


def await_flushes(files: Iterable[Location], depth: int = 3) -> None:
    """Finish the flushes that this process began of `files`, and raise the first error.

    A new name is safe only once its folder is flushed too. So that is done for `depth` folders
    above each file: for a chunk, its array's, its stage's, and the one that lists the stage.
    """
    folders = set[Path]()
    for file in files:
        if (flush := _FLUSHES.get(file)) is None:
            continue
        if flush.cancel():  # it has not started, and may be far back in the queue
            file.flush()
        else:
            flush.result()
        _FLUSHES.pop(file, None)
        folders.update(Path(file.url).parents[:depth])
    for folder in folders:
        flush_folder(folder)


def cancel_flushes() -> None:
    """Drop the queue, which Python would wait for at exit. `await_flushes` still does its own."""
    for flush in list(_FLUSHES.values()):
        flush.cancel()


class MarkerQueue:
    """The markers of one job that wait for their chunks. This process already reads them."""

    def __init__(self) -> None:
        self._pool = futures.ThreadPoolExecutor(_THREADS, "mark")
        self._writes: dict[Location, futures.Future[None]] = {}

    def add(self, marker: Location, text: bytes, write: Callable[[], None]) -> None:
        """`write` waits for the unit's chunks, and then saves `text` as `marker`."""

        def write_despite_sweeping() -> None:
            try:
                write()
            except FileNotFoundError:  # the job swept away half-written files at that moment
                write()

        _WAITING[marker] = text
        self._writes[marker] = self._pool.submit(write_despite_sweeping)

    def finish(self, seconds: float | None = None) -> None:
        """Wait for the markers, and raise the first error. Those not begun in time are dropped."""
        writes, self._writes = self._writes, {}
        try:
            futures.wait(writes.values(), seconds)
        finally:
            begun = [write for write in writes.values() if not write.cancel()]
            futures.wait(begun)
            for marker in writes:
                _WAITING.pop(marker, None)
        for write in begun:
            write.result()


def waiting_text(marker: Location) -> bytes | None:
    """What `marker` will say, if this process is still flushing its unit."""
    return _WAITING.get(marker)


def waiting_names(folder: Location) -> set[str]:
    return {marker.name for marker in list(_WAITING) if marker.parent == folder}
