"""Reads one edge file or object, in whichever form it was given, as one or more relations.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from functools import cached_property
from typing import TYPE_CHECKING

from polyprep.inputs.arrays.streams import edge_stream
from polyprep.inputs.formats.sparse import sparse_edges
from polyprep.inputs.source import LONE_RELATION, Relation
from polyprep.inputs.streams import EdgeStream, EventStream
from polyprep.inputs.user.layout import EdgeSection
from polyprep.inputs.user.reading.node_times import OnTimes
from polyprep.inputs.user.reading.state import Reading

if TYPE_CHECKING:
    from polyprep.inputs.user.reading.edge_tables import EdgeTable


class RelationReader:
    """Its table may be read twice: to find which nodes there are, and then as edges."""

    def __init__(self, section: EdgeSection, reading: Reading) -> None:
        self.section, self._given, self._reading = section, section.given, reading
        self._is_numbers = self._given.form == "array" and not self._given.holds_text()
        self._table: EdgeTable | None = None
        self.relations: list[Relation] = []  # once it has been read

    def table(self, some_ids: frozenset[str] = frozenset()) -> "EdgeTable":
        """Opened once, so that every pass takes the first row in the same way.

        `some_ids` are of node types that are not known yet, and help to tell a header.
        """
        from polyprep.inputs.user.reading.edge_tables import EdgeTable

        if self._table is None:
            array = self._array if self._is_numbers else None
            self._table = EdgeTable(self.section, self._reading, array, some_ids)
        return self._table

    def read(self, on_times: OnTimes | None, training_end: float | None) -> None:
        """Events before `training_end` are those that an encoding may be fitted on."""
        section, reading = self.section, self._reading
        if (self._is_numbers or self._given.form == "sparse") and not reading.borrows_times(
            section
        ):
            self.relations = [self._relation("", self._from_array())]
            return
        indexes = [reading.nodes[name] for name in section.types]
        sets = self.table().read(indexes, len(reading.layout.edges) > 1, on_times, training_end)
        self.relations = [self._relation(kind, *streams) for kind, streams in sets.items()]

    def _relation(
        self,
        kind: str,
        edges: EdgeStream,
        events: EventStream | None = None,
        label_events: EventStream | None = None,
    ) -> Relation:
        """`kind` is a value of --edge-type-column, or else empty."""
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

    @cached_property
    def _array(self) -> EdgeStream:
        weights, workspace = self.section.parts.get("weights"), self._reading.workspace
        return edge_stream(
            self._given.array(workspace), weights.array(workspace) if weights else None
        )

    def _from_array(self) -> EdgeStream:
        """At each end, its numbers are either the nodes' rows, or ids that must be joined."""
        given, section, reading = self._given, self.section, self._reading
        ends = [reading.nodes[name] for name in section.types]
        if given.form == "sparse":
            directed = section.directed or section.source != section.target
            directed |= getattr(section.settings, "directed", False)
            counts = ends[0].count, ends[1].count
            edges = sparse_edges(given.member, given.name, counts, reading.workspace, directed)
            are_ids = [nodes.are_shuffled for nodes in ends]
            if edges.weighted:
                reading.notes.append(f"The values of {given.name} are edge weights.")
        else:
            edges, drops = self._array, given.description.unknown_ids == "drop"
            are_ids = [end.numbers_are_ids or (drops and not end.has_own_ids) for end in ends]
        for nodes, by_id in zip(ends, are_ids, strict=True):
            reading.notes += [] if by_id else nodes.follow_rows(given.name)
        if not (any(are_ids) and edges.count):
            return edges
        from polyprep.inputs.user.reading.edge_tables import EdgeTable

        pairs = zip(ends, are_ids, strict=True)
        indexes = [nodes if by_id else nodes.by_row for nodes, by_id in pairs]
        return EdgeTable(section, reading, edges).read(indexes)[""].edges
