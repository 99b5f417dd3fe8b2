"""The chosen columns of some rows, in a file from which LightGBM bins them a batch at a time."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions, Singles
from polyprep.models.learning.inputs import Input
from polyprep.models.trees.columns import ViewColumns, pieces
from polyprep.models.trees.recipe import bin_rows

_EXTREMES = 32
_ROUNDING = 1e-6  # of its size: how far apart a store may hold two copies of one number


class ColumnTable(lightgbm.Sequence):
    """The file has no name, so even kill -9 leaves nothing. Each view has a stretch of it."""

    def __init__(
        self,
        columns: list[ViewColumns],
        inputs: Mapping[str, Input],
        rows: Positions,
        span_bytes: int,
        scratch: Path,
    ) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._rows, self._widths = len(rows), [len(each.chosen) for each in columns]
        for each in columns:
            for _, values in pieces(each, inputs[each.view.name], rows, span_bytes):
                self._file.write(np.ascontiguousarray(values).data)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, idx: int | slice | list[int]) -> NDArray[np.floating]:
        assert isinstance(idx, slice)  # LightGBM asks for single rows only to cut bins
        return self._read(*idx.indices(self._rows)[:2])

    def batches(self) -> Iterator[Singles]:
        for start in range(0, self._rows, self.batch_size):
            yield self._read(start, min(start + self.batch_size, self._rows))

    def bin_sample(self) -> Singles:
        """The values that each column's bins are cut from.

        That is all rows, or a sample of them and each column's least and greatest values. So a
        flag that the sample misses still has a bin, however rare it is.
        """
        share = bin_rows(sum(self._widths)) / self._rows
        if share >= 1:
            return _for_bins(self._read(0, self._rows))
        rng, sample, extremes = np.random.default_rng(0), [], self._read(0, 2 * _EXTREMES)
        for batch in self.batches():
            sample.append(batch[rng.random(len(batch)) < share])
            ordered = np.sort(np.vstack([extremes, batch]), axis=0)
            extremes = np.vstack([ordered[:_EXTREMES], ordered[-_EXTREMES:]])
        return _for_bins(np.vstack([*sample, extremes]))

    def close(self) -> None:
        self._file.close()

    def _read(self, start: int, stop: int) -> Singles:
        parts, before = [], 0
        for width in self._widths:
            self._file.seek(4 * (before * self._rows + start * width))
            data = self._file.read(4 * (stop - start) * width)
            parts.append(np.frombuffer(data, np.float32).reshape(-1, width))
            before += width
        return np.hstack(parts)


def _for_bins(sample: Singles) -> Singles:
    """Each column in order, with two changes.

    Roundings of one number become equal, so that no bin ends between them. And a value beyond the
    greatest makes a last bin that no row is in: LightGBM's random thresholds never fall between
    the last two bins, so a column of 1s and 2s could not be split otherwise.
    """
    out = np.empty((len(sample) + 1, sample.shape[1]), np.float32)
    for at, column in enumerate(sample.T):
        values = np.sort(column).astype(float)
        is_new = np.diff(values, prepend=-np.inf) > _ROUNDING * abs(values)
        first = values[is_new][is_new.cumsum() - 1]
        out[:-1, at] = values = np.where(values - first <= _ROUNDING * abs(values), first, values)
        out[-1, at] = min(2 * values[-1] - values[0], float(np.finfo(np.float32).max))
    return out
