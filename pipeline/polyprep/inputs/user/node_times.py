"""When each node of the labelled type appeared, for a split by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.description import Description
from polyprep.inputs.memory_budget import require_memory
from polyprep.inputs.streams import EdgeBatch, TimeStream, Workspace

if TYPE_CHECKING:
    from polyprep.inputs.tables.join import Join


@dataclass(frozen=True, kw_only=True)
class StagedTimes(TimeStream):
    seconds: FileArray

    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float64]]:
        return (batch[:, 0] for batch in self.seconds.rows(start, stop))


class NodeTimes:
    def __init__(self, nodes: int, workspace: Workspace) -> None:
        require_memory(8 * nodes, f"The times of {nodes:,} nodes", workspace)
        self._seconds, self._workspace = np.full(nodes, np.nan), workspace
        self._origin = "each node's first edge"

    def add_edges(self, ends: list[int], edges: EdgeBatch, seconds: NDArray[np.float64]) -> None:
        """`ends` are those of the labelled type: 0 for the sources, and 1 for the targets."""
        for end in ends:
            np.fmin.at(self._seconds, (edges.sources, edges.targets)[end], seconds)

    def add_table(self, join: "Join", description: Description) -> None:
        from polyprep.inputs.tables import columns
        from polyprep.inputs.tables.times import TimeReader

        table, reader = join.table, TimeReader()
        time = columns.time_column(table, description, optional=True)
        assert time is not None
        for positions, (cells,) in join.nodes(columns.id_column(table, description), [time]):
            self._seconds[positions] = reader.read(cells)
        self._origin = f"{table.title(time)} of {table.name}"

    def finish(self) -> tuple[TimeStream, str]:
        """The stream, and a note."""
        staged = stage(self._seconds, self._origin, self._workspace)
        stream = StagedTimes(name=self._origin, fingerprint=staged.fingerprint, seconds=staged)
        dated = len(self._seconds) - int(np.isnan(self._seconds).sum())
        return stream, f"Node times: {self._origin}; {dated:,} of {len(self._seconds):,} have one."
