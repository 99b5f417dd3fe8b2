"""Flushing finished units to the disk behind the job, so that the next stage need not wait.

Until its chunks are on the disk, a unit's marker is only in this process's memory. The job goes on
as if the unit were done, and after a kill or a power cut it is made again.
"""

from collections.abc import Callable
from concurrent import futures
from pathlib import Path

from polyprep.core.files import Location, flush_folder

_THREADS = 8  # a disk takes several flushes at once much faster than in turn


class Flusher:
    """The units of one job that are on their way to the disk. They all lie under `root`."""

    def __init__(self, root: Location) -> None:
        self._root, self._pool = Path(root.url), futures.ThreadPoolExecutor(_THREADS, "flush")
        self._flushes: dict[Location, futures.Future[None]] = {}

    def add(
        self, marker: Location, text: bytes, files: list[Location], write: Callable[[], object]
    ) -> None:
        """Flush `files`, and then call `write`, which saves `text` as `marker`."""
        _WAITING[marker] = text
        self._flushes[marker] = self._pool.submit(self._flush, files, write)

    def finish(self, seconds: float | None = None) -> None:
        """Wait for the units, and raise the first error. Those not begun in time are dropped."""
        flushes, self._flushes = self._flushes, {}
        try:
            futures.wait(flushes.values(), seconds)
        finally:
            begun = [flush for flush in flushes.values() if not flush.cancel()]
            futures.wait(begun)
            for marker in flushes:
                _WAITING.pop(marker, None)
        for flush in begun:
            flush.result()

    def _flush(self, files: list[Location], write: Callable[[], object]) -> None:
        for file in files:
            file.flush()
        for folder in {folder for file in files for folder in Path(file.url).parents}:
            if folder.is_relative_to(self._root):
                flush_folder(folder)
        try:
            write()
        except FileNotFoundError:  # the job swept away half-written files at that moment
            write()


_WAITING: dict[Location, bytes] = {}


def waiting_text(marker: Location) -> bytes | None:
    """What `marker` will say, if this process is still flushing its unit."""
    return _WAITING.get(marker)


def waiting_names(folder: Location) -> set[str]:
    return {marker.name for marker in list(_WAITING) if marker.parent == folder}
