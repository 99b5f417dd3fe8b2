"""The chosen columns of some rows, in a file from which LightGBM bins them a batch at a time."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polyprep.models.learning.inputs import Input
from polyprep.models.learning.splits import Rows
from polyprep.models.trees.columns import Floats, ViewColumns, pieces


class ColumnTable(lightgbm.Sequence):
    """The file has no name, so even kill -9 leaves nothing. Each view has a stretch of it."""

    def __init__(
        self,
        columns: list[ViewColumns],
        inputs: Mapping[str, Input],
        rows: Rows,
        span_bytes: int,
        scratch: Path,
    ) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._rows, self._widths = len(rows), [len(each.chosen) for each in columns]
        self._batch: tuple[int, Floats] | None = None
        for each in columns:
            for _, values in pieces(each, inputs[each.view.name], rows, span_bytes):
                self._file.write(np.ascontiguousarray(values).data)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, idx: int | slice | list[int]) -> NDArray[np.floating]:
        if isinstance(idx, slice):
            return self._read(*idx.indices(self._rows)[:2])
        # LightGBM takes its sample a row at a time, in ascending order and in float64.
        assert not isinstance(idx, list)
        start = idx - idx % self.batch_size
        if self._batch is None or self._batch[0] != start:
            self._batch = start, self[start : start + self.batch_size]
        return np.asarray(self._batch[1][idx - start], float)

    def close(self) -> None:
        self._file.close()

    def _read(self, start: int, stop: int) -> Floats:
        parts, before = [], 0
        for width in self._widths:
            self._file.seek(4 * (before * self._rows + start * width))
            data = self._file.read(4 * (stop - start) * width)
            parts.append(np.frombuffer(data, np.float32).reshape(-1, width))
            before += width
        return np.hstack(parts)
