"""Edges that come in batches, written where workers can stream them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage_rows
from polyprep.inputs.streams import EdgeBatch, EdgeStream, Workspace


@dataclass(frozen=True, kw_only=True)
class StagedEdges(EdgeStream):
    records: FileArray  # uint32: source, target and, if weighted, the bits of a float32

    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        for batch in self.records.rows(start, stop):
            weights = batch[:, 2].view(np.float32) if self.weighted else None
            yield EdgeBatch(batch[:, 0], batch[:, 1], weights)


def stage_edges(
    batches: Iterable[EdgeBatch], weighted: bool, name: str, workspace: Workspace
) -> StagedEdges:
    """The batches hold positions that are known to be in range."""
    records = stage_rows(map(_records, batches), (2 + weighted,), np.uint32, name, workspace)
    check_limits(name, edges=records.shape[0])
    return StagedEdges(
        name=name,
        fingerprint=records.fingerprint,
        count=records.shape[0],
        weighted=weighted,
        records=records,
    )


def _records(batch: EdgeBatch) -> NDArray[np.uint32]:
    weights = [] if batch.weights is None else [batch.weights.view(np.uint32)]
    columns = [batch.sources, batch.targets, *weights]
    return np.stack(columns, axis=1, dtype=np.uint32, casting="unsafe")
