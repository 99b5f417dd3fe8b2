"""Serving batches of rows that do not fit in memory, from a shuffled copy on disk."""

import io
import os
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Positions
from polyprep.core.errors import PolyprepError
from polyprep.core.files import PARTIAL, remove_partials
from polyprep.core.outputs import require_disk
from polyprep.models.batches.rows import Batch, RowRequest, RowSource
from polyprep.models.batches.sampler import Sampler, Spans


class ScratchFile:
    """It has no name, so even kill -9 leaves nothing."""

    def __init__(self, folder: Path) -> None:
        self._file: Any = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def opened(self) -> io.FileIO:
        return self._file  # type: ignore[no-any-return]

    def close(self) -> None:
        self._file.close()


class SharedScratchFile(ScratchFile):
    """It has a name, by which each worker process opens it for itself.

    The process that made it removes it. After a kill, the next one in that folder does.
    """

    def __init__(self, folder: Path) -> None:
        remove_partials(stem := folder.absolute() / "polyprep-rows")
        self._path = Path(f"{stem}.{os.getpid()}-{uuid.uuid4().hex}{PARTIAL}")
        self._path.touch(0o600)
        self._files: dict[int, io.FileIO] = {}
        self._remove = weakref.finalize(self, _remove, self._path, self._files, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {"_path": self._path, "_files": {}, "_remove": None}

    def opened(self) -> io.FileIO:
        if os.getpid() not in self._files:
            self._files[os.getpid()] = io.FileIO(self._path, "r+")
        return self._files[os.getpid()]

    def close(self) -> None:
        if self._remove is not None:
            self._remove()


def _remove(path: Path, files: dict[int, io.FileIO], maker: int) -> None:
    if os.getpid() == maker:
        for file in files.values():
            file.close()
        path.unlink(missing_ok=True)


class StreamedRows(RowSource):
    """The copy holds the sampler's spans in order, and within a span one input after another. So
    a span is one stretch of the disk, however many inputs there are."""

    def __init__(
        self,
        request: RowRequest,
        device: torch.device,
        scratch: Path,
        kind: type[ScratchFile] = ScratchFile,
    ) -> None:
        super().__init__(request, device)
        way_out = "Choose another --scratch, raise --memory, or lower --order."
        require_disk(scratch, request.bytes, "A copy of the rows, to stream from,", way_out)
        scratch.mkdir(parents=True, exist_ok=True)
        self.file = kind(scratch)
        self._layout: list[Positions] = []

    def prepare(self, sampler: Sampler) -> None:
        spans = chain(sampler.blocks, *sampler.valid, *sampler.test)
        cuts = np.array([0, *(span.stop for span in spans)])
        if self._layout and all(map(np.array_equal, self._layout, (sampler.order, cuts))):
            return
        self._layout, places = [], np.full(len(self.request.rows), -1)
        places[sampler.order] = np.arange(len(sampler.order))
        for number, span, values in self.request.read():
            self._write(number, values, places[span], cuts)
        self._layout = [sampler.order, cuts]

    def batches(self, sampler: Sampler, plan: list[Spans]) -> Iterator[Batch]:
        return self._prefetched(sampler, plan, self._read)

    def close(self) -> None:
        self._buffers = []
        self.file.close()

    def _write(self, number: int, values: NDArray[Any], places: Positions, cuts: Positions) -> None:
        """Spans are sorted within, so the rows of one span go out in one write."""
        chosen = np.argsort(places)[np.count_nonzero(places < 0) :]
        places = places[chosen]
        span = np.searchsorted(cuts, places, "right") - 1
        widths = [source.row_bytes for source in self.request.inputs]
        first, rows, width = cuts[span], np.diff(cuts)[span], widths[number]
        offsets = first * sum(widths) + rows * sum(widths[:number]) + (places - first) * width
        starts = np.flatnonzero(np.diff(offsets, prepend=-2 * width) != width).tolist()
        file = self.file.opened()
        for start, stop in pairwise([*starts, len(chosen)]):
            file.seek(int(offsets[start]))
            _transfer(file.write, values[chosen[start:stop]])

    def _read(self, batch: Spans, buffers: list[Tensor]) -> None:
        file, arrays = self.file.opened(), [buffer.numpy() for buffer in buffers]
        ends = pairwise(accumulate((span.stop - span.start for span in batch), initial=0))
        for span, (start, stop) in zip(batch, ends, strict=True):
            file.seek(span.start * self.request.row_bytes)
            for array in arrays:
                _transfer(file.readinto, array[start:stop])


def _transfer(move: Any, values: NDArray[Any]) -> None:
    data = values.reshape(-1).view(np.uint8)
    while len(data):
        if not (moved := move(data)):
            raise PolyprepError("The copy of the rows in --scratch was cut short. Run again.")
        data = data[moved:]
