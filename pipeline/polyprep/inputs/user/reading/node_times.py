"""When each node of the labelled type appeared, for a split by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.memory_budget import require_memory
from polyprep.inputs.streams import EdgeBatch, LabelStream, TimeStream, Workspace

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
        self.seconds, self._workspace = np.full(nodes, np.nan), workspace
        self.origin = "each node's first edge"

    def add_edges(
        self, pick: np.ufunc, ends: list[int], edges: EdgeBatch, seconds: NDArray[np.float64]
    ) -> None:
        """`pick` is fmin or fmax. `ends` are those of the labelled type: 0 for the sources."""
        for end in ends:
            pick.at(self.seconds, (edges.sources, edges.targets)[end], seconds)

    def add_table(self, join: "Join", description: Description, clock: Clock) -> None:
        from polyprep.inputs.tables import columns

        table, ids = join.table, columns.id_column(join.table, description)
        time = columns.time_column(table, description, optional=True)
        assert time is not None
        part = description.text_format.part
        owner = (
            f"the {part}" if part in ("labels", "splits") else f"the nodes {description.node_type}"
        )
        times = clock.column(table, time, owner)
        for (positions,), (_, cells) in join.batches([ids], [time]):
            join.fill(ids, positions, times.read(cells), self.seconds)
        self.origin = times.name

    def refuse_later_edges(self, last_edges: "NodeTimes", labels: LabelStream) -> None:
        labelled = np.concatenate(list(map(is_labeled, labels.batches(0, len(self.seconds)))))
        if count := int((labelled & (last_edges.seconds > self.seconds)).sum()):
            raise InputError(
                f"{count:,} labelled nodes have an edge that is later than their time, "
                f"{self.origin}, and such an edge could give the label away. If that is when each "
                f"label was to be predicted, pass --labels {labels.name} too, so that each sees "
                "only earlier edges. If it is when each node appeared, cut the edges with --until "
                "WHEN, or keep them all with --time-column edges=C,features=C."
            )

    def finish(self) -> tuple[TimeStream, str]:
        """The stream, and a note."""
        staged = stage(self.seconds, self.origin, self._workspace)
        stream = StagedTimes(name=self.origin, fingerprint=staged.fingerprint, seconds=staged)
        dated = len(self.seconds) - int(np.isnan(self.seconds).sum())
        return stream, f"Node times: {self.origin}; {dated:,} of {len(self.seconds):,} have one."
