"""Events where workers can stream them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.streams import BATCH_BYTES, EventBatch, EventStream

BLANK = 0  # in place of a category's code


@dataclass(frozen=True, kw_only=True)
class StagedEvents(EventStream):
    """A record is 32-bit words: the two ends, two for a time, and one for each table column.

    That word is a float32, or a category's code, so a category takes four bytes on the disk
    however many columns it becomes.
    """

    records: FileArray
    time_word: int
    words: tuple[int, ...]  # for each of `columns`
    codes: tuple[tuple[int, ...], ...]  # likewise: its category's spellings, or none for a number

    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        step = max(1, BATCH_BYTES // (4 * max(len(self.columns), 1)))
        for records in self.records.rows(start, stop):
            for first in range(0, len(records), step):
                yield self._batch(records[first : first + step])

    def time_batches(self) -> Iterator[NDArray[np.float64]]:
        return map(self._times, self.records.rows(0, self.count) if self.dated else ())

    def _batch(self, records: NDArray[np.uint32]) -> EventBatch:
        values = np.empty((len(records), len(self.columns)), np.float32)
        for column, word, code in zip(values.T, self.words, self.codes, strict=True):
            if not code:
                column[:] = records[:, word].view(np.float32)
            else:
                column[:] = np.logical_or.reduce([records[:, word] == each for each in code])
                column[records[:, word] == BLANK] = np.nan
        times = self._times(records) if self.dated else None
        return EventBatch(records[:, 0], records[:, 1], times, values)

    def _times(self, records: NDArray[np.uint32]) -> NDArray[np.float64]:
        return records[:, self.time_word : self.time_word + 2].copy().view(np.float64)[:, 0]
