"""One relation's table: opened, mended at its ends, given its times, cut, and then read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.inputs.description import Description
from polyprep.inputs.events.borrowed import BorrowedTimes
from polyprep.inputs.events.clock import Clock, TimeColumn
from polyprep.inputs.events.columns import EventColumns, event_columns
from polyprep.inputs.events.until import EarlierRows
from polyprep.inputs.ids.edge_ends import NULL_WORDS, NULLS_AMONG_NUMBERS, WholeEdges
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.links import LinkTable, link_marks, record_marks
from polyprep.inputs.ids.lists import list_mark
from polyprep.inputs.streams import EdgeBatch, EdgeStream, Workspace
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import (
    EdgeColumns,
    count_line_doubts,
    edge_columns,
    shape_doubts,
)
from polyprep.inputs.tables.edges import EdgeReader, EdgeSet
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.readers.edge_arrays import EdgeStreamTable
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.survey.event_rules import event_description, event_rules
from polyprep.inputs.user.survey.findings import EdgeSurvey, Survey
from polyprep.inputs.user.survey.tables import open_given, role_names


class EdgeTable:
    """Call one of the `open_` methods first. `inferred` gains what separates the ids of lists."""

    table: Table
    chosen: EdgeColumns

    def __init__(
        self,
        edges: EdgeSurvey,
        survey: Survey,
        clock: Clock,
        workspace: Workspace,
        inferred: dict[str, str],
    ) -> None:
        self._edges, self._section, self._given = edges, edges.section, edges.given
        self._survey, self._clock, self._workspace = survey, clock, workspace
        self._inferred, self._wants_events = inferred, False
        self._times: TimeColumn | None = None
        self._whole: WholeEdges | None = None
        self.notes: list[str] = []

    def open_array(self, edges: EdgeStream) -> None:
        self.table = EdgeStreamTable(edges)
        weight = "weight" if edges.weighted else None
        self.chosen = edge_columns(self.table, Description(weight_column=weight))

    def open_links(self, entry: str) -> None:
        nodes = self._survey.nodes[self._section.source]
        part = "features" if "features" in nodes.tables else "labels"
        table = nodes.tables[part]
        ids, name = columns.id_column(table, nodes.parts[part].description), self._section.name
        marks = link_marks(table, entry, name, self._workspace.inferred)
        if taken := marks.keys() & {ids, *columns.usual(table, role_names(nodes, "labels"))}:
            raise InputError(
                f"Column {table.titles([*taken])} of {table.name} holds ids or labels, so it "
                "cannot be in --links."
            )
        self._inferred |= record_marks(table, name, marks)
        self.table = LinkTable(table, ids, marks)
        self.chosen = EdgeColumns((0, 1), None, None, None)

    def open_file(self, ends: Sequence[KnownNodes | None], some_ids: set[str]) -> None:
        """`ends` are the node types that are known so far, and `some_ids` ids of the others."""
        given = self._given
        if given.form == "array":
            pairs = given.values(self._workspace)
            given = replace(given, data=pairs.T if len(pairs) == 2 else pairs)

        def is_node(text: str) -> bool:
            return text in some_ids or any(nodes.index.has(text) for nodes in ends if nodes)

        chosen = edge_columns(table := open_given(given, is_node), given.description)
        if not all(ends) and table.is_text and table.has_header:
            some_ids |= columns.first_values(table, chosen.ends)
            chosen = edge_columns(table := open_given(given, is_node), given.description)
        self._warn(*table.warnings, *shape_doubts(table))
        nulls, marks = dict.fromkeys(chosen.ends, NULL_WORDS), {}
        for cells, nodes in zip(columns.first_cells(table, chosen.ends), ends, strict=False):
            listed = nodes.index.has if nodes and nodes.has_rows else lambda _: False
            words = (*NULL_WORDS, *NULLS_AMONG_NUMBERS * _are_integers(cells.values))
            nulls[cells.column] = tuple(word for word in words if not listed(word))
            marks[cells.column] = self._mark(cells, listed)
        # Ids made of several parts look like lists, and are at both ends.
        self.table = self._whole = WholeEdges(table, nulls, {} if all(marks.values()) else marks)
        self.chosen = chosen

    def add_times(self, borrows: bool, wants_events: bool) -> None:
        self._wants_events = wants_events and self._section.link is None
        if borrows:
            drops, time = self._given.description.unknown_ids == "drop", len(self.table.columns)
            self.table = BorrowedTimes(
                self.table, self._edges.lenders, drops, self._clock, self._workspace
            )
            self.chosen = replace(self.chosen, time=time)
        if self.chosen.time is not None:
            part = f"the edges {self._section.name}"
            self._times = self._clock.column(self.table, self.chosen.time, part)
            if self._clock.until is not None:
                self.table = EarlierRows(self.table, self._times, self._clock.until, False)

    def read(
        self,
        indexes: Sequence[NodeIndex],
        may_be_empty: bool = False,
        on_times: Callable[[EdgeBatch, NDArray[np.float64]], None] | None = None,
        training_end: float | None = None,
    ) -> dict[str, EdgeSet]:
        table, workspace = self.table, self._workspace
        join = Join(table, indexes[0], self._given.description, workspace.progress, indexes[1])
        reader = EdgeReader(
            join,
            self.chosen,
            workspace,
            may_be_empty=may_be_empty or isinstance(table, EarlierRows),
            times=self._times,
            on_times=on_times,
            events=self._event_columns() if self._wants_events else (),
            training_end=training_end,
        )
        sets = reader.read()
        self.notes += [
            *table.notes,
            *reader.notes(sets),
            *(self._whole.remarks if self._whole else ()),
        ]
        if isinstance(table, EarlierRows):
            if not (may_be_empty or table.kept):
                empty = InputError(f"{table.name} has no rows.")
                raise table.range_error() if table.left_out else empty
            self.notes.append(table.note)
            self._warn(*table.doubts)
        count = sum(each.edges.count for each in sets.values())
        self._warn(*count_line_doubts(table, count, indexes[0].count))
        return sets

    def _event_columns(self) -> list[EventColumns]:
        edges, survey, workspace = self._edges, self._survey, self._workspace
        rules = event_rules(edges, survey, workspace.labels)
        # The first rows of the whole table, since --until may leave none of them.
        table = self.table.inner if isinstance(self.table, EarlierRows) else self.table
        description, name = event_description(edges, survey), self._section.name
        found = event_columns(table, self.chosen, description, rules, name, workspace.encodings)
        return [each for each in found if each is not None]

    def _mark(self, cells: Cells, is_node: Callable[[str], bool]) -> str:
        name = f"list mark of {self._section.name} {columns.key(cells.table.label(cells.column))}"
        mark = self._workspace.inferred.get(name) or list_mark(cells.values, expects_lists=False)
        if not mark or not pa.types.is_string(cells.values.type):
            return ""
        lists = cells.values.filter(pc.match_substring(cells.values, mark[0]))
        if any(map(is_node, lists[:1].to_pylist())):
            return ""
        self._inferred[name] = mark
        return mark

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            self._workspace.progress(Notice(warning, warning=True))


def _are_integers(ids: pa.Array) -> bool:
    """Whether the ids are text, and whole numbers but for words that mean no id."""
    if not pa.types.is_string(ids.type):
        return False
    words = pa.array([*NULL_WORDS, *NULLS_AMONG_NUMBERS])
    others = ids.filter(pc.invert(pc.is_in(ids, words))).drop_null()[:1000]
    return bool(len(others) and pc.all(pc.match_substring_regex(others, r"^-?\d+(\.0)?$")).as_py())
