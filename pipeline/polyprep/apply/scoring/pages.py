"""Files of small pages that each carry a checksum, so that one page can be read and trusted alone.

A store's own chunks have one checksum for megabytes, which suits streaming and not look-ups.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.store.arrays import CHECKSUM_BYTES, Receipt, checksum
from polyprep.store.markers import Marker, Markers


class PageFiles:
    """The numbered files in `folder`. Each is written whole, and then marked as done."""

    def __init__(self, folder: Location, count: int) -> None:
        self.folder, self.count, self._markers = folder, count, Markers(folder)
        self._page_bytes: dict[int, int] = {}

    def missing(self) -> list[int]:
        """The files that are still to be written. Call this before `read`."""
        done = self._markers.done()
        self._page_bytes |= {int(file): marker.facts["page_bytes"] for file, marker in done.items()}
        return [file for file in range(self.count) if str(file) not in done]

    def write(self, file: int, pages: NDArray[np.generic]) -> None:
        """`pages` is an array of any type, with one page along its first axis."""
        data = np.ascontiguousarray(pages).reshape(len(pages), -1).view(np.uint8)
        sums = np.fromiter(map(checksum, data), "<u4", len(data))
        whole = np.hstack([data, sums[:, None].view(np.uint8)]).ravel()
        self._path(file).write(whole)
        receipt = Receipt(f"pages/{file}", len(whole), checksum(whole))
        self._markers.write(Marker(str(file), [receipt], {"page_bytes": data.shape[1]}))
        self._page_bytes[file] = data.shape[1]

    def read(self, file: int, page: int) -> bytes:
        size = self._page_bytes[file] + CHECKSUM_BYTES
        try:
            raw = self._path(file).read(page * size, (page + 1) * size)
        except FileNotFoundError:
            raise self._damaged(file, "is missing") from None
        data, trailer = raw[:-CHECKSUM_BYTES], raw[-CHECKSUM_BYTES:]
        if len(raw) != size or checksum(data) != int.from_bytes(trailer, "little"):
            raise self._damaged(file, "fails its checksum")
        return data

    def _path(self, file: int) -> Location:
        return self.folder / f"pages/{file}"

    def _damaged(self, file: int, fault: str) -> DamagedStoreError:
        with suppress(OSError):  # a service may have no right to write here
            self._markers.remove(str(file))
        return DamagedStoreError(
            f"{self._path(file)} {fault}. Call `load_run` again, with the right to write there, "
            "which makes it again from the store.",
            self._path(file).url,
        )
