"""Years of publication, as the times of nodes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.streams import require_rows
from polyprep.inputs.streams import TimeStream


@dataclass(frozen=True, kw_only=True)
class _Years(TimeStream):
    years: FileArray

    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float64]]:
        for batch in self.years.rows(start, stop):
            first_days = (batch[:, 0].astype(np.int64) - 1970).astype("datetime64[Y]")
            yield first_days.astype("datetime64[s]").astype(np.float64)


def year_stream(years: FileArray, nodes: int) -> TimeStream:
    """Each node's time is the start of its year."""
    require_rows(years, nodes)
    return _Years(
        name=years.name, fingerprint=years.fingerprint, seekable=years.seekable, years=years
    )
