"""A channel block's progress, saved between hops.

Each strip of channels has its own checkpoint, so a job can resume with blocks of any number of
groups. A strip narrower than a group is resumed only by a block of the same width.
"""

import json
import time
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.store.arrays import (
    Receipt,
    StoredArray,
    damaged,
    even_chunk,
    read_checked,
    write_checked,
)
from polyprep.store.flushing import await_flushes
from polyprep.store.markers import receipt_check
from polyprep.views.backends.interface import Backend, Block, spans

_STATE = "state"
_LEAST_SECONDS = 120
_WORK_PER_WRITE = 12  # keeps checkpoints under a tenth of the time
_ASSUMED_BYTES_PER_SECOND = 400e6


def worth_saving(unsaved_seconds: float, seconds_left: float, write_seconds: float) -> bool:
    """Whether a checkpoint is due. Near the end of a block it would not pay for itself."""
    interval = max(_LEAST_SECONDS, _WORK_PER_WRITE * write_seconds)
    return unsaved_seconds >= interval and seconds_left >= interval / 3


@dataclass
class Strip:
    """Adjacent channels that are written together: a group, or part of one in a narrow block."""

    channels: slice
    columns: slice  # where it lies in its block, with any padding
    output: StoredArray
    folder: Location
    files: list[Receipt] = field(default_factory=list)

    def hops(self) -> set[int]:
        """The hops after which it has been saved."""
        names = filter(str.isdigit, self.folder.children())
        return {int(name) for name in names if (self.folder / name / _STATE).exists()}

    def write_state(self, hop: int, state: Floats) -> None:
        await_flushes(self.output.location.parent / receipt.name for receipt in self.files)
        record = {"state": state[..., self.columns].tolist(), "files": self.files}
        write_checked(self.folder / hop / _STATE, json.dumps(record).encode())

    def read_state(self, hop: int) -> Floats:
        record = json.loads(read_checked(self.folder / hop / _STATE).tobytes())
        self.files = [Receipt(*file) for file in record["files"]]
        if not all(map(receipt_check(self.output.location.parent), self.files)):
            raise damaged(self.output.location, "lacks chunks that a checkpoint lists")
        return np.array(record["state"])

    def forget(self, but: int | None = None) -> None:
        for name in filter(str.isdigit, self.folder.children()):
            if int(name) != but:
                (self.folder / name / _STATE).remove()
                (self.folder / name).remove()


class Checkpoints:
    def __init__(
        self, backend: Backend, strips: list[Strip], blocks: list[Block], state: Floats
    ) -> None:
        self._backend, self._strips, self._blocks, self._state = backend, strips, blocks, state
        self._saved, self._saved_hop = time.monotonic(), 0
        self._write_seconds = sum(block.nbytes for block in blocks) / _ASSUMED_BYTES_PER_SECOND

    def is_due(self, hop: int, order: int, seconds: float | None) -> bool:
        unsaved = time.monotonic() - self._saved
        if seconds is not None:
            return unsaved >= seconds
        left = unsaved / (hop - self._saved_hop) * (order - hop)
        return worth_saving(unsaved, left, self._write_seconds)

    def save(self, hop: int, room_for_two: bool) -> None:
        started = time.monotonic()
        for strip in self._strips:
            if not room_for_two:
                strip.forget()
        for strip in self._strips:
            self._copy(strip, hop, save=True)
            strip.write_state(hop, self._state)
        for strip in self._strips:
            strip.forget(but=hop)
        self._saved, self._saved_hop = time.monotonic(), hop
        self._write_seconds = self._saved - started

    def restore(self) -> int | None:
        """Load the latest hop that every strip has whole, and return it."""
        for hop in sorted(
            set.intersection(*(strip.hops() for strip in self._strips)), reverse=True
        ):
            try:
                states = [strip.read_state(hop) for strip in self._strips]
                for strip in self._strips:
                    self._copy(strip, hop, save=False)
            except DamagedStoreError:
                self._reset()
                continue
            self._state[:] = np.concatenate(states, axis=2)
            self._saved, self._saved_hop = time.monotonic(), hop
            return hop
        return None

    def _reset(self) -> None:
        for block in self._blocks:
            for span in spans(len(block)):
                zeros = np.zeros_like(self._backend.read(block, span, slice(None)))
                self._backend.write(block, span, slice(None), zeros)
        for strip in self._strips:
            strip.files = []

    def _copy(self, strip: Strip, hop: int, save: bool) -> None:
        backend, blocks, columns = self._backend, self._blocks, strip.columns
        nodes, width = len(blocks[0]), columns.stop - columns.start
        shape, chunks = (nodes, len(blocks), width), (even_chunk(nodes, 2**20 // width), 1, width)
        dtypes = [backend.read(block, slice(0), columns).dtype.name for block in blocks]
        arrays = [StoredArray(strip.folder / hop, shape, chunks, dtype) for dtype in dtypes]

        def copy(index: tuple[int, ...]) -> DamagedStoreError | None:
            block, array, rows = blocks[index[1]], arrays[index[1]], arrays[0].span(index[0])
            if save:
                array.write_chunk(index, backend.read(block, rows, columns)[:, None])
                return None
            try:
                backend.write(block, rows, columns, array.read_chunk(index)[:, 0])
            except DamagedStoreError as error:
                return error  # raised once no thread is writing to the blocks any more
            return None

        indices = list(product(range(arrays[0].count()), range(len(blocks)), [0]))
        for error in backend.map(copy, indices):
            if error is not None:
                raise error
        await_flushes(map(arrays[0].file, indices))
