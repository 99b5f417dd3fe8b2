"""Reads one edge file or object, in whichever form it was given, as one or more relations.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.arrays.sparse import sparse_edges, sparse_shape
from polyprep.inputs.arrays.streams import edge_stream
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.streams import (
    LONE_RELATION,
    EdgeBatch,
    EdgeStream,
    EventStream,
    Relation,
    Workspace,
)
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.survey.findings import EdgeSurvey, Survey

if TYPE_CHECKING:
    from polyprep.inputs.tables.table import Table
    from polyprep.inputs.user.reading.edge_tables import EdgeTable

OnTimes = Callable[[EdgeBatch, NDArray[np.float64]], None]


class RelationReader:
    """`nodes` has the node types that are known so far, and gains the others before `read`."""

    def __init__(
        self,
        edges: EdgeSurvey,
        survey: Survey,
        nodes: dict[str, KnownNodes],
        clock: Clock,
        workspace: Workspace,
    ) -> None:
        self.survey, self.section, self._given = edges, edges.section, edges.given
        self._whole, self._nodes, self._clock, self._workspace = survey, nodes, clock, workspace
        described = self._given.description
        self._wants_events = workspace.histories or survey.has_rows or bool(described.edge_columns)
        self.some_ids: set[str] = set()  # of the types that are not known yet, to tell a header
        self.relations: list[Relation] = []  # once it has been read
        self.notes: list[str] = []
        self.inferred: dict[str, str] = {}

    def stated_count(self, node_type: str) -> int | None:
        """How many nodes of that type there are, if this is a matrix over them."""
        if self._given.form != "sparse" or node_type not in self.section.types:
            return None
        return sparse_shape(self._given)[self.section.types.index(node_type)]

    def id_columns(self, node_type: str) -> tuple["Table", list[int]]:
        """The columns that name nodes of that type."""
        pairs = zip(self._table.chosen.ends, self.section.types, strict=True)
        return self._table.table, [column for column, name in pairs if name == node_type]

    def read(
        self, may_be_empty: bool, on_times: OnTimes | None, training_end: float | None
    ) -> None:
        """Events before `training_end` are those that an encoding may be fitted on."""
        if self._is_table:
            indexes = [self._nodes[name].index for name in self.section.types]
            sets = self._table.read(indexes, may_be_empty, on_times, training_end)
            self.notes += self._table.notes
            self.relations = [self._relation(kind, *streams) for kind, streams in sets.items()]
        else:
            self.relations = [self._relation("", self._from_array(), None)]

    def _relation(
        self,
        kind: str,
        edges: EdgeStream,
        events: EventStream | None,
        label_events: EventStream | None = None,
    ) -> Relation:
        section = self.section
        prefix = "" if section.name == LONE_RELATION else f"{section.name}_"
        return Relation(
            name=prefix + kind if kind else section.name,
            edges=edges,
            source=section.source,
            target=section.target,
            directed=section.directed,
            is_link=section.link is not None,
            events=events,
            label_events=label_events,
        )

    @property
    def _is_table(self) -> bool:
        is_text = self._given.form == "array" and self._given.holds_text()
        return self._given.form == "table" or is_text or self._borrows

    @property
    def _borrows(self) -> bool:
        """Whether other tables' times are needed. --until cuts a later node's edges anyway."""
        ends = self.survey.chosen.ends if self.survey.chosen else ()
        is_cut = all(lender.pointer in ends for lender in self.survey.lenders) and not any(
            nodes.has_own_times for nodes in self._whole.nodes.values()
        )
        is_named = self._given.description.time_from is not None
        is_needed = self._wants_events or (self._clock.until is not None and not is_cut)
        return bool(self.survey.lenders) and (is_named or is_needed)

    @cached_property
    def _array(self) -> EdgeStream:
        weights = self.section.parts.get("weights")
        values = weights.array(self._workspace) if weights else None
        return edge_stream(self._given.array(self._workspace), values)

    @cached_property
    def _table(self) -> "EdgeTable":
        """Opened once, so that every pass takes the first row in the same way."""
        is_array = self._given.form == "array" and not self._given.holds_text()
        return self._as_table(self._array if is_array else None)

    def _as_table(self, array: EdgeStream | None) -> "EdgeTable":
        from polyprep.inputs.user.reading.edge_tables import EdgeTable

        table = EdgeTable(self.survey, self._whole, self._clock, self._workspace, self.inferred)
        if array is not None:
            table.open_array(array)
        elif self.section.link is not None:
            table.open_links(self.section.link)
        else:
            table.open_file([self._nodes.get(name) for name in self.section.types], self.some_ids)
        if self._is_table:
            table.add_times(self._borrows, self._wants_events)
        return table

    def _from_array(self) -> EdgeStream:
        given, section = self._given, self.section
        ends = [self._nodes[name] for name in section.types]
        if given.form == "sparse":
            directed = section.directed or section.source != section.target
            directed |= getattr(section.settings, "directed", False)
            counts = ends[0].count, ends[1].count
            edges = sparse_edges(given, counts, self._workspace, directed)
            are_ids = [nodes.are_shuffled for nodes in ends]
            self.notes += [f"The values of {given.name} are edge weights."] * edges.weighted
        else:
            edges, drops = self._array, given.description.unknown_ids == "drop"
            are_ids = [end.numbers_are_ids or (drops and end.own_ids is None) for end in ends]
        for nodes, by_id in zip(ends, are_ids, strict=True):
            self.notes += [] if by_id else nodes.follow_rows(given.name)
        if not (any(are_ids) and edges.count):
            return edges
        pairs, table = zip(ends, are_ids, strict=True), self._as_table(edges)
        indexes = [nodes.index if by_id else nodes.row_index for nodes, by_id in pairs]
        joined = table.read(indexes)[""].edges
        self.notes += table.notes
        return joined
