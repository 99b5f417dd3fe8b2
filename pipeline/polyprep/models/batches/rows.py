"""Serving batches of rows from the GPU or from RAM. streaming.py serves them from disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Positions
from polyprep.core.events import Advance, Progress
from polyprep.models.batches.sampler import Sampler, Spans
from polyprep.models.learning.inputs import SPAN_BYTES, Input

_MOST_READERS = 8  # each holds a chunk of rows, and more would only wait for memory
Fill = Callable[[Spans, list[Tensor]], object]  # writes a batch into a buffer for each input


class Batch(NamedTuple):
    """Input i of `rows` is `values[i][places]`, which a head need not copy out."""

    values: list[Tensor]
    places: Tensor
    rows: Tensor

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.values, self.places, self.rows]


@dataclass(frozen=True)
class RowRequest:
    """The ascending `rows` of some inputs."""

    inputs: list[Input]
    rows: Positions
    progress: Progress
    span_bytes: int = SPAN_BYTES

    @property
    def row_bytes(self) -> int:
        return sum(source.row_bytes for source in self.inputs)

    @property
    def bytes(self) -> int:
        return len(self.rows) * self.row_bytes

    def empty(self, count: int, **placement: Any) -> list[Tensor]:
        """Room for `count` rows of each input."""
        shapes = [((count, *source.row_shape), source.dtype) for source in self.inputs]
        if not placement:
            # numpy asks for huge pages, which a random gather needs.
            return [torch.from_numpy(np.empty(shape, dtype)) for shape, dtype in shapes]
        return [torch.empty(s, dtype=getattr(torch, dtype), **placement) for s, dtype in shapes]

    def read(self) -> Iterator[tuple[int, slice, NDArray[Any]]]:
        """Pieces of each input in turn: its number, their place in `rows`, and their values."""
        done, total = 0, len(self.rows)
        threads = min(torch.get_num_threads(), _MOST_READERS)
        for number, source in enumerate(self.inputs):
            for span, values in source.read_spans(self.rows, self.span_bytes, threads):
                self.progress(Advance("gather", done // self.row_bytes, total, "rows"))
                done += values.nbytes
                yield number, span, values
        self.progress(Advance("gather", total, total, "rows"))


class RowSource(ABC):
    """Gathers its rows when they are first asked for."""

    def __init__(self, request: RowRequest, device: torch.device) -> None:
        self.request, self.device = request, device
        self._buffers: list[list[Tensor]] = []

    @abstractmethod
    def prepare(self, sampler: Sampler) -> None:
        """Get ready to serve the batches of `sampler`."""

    @abstractmethod
    def batches(self, sampler: Sampler, plan: list[Spans]) -> Iterator[Batch]:
        """On the device. A batch is good only until the next one is asked for."""

    @abstractmethod
    def close(self) -> None:
        """Free the rows."""

    def _prefetched(self, sampler: Sampler, plan: list[Spans], fill: Fill) -> Iterator[Batch]:
        """Fills the next batch on a thread, and copies it to a GPU, while this one is in use."""
        on_gpu = self.device.type == "cuda"
        stream = torch.cuda.Stream(self.device) if on_gpu else None
        most = max((sum(span.stop - span.start for span in batch) for batch in plan), default=0)
        # Kept from one epoch to the next, since the kernel must clear each new page. They are
        # taken out meanwhile, so that two passes at once do not share them.
        buffers, self._buffers = self._buffers, []
        if not buffers or len(buffers[0][0]) < most:
            buffers.clear()
            pinned = {"pin_memory": True} if on_gpu else {}
            buffers += [self.request.empty(most, **pinned) for _ in range(2)]

        def load(step: int) -> Batch:
            rows = torch.from_numpy(sampler.rows(plan[step]))
            values = [buffer[: len(rows)] for buffer in buffers[step % 2]]
            fill(plan[step], values)
            batch = Batch(values, torch.arange(len(rows)), rows)
            return batch if stream is None else _upload(batch, stream)

        with ThreadPoolExecutor(1) as loader:
            loads = (loader.submit(load, step) for step in range(len(plan)))
            coming = next(loads, None)
            while coming is not None:
                batch, coming = coming.result(), next(loads, None)
                for tensor in batch.tensors if on_gpu else ():
                    tensor.record_stream(torch.cuda.current_stream(self.device))
                yield batch
        self._buffers = buffers


def _upload(batch: Batch, stream: torch.cuda.Stream) -> Batch:
    with torch.cuda.stream(stream):
        *values, places, rows = (t.to(stream.device, non_blocking=True) for t in batch.tensors)
    # Only the loading thread waits here, and afterwards the pinned buffer is free again.
    stream.synchronize()
    return Batch(values, places, rows)


class ResidentRows(RowSource):
    """A tensor for each input at `home`, which is the device itself or RAM."""

    def __init__(self, request: RowRequest, device: torch.device, home: torch.device) -> None:
        super().__init__(request, device)
        self.home = home
        self._values: list[Tensor] = []

    def prepare(self, sampler: Sampler) -> None:
        if not self._values:
            placement = {} if self.home.type == "cpu" else {"device": self.home}
            held = self.request.empty(len(self.request.rows), **placement)
            for number, span, values in self.request.read():
                held[number][span] = torch.from_numpy(values)
            self._values = held

    def batches(self, sampler: Sampler, plan: list[Spans]) -> Iterator[Batch]:
        def rows_of(batch: Spans) -> Tensor:
            return torch.from_numpy(sampler.rows(batch))

        def gather(batch: Spans, buffers: list[Tensor]) -> None:
            rows = rows_of(batch)
            for values, buffer in zip(self._values, buffers, strict=True):
                torch.index_select(values, 0, rows, out=buffer)

        if self.home != self.device:
            yield from self._prefetched(sampler, plan, gather)
        elif plan:
            # One copy to the device for the whole epoch, so that no step waits for the host.
            each = list(map(rows_of, plan))
            for rows in torch.cat(each).to(self.device).split(list(map(len, each))):
                yield Batch(self._values, rows, rows)

    def close(self) -> None:
        self._values, self._buffers = [], []
        if self.device.type == "cuda":
            torch.cuda.empty_cache()  # or the next rows would find the card full
