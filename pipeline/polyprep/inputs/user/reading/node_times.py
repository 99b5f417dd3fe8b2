"""When each node of the labelled type appeared, for a split by time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.streams import EdgeBatch, LabelStream, TimeStream
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.reading.state import Reading

OnTimes = Callable[[EdgeBatch, Floats], None]


class NodeTimes:
    """A node's time comes from a table that has the time column, or else from its first edge."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._target = reading, reading.layout.target
        self._table = self._target.parts.get("times")
        # Each node's first edge or, to compare with the table's times, its last.
        self._of_edges: Floats | None = None

    def listener(self, edges: EdgeSection) -> OnTimes | None:
        """What is to be given each batch of these edges, with their times, if those are needed."""
        ends = [end for end, name in enumerate(edges.types) if name == self._target.name]
        is_dated = edges.has_time_column or edges.given.description.time_from
        if not (ends and is_dated) or (self._table and not self._may_date_labels()):
            return None
        seconds = self._of_edges = self._unknown() if self._of_edges is None else self._of_edges
        pick = np.fmax if self._table else np.fmin

        def add(batch: EdgeBatch, times: Floats) -> None:
            for end in ends:
                pick.at(seconds, (batch.sources, batch.targets)[end], times)

        return add

    def read(self, parts: PartReader, labels: LabelStream | None) -> TimeStream | None:
        """Once the edges have been read."""
        if self._table is not None:
            seconds, origin = self._from_table(self._table, parts)
            if self._of_edges is not None and labels is not None:
                _refuse_later_edges(self._of_edges > seconds, labels, origin)
        elif self._of_edges is not None:
            seconds, origin = self._of_edges, "each node's first edge"
        else:
            return None
        dated = np.count_nonzero(~np.isnan(seconds))
        parts.notes.append(f"Node times: {origin}; {dated:,} of {len(seconds):,} have one.")
        staged = stage(seconds, origin, self._reading.workspace)
        return TimeStream(name=origin, fingerprint=staged.fingerprint, array=staged)

    def _may_date_labels(self) -> bool:
        """Whether the nodes' times may as well be those of the labels in their feature table."""
        given = self._target.parts.get("labels")
        if given is None or not self._target.is_feature_file(given):
            return False
        return self._reading.layout.until is None and given.description.time_is_shared

    def _unknown(self) -> Floats:
        count = self._reading.nodes[self._target.name].count
        self._reading.workspace.require_memory(8 * count, f"The times of {count:,} nodes")
        return np.full(count, np.nan)

    def _from_table(self, given: Argument, parts: PartReader) -> tuple[Floats, str]:
        """The times, and their column's name."""
        from polyprep.inputs.tables import columns

        seconds, join, description = self._unknown(), parts.node_join(given), given.description
        ids = columns.id_column(join.table, description)
        time = columns.time_column(join.table, description, optional=True)
        assert time is not None
        if (owner := description.text_format.part) not in ("labels", "splits"):
            owner = f"nodes {description.node_type}"
        times = self._reading.clock.column(join.table, time, f"the {owner}")
        for positions, (cells,) in join.rows(ids, [time]):
            join.put(seconds, positions, times.read(cells))
        return seconds, times.name


def _refuse_later_edges(have_later: NDArray[np.bool_], labels: LabelStream, origin: str) -> None:
    if count := np.count_nonzero(have_later & labels.are_known(len(have_later))):
        raise InputError(
            f"{count:,} labelled nodes have an edge that is later than their time, {origin}, and "
            "such an edge could give the label away. If that is when each label was to be "
            f"predicted, pass --labels {labels.name} too, so that each sees only earlier edges. If "
            "it is when each node appeared, cut the edges with --until WHEN, or keep them all with "
            "--time-column edges=C,features=C."
        )
