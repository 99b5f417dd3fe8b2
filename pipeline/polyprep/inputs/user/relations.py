"""Reads one edge file or object, in whichever form it was given, as one or more relations.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.inputs.arrays.sparse import sparse_edges, sparse_shape
from polyprep.inputs.arrays.streams import edge_stream
from polyprep.inputs.description import Description
from polyprep.inputs.streams import LONE_RELATION, EdgeBatch, EdgeStream, Relation, Workspace
from polyprep.inputs.user.layout import EdgeSection
from polyprep.inputs.user.nodes import KnownNodes

if TYPE_CHECKING:
    from polyprep.inputs.ids.index import NodeIndex
    from polyprep.inputs.tables.edge_columns import EdgeColumns
    from polyprep.inputs.tables.table import Table


class RelationReader:
    """`nodes` has the node types that are known so far, and gains the others before `read`."""

    def __init__(
        self,
        section: EdgeSection,
        nodes: dict[str, KnownNodes],
        until: float | None,
        workspace: Workspace,
    ) -> None:
        self.section, self._nodes, self._until, self._workspace = section, nodes, until, workspace
        self._given, self._types = section.parts["edges"], (section.source, section.target)
        self.some_ids: set[str] = set()  # of the types that are not known yet, to tell a header
        self.on_times: Callable[[EdgeBatch, NDArray[np.float64]], None] | None = None
        self.relations: list[Relation] = []  # once it has been read
        self.notes: list[str] = []

    def stated_count(self, node_type: str) -> int | None:
        """How many nodes of that type there are, if this is a matrix over them."""
        if self._given.form != "sparse" or node_type not in self._types:
            return None
        return sparse_shape(self._given)[self._types.index(node_type)]

    def id_columns(self, node_type: str) -> tuple["Table", list[int]]:
        """The columns that name nodes of that type."""
        table, chosen = self._table if self._is_table else _as_table(self._array)
        pairs = zip(chosen.ends, self._types, strict=True)
        return table, [column for column, name in pairs if name == node_type]

    def read(self, may_be_empty: bool) -> None:
        section = self.section
        streams = self._from_table(may_be_empty) if self._is_table else {"": self._from_array()}
        prefix = "" if section.name == LONE_RELATION else f"{section.name}_"
        self.relations = [
            Relation(
                name=prefix + kind if kind else section.name,
                edges=edges,
                source=section.source,
                target=section.target,
                directed=section.directed,
            )
            for kind, edges in streams.items()
        ]

    @property
    def _ends(self) -> list[KnownNodes]:
        return [self._nodes[name] for name in self._types]

    @property
    def _is_table(self) -> bool:
        form = self._given.form
        return form == "table" or (form == "array" and self._given.holds_text())

    @cached_property
    def _array(self) -> EdgeStream:
        weights = self.section.parts.get("weights")
        values = weights.array(self._workspace) if weights else None
        return edge_stream(self._given.array(self._workspace), values)

    @cached_property
    def _table(self) -> tuple["Table", "EdgeColumns"]:
        """Opened once, so that every pass takes the first row in the same way."""
        from polyprep.inputs.tables.columns import first_values
        from polyprep.inputs.tables.dated import EarlierRows
        from polyprep.inputs.tables.edge_columns import edge_columns
        from polyprep.inputs.tables.opening import open_table

        given, data = self._given, self._given.data
        if given.form == "array":
            pairs = given.values(self._workspace)
            data = pairs.T if len(pairs) == 2 else pairs
        tests = [self._nodes[name].index.has for name in self._types if name in self._nodes]

        def is_node(text: str) -> bool:
            return text in self.some_ids or any(has(text) for has in tests)

        def opened() -> tuple["Table", "EdgeColumns"]:
            table = open_table(data, given.name, given.description.text_format, is_node)
            return table, edge_columns(table, given.description)

        table, chosen = opened()
        if len(tests) < 2 and table.is_text and table.has_header:
            self.some_ids |= first_values(table, chosen.ends)
            table, chosen = opened()
        if self._until is not None and chosen.time is not None:
            table = EarlierRows(table, chosen.time, self._until, keeps_undated=False)
        return table, chosen

    def _from_table(self, may_be_empty: bool) -> dict[str, EdgeStream]:
        from polyprep.inputs.tables.dated import EarlierRows
        from polyprep.inputs.tables.edge_columns import count_line_doubts, edge_doubts

        table, chosen = self._table
        self._warn(*table.warnings, *edge_doubts(table, chosen, len({*self._types}) == 1))
        self.notes += table.notes
        is_cut = isinstance(table, EarlierRows)
        indexes = [nodes.index for nodes in self._ends]
        streams = self._joined(table, chosen, indexes, may_be_empty or is_cut)
        if isinstance(table, EarlierRows):
            if not (may_be_empty or table.kept):
                raise (
                    table.range_error()
                    if table.left_out
                    else InputError(f"{table.name} has no rows.")
                )
            self.notes.append(table.note)
            self._warn(*table.doubts)
        edges = sum(stream.count for stream in streams.values())
        self._warn(*count_line_doubts(table, edges, self._ends[0].count))
        return streams

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            self._workspace.progress(Notice(warning, warning=True))

    def _from_array(self) -> EdgeStream:
        given, ends = self._given, self._ends
        if given.form == "sparse":
            section = self.section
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
        pairs = zip(ends, are_ids, strict=True)
        indexes = [nodes.index if by_id else nodes.row_index for nodes, by_id in pairs]
        return self._joined(*_as_table(edges), indexes, may_be_empty=False)[""]

    def _joined(
        self, table: "Table", chosen: "EdgeColumns", indexes: list["NodeIndex"], may_be_empty: bool
    ) -> dict[str, EdgeStream]:
        from polyprep.inputs.tables.edges import EdgeReader
        from polyprep.inputs.tables.join import Join

        description, progress = self._given.description, self._workspace.progress
        join = Join(table, indexes[0], description, progress, indexes[1])
        reader = EdgeReader(join, chosen, self._workspace, may_be_empty, self.on_times)
        streams = reader.read()
        self.notes += reader.notes(streams)
        return streams


def _as_table(edges: EdgeStream) -> tuple["Table", "EdgeColumns"]:
    from polyprep.inputs.tables.edge_columns import edge_columns
    from polyprep.inputs.tables.typed import EdgeStreamTable

    table = EdgeStreamTable(edges)
    return table, edge_columns(
        table, Description(weight_column="weight" if edges.weighted else None)
    )
