"""A matrix as the GPU takes it: slabs of chunks, each with a table of the segments to sum.

A segment is a whole short row, or a run of a long one, so a hub is shared among thread blocks.
Short rows are ordered by length, so that the threads of a block finish together. A chunk's last
row counts as long, since it may run on into the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.views.backends import plan
from polyprep.views.backends.interface import Backend
from polyprep.views.backends.matrix import Chunk, Matrix, ranges
from polyprep.views.kernels.lanczos import RUN

Table = NDArray[np.uint32]  # a row for each segment: its start, its length and its row


class SlabLayout(NamedTuple):
    """How a slab's entries are summed. It is small, so it stays on the card even if they stream."""

    table: torch.Tensor  # the runs, in the order of their entries, and then the short rows
    runs: int
    long_rows: torch.Tensor  # the first is the last row of the slabs before
    bounds: torch.Tensor  # where each long row's runs begin, and where the last ends
    has_earlier_row: bool
    is_last: bool


class Slab(NamedTuple):
    neighbors: torch.Tensor
    weights: torch.Tensor | None
    layout: SlabLayout
    entries: int  # of the whole matrix, before any rows were left out


class _Segments(NamedTuple):
    """One chunk's part of a slab's table."""

    runs: Table
    short_rows: Table
    long_rows: Positions
    first_runs: Positions  # of each long row
    first_row: int


def _segments(chunk: Chunk, base: int) -> _Segments:
    """`base` is where the chunk's entries lie in its slab.

    One chunk of a sparse relation may have nearly all the rows, so their arrays are kept narrow.
    """
    lengths = np.insert(chunk.counts, 0, chunk.head)
    lengths[-1] = len(chunk.neighbors) - lengths[:-1].sum()
    starts = base + np.cumsum(lengths, dtype=np.uint32) - lengths
    is_long = lengths > RUN
    is_long[[0, -1]] = True
    long, short = np.flatnonzero(is_long), np.flatnonzero(~is_long).astype(np.uint32)
    short = short[np.argsort((RUN - lengths[short]).astype(np.uint16), kind="stable")]
    counts = -(-lengths[long].astype(np.int64) // RUN)
    owner, skipped = np.repeat(long, counts), RUN * ranges(np.zeros_like(counts), counts)
    runs = starts[owner] + skipped, np.minimum(lengths[owner] - skipped, RUN), owner
    return _Segments(
        np.stack(runs, axis=1).astype(np.uint32),
        np.stack([starts[short], lengths[short], short - 1 + chunk.first_row], axis=1),
        long[1:] - 1 + chunk.first_row,
        np.cumsum(counts)[:-1],
        chunk.first_row,
    )


class SlabReader:
    """Reads slabs into pinned memory, and copies each while the kernel works on the one before."""

    def __init__(self, backend: Backend, device: torch.device, hold: bool) -> None:
        """`hold` keeps a matrix on the card once it has been read whole."""
        self._backend, self._device, self._hold = backend, device, hold
        self._on_card = device.type == "cuda"
        self._copying = torch.cuda.Stream() if self._on_card else None
        self._layouts: dict[tuple[Matrix, range], SlabLayout] = {}
        self.held: dict[Matrix, list[Slab]] = {}

    def close(self) -> None:
        self._layouts.clear()
        self.held.clear()

    def slabs(self, matrix: Matrix, rows: Positions | None) -> Iterator[Slab]:
        """With `rows`, those of the matrix that has only these rows."""
        if rows is None and matrix in self.held:
            yield from self.held[matrix]
            return
        kept = []
        for first in range(0, matrix.chunks, plan.SLAB_CHUNKS):
            slab = self._read(matrix, range(matrix.chunks)[first:][: plan.SLAB_CHUNKS], rows)
            if self._copying is not None:
                # The caller still has the slab before, whose memory is free after this wait.
                torch.cuda.current_stream().synchronize()
                torch.cuda.current_stream().wait_stream(self._copying)
            if self._hold and rows is None:
                kept.append(slab)
            yield slab
        if self._on_card:
            torch.cuda.current_stream().synchronize()
        if kept:
            self.held[matrix] = kept

    def _read(self, matrix: Matrix, numbers: range, rows: Positions | None) -> Slab:
        entries = sum(map(matrix.size, numbers))
        neighbors = self._pinned(entries, torch.int32)
        weights = self._pinned(entries, torch.float32) if matrix.weighted else None
        layout = self._layouts.get((matrix, numbers)) if rows is None else None

        def read(number: int) -> _Segments | None:
            chunk, base = matrix.chunk(number, rows), (number - numbers[0]) * matrix.chunk_entries
            place = slice(base, base + len(chunk.neighbors))
            neighbors.numpy()[place] = chunk.neighbors.view(np.int32)
            if weights is not None:
                weights.numpy()[place] = chunk.weights
            return None if layout else _segments(chunk, base)

        parts = list(filter(None, self._backend.map(read, numbers)))
        layout = layout or self._lay_out(parts, is_last=numbers.stop == matrix.chunks)
        if rows is None:
            self._layouts[matrix, numbers] = layout
        on_card = None if weights is None else self._upload(weights)
        return Slab(self._upload(neighbors), on_card, layout, entries)

    def _lay_out(self, parts: list[_Segments], is_last: bool) -> SlabLayout:
        ends = np.cumsum([len(part.runs) for part in parts])
        bounds = [p.first_runs + end - len(p.runs) for p, end in zip(parts, ends, strict=True)]
        long_rows = [np.array([parts[0].first_row - 1]), *(part.long_rows for part in parts)]
        return SlabLayout(
            self._joined([part.runs for part in parts] + [part.short_rows for part in parts]),
            int(ends[-1]),
            self._joined(long_rows),
            self._joined([np.array([0]), *bounds, ends[-1:]]),
            parts[0].first_row > 0,
            is_last,
        )

    def _pinned(self, size: int, dtype: torch.dtype) -> torch.Tensor:
        """torch keeps such buffers, and hands one out again when its copy has ended."""
        return torch.empty(size, dtype=dtype, pin_memory=self._on_card)

    def _joined(self, arrays: Sequence[NDArray[np.integer]]) -> torch.Tensor:
        joined = self._pinned(sum(array.size for array in arrays), torch.int32)
        flat = [array.ravel() for array in arrays]
        np.concatenate(flat, out=joined.numpy().view(np.uint32), casting="unsafe")
        return self._upload(joined)

    def _upload(self, pinned: torch.Tensor) -> torch.Tensor:
        with torch.cuda.stream(self._copying):
            return pinned.to(self._device, non_blocking=True)
