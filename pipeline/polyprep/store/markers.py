"""Which units of a stage are done.

A unit's marker is written after its chunks, and lists them with their sizes and checksums. The
marker `complete` is written last, and names all the stage's units.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import PARTIAL, Location
from polyprep.store.arrays import (
    METADATA,
    Receipt,
    StoredArray,
    checksum,
    damaged,
    read_checked,
    write_checked,
    write_groups,
)
from polyprep.store.flushing import MarkerQueue, await_flushes, waiting_names, waiting_text

COMPLETE = "complete"


@dataclass(frozen=True)
class Marker:
    unit: str
    files: list[Receipt]
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Markers:
    """The markers of the stage that writes to `folder`."""

    folder: Location
    durable: bool = True

    def names(self) -> set[str]:
        files = waiting_names(self.folder / "done").union((self.folder / "done").children())
        return {name for name in files if name != METADATA and not name.endswith(PARTIAL)}

    def write(self, marker: Marker, queue: MarkerQueue | None = None) -> None:
        """Once the unit's files are on the disk. With a `queue`, that is the one to wait."""
        text = json.dumps({"files": marker.files, "facts": marker.facts}).encode()

        def write() -> None:
            await_flushes(self.folder / receipt.name for receipt in marker.files)
            write_checked(self._file(marker.unit), text, self.durable)

        if queue is None:
            write()
        else:
            queue.add(self._file(marker.unit), text, write)

    def read(self, unit: str) -> Marker | None:
        file = self._file(unit)
        try:
            record = json.loads(waiting_text(file) or read_checked(file).tobytes())
        except DamagedStoreError:
            return None
        return Marker(unit, [Receipt(*file) for file in record["files"]], record["facts"])

    def remove(self, unit: str) -> None:
        self._file(unit).remove()

    def done(self) -> dict[str, Marker]:
        """The units whose marker exists and whose files are in place."""
        in_place, markers = receipt_check(self.folder), filter(None, map(self.read, self.names()))
        return {marker.unit: marker for marker in markers if all(map(in_place, marker.files))}

    def open(self, name: str) -> StoredArray:
        """One of the finished stage's arrays."""
        complete, file = self.read(COMPLETE), self.folder / name / METADATA
        metadata = _read_metadata(file)
        written = Receipt(f"{name}/{METADATA}", len(metadata), checksum(metadata))
        if complete is None or written not in complete.files:
            raise damaged(file, "is missing, or is not what was written")
        return StoredArray.parse(self.folder / name, metadata)

    def missing(self, count: int) -> list[int]:
        """Which of the units numbered 0 to `count` - 1 are not done."""
        done = self.done()
        return [unit for unit in range(count) if str(unit) not in done]

    def finished(self) -> dict[str, Any] | None:
        """The stage's facts, if all of it is done."""
        done = self.done()
        if COMPLETE in done and set(done[COMPLETE].facts["units"]) <= set(done):
            return done[COMPLETE].facts
        return None

    def finish(self, units: Iterable[str], arrays: Iterable[StoredArray], **facts: Any) -> None:
        files = [array.describe() for array in arrays]
        write_groups([self.folder, self.folder / "done"])  # xarray warns of any other folder
        self.write(Marker(COMPLETE, files, {"units": list(units), **facts}))

    def disown(self, file: str) -> None:
        """Mark the unit that wrote the damaged `file` as not done."""
        name = file.removeprefix(f"{self.folder}/")
        for marker in filter(None, map(self.read, self.names())):
            if any(receipt.name == name for receipt in marker.files):
                self.remove(marker.unit)

    def _file(self, unit: str) -> Location:
        return self.folder / "done" / unit


def receipt_check(folder: Location) -> Callable[[Receipt], bool]:
    """A quick test of files under `folder`: by size, or by checksum where they carry none."""
    listing = cache(lambda array: (folder / array).sizes())

    def in_place(receipt: Receipt) -> bool:
        array, name = receipt.name.split("/")
        if name == METADATA:
            return checksum(_read_metadata(folder / receipt.name)) == receipt.checksum
        return bool(listing(array).get(name) == receipt.size)

    return in_place


def _read_metadata(file: Location) -> bytes:
    try:
        return file.read()
    except FileNotFoundError:
        return b""
