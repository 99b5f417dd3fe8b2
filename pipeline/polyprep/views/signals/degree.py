"""The signal `degree`: log(1 + count) of a node's edges, for each relation and direction."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.store.contents import Contents, SignalRecord
from polyprep.store.matrices import GraphArrays
from polyprep.store.matrix_shape import with_matrix
from polyprep.views.signals.signal import Signal, SignalKind

_NAME = "degree"


def _steps_into(contents: Contents, node_type: str) -> list[str]:
    return [step.name for step in contents.steps.values() if step.receiver == node_type]


class _Degrees(Signal):
    @cached_property
    def _matrices(self) -> list[tuple[GraphArrays, bool]]:
        """Each channel's matrix, and whether its weights are counts of repeated edges."""
        contents, found = self.stages.contents, []
        for step in _steps_into(contents, self.record.node_type):
            given = contents.relations[contents.steps[step].relation].weighted
            found.append((self.stages.matrix(step), contents.is_weighted(step) and not given))
        return found

    @property
    def span_rows(self) -> int:
        return min(self._matrices[0][0].offsets.chunks[0], 2**20 // min(self.record.channels, 128))

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        return self._logarithms(rows, slice(rows.start + 1, rows.stop + 1), channels)

    def raw_rows(self, nodes: NDArray[np.int64]) -> NDArray[Any]:
        return self._logarithms(nodes, nodes + 1, slice(None))

    def _logarithms(self, nodes: Any, following: Any, channels: slice) -> NDArray[np.float32]:
        counts = [
            matrix.degrees.read(nodes)
            if matrix.degrees is not None and repeats
            else matrix.offsets.read(following) - matrix.offsets.read(nodes)
            for matrix, repeats in self._matrices[channels]
        ]
        return np.asarray(np.log1p(np.stack(counts, axis=1), dtype=np.float64), np.float32)


def _declare(contents: Contents, node_type: str) -> Contents:
    steps = _steps_into(contents, node_type)
    for step in steps:
        contents = with_matrix(contents, step)
    matrices = [contents.fingerprint_of(contents.graph_stage(step)) for step in steps]
    record = SignalRecord(
        kind=_NAME,
        node_type=node_type,
        channels=len(steps),
        channel_names=[f"{_NAME}:{step}" for step in steps],
        fingerprint=fingerprint(_NAME, matrices),
    )
    return contents.with_signal(record)


KIND = SignalKind(
    name=_NAME,
    declare=_declare,
    open=_Degrees,
    exists=lambda contents, node_type: bool(_steps_into(contents, node_type)),
    alone="mean",
)
