"""One channel block, from its features to its stored chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.arrays import StoredArray
from polyprep.store.tasks import Watch
from polyprep.views.backends.interface import Backend, Block, Matrix, spans
from polyprep.views.kernels.lanczos import Numbers
from polyprep.views.signals.signal import SignalRows
from polyprep.views.spectral.checkpoints import Checkpoints, Strip
from polyprep.views.spectral.recurrence import BlockRecurrence

_PART_VALUES = 2**20  # loaded in one call: on smaller parts, threads mostly wait for the GIL


@dataclass(frozen=True, kw_only=True)
class BasisRequest:
    """What to compute for every channel."""

    signal: SignalRows
    order: int
    reorthogonalize: bool
    index: StoredArray | None  # the kept nodes; None is all
    favard: Floats | None = None  # as `BlockRecurrence` takes `given`, with a column each channel
    filters: Floats | None = None  # (S, order+1, channels): keep these sums of the hops instead


class BlockRun:
    def __init__(
        self,
        request: BasisRequest,
        backend: Backend,
        graph: Matrix,
        blocks: list[Block],
        strips: list[Strip],
        watch: Watch,
    ) -> None:
        """`blocks` are zeros: the recurrence's vectors, and then a sum for each filter."""
        self._request, self._backend, self._graph = request, backend, graph
        self._strips, self._watch = strips, watch
        self._width = strips[-1].columns.stop
        given = None if request.favard is None else self._by_column(request.favard, padding=1)
        filters = request.filters
        self._filters = [] if filters is None else list(self._by_column(filters, padding=0))
        held = len(blocks) - len(self._filters)
        vectors, self._sums = blocks[:held], blocks[held:]
        self._recurrence = BlockRecurrence(
            backend, graph, vectors, request.order, request.reorthogonalize, given
        )
        self._writes: list[Iterator[None]] = []

    def run(self, checkpoints: int, checkpoint_seconds: float | None) -> Floats:
        """Write every strip's chunks, and return the recurrence's state."""
        recurrence, order = self._recurrence, self._request.order
        blocks = recurrence.blocks + self._sums
        saved = Checkpoints(self._backend, self._strips, blocks, recurrence.state)
        if (hop := saved.restore()) is None:
            self._start()
            self._keep(hop := 0)
        else:
            self._watch.restore(hop * self._graph.entries * self._width)
        for k in range(hop + 1, order + 1):
            self._watch.check()
            self._watch.detail = f"hop {k} of {order}"
            recurrence.step(k - 1)  # it only reads vector k-1, whose chunks are being written
            self._await_writes()
            self._keep(k)
            if checkpoints and k < order and saved.is_due(k, order, checkpoint_seconds):
                self._await_writes()
                saved.save(k, room_for_two=checkpoints > 1)
        for number, total in enumerate(self._sums):
            self._write(number, total)
        self._await_writes()
        return recurrence.state

    def _by_column(self, values: Floats, padding: float) -> Floats:
        """Per-channel values, arranged as the block's columns are."""
        out = np.full((*values.shape[:-1], self._width), padding, np.float64)
        for strip in self._strips:
            part = values[..., strip.channels]
            out[..., strip.columns][..., : part.shape[-1]] = part
        return out

    def _start(self) -> None:
        signal, watch = self._request.signal, self._watch
        spans, loaded = signal.spans, count(1)
        runs = _runs_of(self._strips, _PART_VALUES // (spans[0].stop - spans[0].start))
        transforms = [signal.transform(channels) for _, channels in runs]

        def parts(rows: slice) -> Iterator[tuple[int, Numbers, Floats, Floats]]:
            for (column, channels), (offset, scale) in zip(runs, transforms, strict=True):
                yield column, signal.raw(rows, channels), offset, scale
            watch.detail = f"loading a block: {next(loaded) / len(spans):.0%}"

        self._recurrence.start(spans, parts)

    def _keep(self, k: int) -> None:
        if not self._sums:
            self._write(k, None)
            return

        def add(span: slice) -> None:
            for strip in self._strips:
                values = self._recurrence.stored(k, span, strip.columns)
                for total, weights in zip(self._sums, self._filters, strict=True):
                    weight = weights[k, strip.columns].astype(np.float32)
                    so_far = self._backend.read(total, span, strip.columns)
                    self._backend.write(total, span, strip.columns, so_far + weight * values)

        self._backend.map(add, spans(self._graph.rows))

    def _write(self, slot: int, total: Block | None) -> None:
        """Start storing the recurrence's vector number `slot`, or `total` in its place."""

        def write(place: tuple[int, Strip]) -> None:
            chunk, strip = place
            span, output = strip.output.span(chunk), strip.output
            if total is None:
                values = self._recurrence.stored(slot, self._nodes(span), strip.columns)
            else:
                values = self._backend.take(total, self._nodes(span), strip.columns)
            index = chunk, slot, strip.channels.start // output.chunks[2]
            strip.files.append(output.write_chunk(index, values[:, None]))

        places = product(range(self._strips[0].output.count()), self._strips)
        self._writes.append(self._backend.start(write, places))

    def _await_writes(self) -> None:
        while self._writes:
            list(self._writes.pop())

    def _nodes(self, rows: slice) -> NDArray[np.int64]:
        index = self._request.index
        return np.arange(rows.start, rows.stop) if index is None else np.asarray(index.read(rows))


def _runs_of(strips: list[Strip], most_channels: int) -> list[tuple[int, slice]]:
    """The first column and the channels of adjacent strips, joined up to a width."""
    runs: list[tuple[int, slice]] = []
    for strip in strips:
        column, channels = strip.columns.start, strip.channels
        if runs:
            first, before = runs[-1]
            if before.stop == channels.start and channels.stop - before.start <= most_channels:
                runs[-1] = first, slice(before.start, channels.stop)
                continue
        runs.append((column, channels))
    return runs
