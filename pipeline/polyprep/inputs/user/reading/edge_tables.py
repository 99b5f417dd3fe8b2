"""One relation's table: opened, mended at its ends, given its times, cut, and then read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError
from polyprep.inputs.events.borrowed import BorrowedTimes
from polyprep.inputs.events.clock import TimeColumn
from polyprep.inputs.events.until import EarlierRows
from polyprep.inputs.ids.edge_ends import NULL_WORDS, WholeEdges, null_words
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.links import LinkTable, link_marks, record_marks
from polyprep.inputs.ids.lists import list_mark
from polyprep.inputs.streams import EdgeStream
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
from polyprep.inputs.user.layout import EdgeSection
from polyprep.inputs.user.reading.node_times import OnTimes
from polyprep.inputs.user.reading.state import Reading
from polyprep.inputs.user.survey.event_columns import event_columns
from polyprep.inputs.user.survey.tables import column_names


class EdgeTable:
    """The section's edges as a table. `array` has them, if they came as an array of numbers."""

    def __init__(
        self,
        section: EdgeSection,
        reading: Reading,
        array: EdgeStream | None,
        some_ids: frozenset[str] = frozenset(),
    ) -> None:
        self._section, self._reading, clock = section, reading, reading.clock
        table: Table
        chosen = EdgeColumns((0, 1), 2 if array and array.weighted else None, None, None)
        if array is not None:
            table = EdgeStreamTable(array)
        elif section.link is not None:
            table = _open_links(section, section.link, reading)
        else:
            table, chosen = _open_file(section, reading, some_ids)
        self._mended = table if isinstance(table, WholeEdges) else None
        if borrows := reading.borrows_times(section):
            chosen = replace(chosen, time=len(table.columns))
            drops = section.given.description.unknown_ids == "drop"
            table = BorrowedTimes(table, section.time_tables, drops, clock, reading.workspace)
        self._has_events = reading.wants_events(section) and (borrows or bool(self._mended))
        self._times: TimeColumn | None = None
        self._uncut, self.chosen = table, chosen
        if chosen.time is not None:
            self._times = clock.column(table, chosen.time, f"the edges {section.name}")
            if clock.until is not None:
                table = EarlierRows(table, self._times, clock.until, keeps_undated=False)
        self.table = table

    def id_columns(self, node_type: str) -> tuple[Table, list[int]]:
        """The columns that name nodes of that type."""
        pairs = zip(self.chosen.ends, self._section.types, strict=True)
        return self.table, [column for column, name in pairs if name == node_type]

    def read(
        self,
        indexes: Sequence[NodeIndex],
        may_be_empty: bool = False,
        on_times: OnTimes | None = None,
        training_end: float | None = None,
    ) -> dict[str, EdgeSet]:
        table, section, reading = self.table, self._section, self._reading
        workspace, events = reading.workspace, []
        if self._has_events:  # By the first rows of the whole table, since --until may leave none.
            events = event_columns(self._uncut, self.chosen, section, reading.layout, workspace)
        reader = EdgeReader(
            Join(table, indexes[0], section.given.description, workspace.progress, indexes[1]),
            self.chosen,
            workspace,
            may_be_empty=may_be_empty or isinstance(table, EarlierRows),
            times=self._times,
            on_times=on_times,
            events=events,
            training_end=training_end,
        )
        sets = reader.read()
        reading.notes += [*table.notes, *reader.notes(sets)]
        reading.notes += self._mended.remarks if self._mended else []
        if isinstance(table, EarlierRows):
            if not (may_be_empty or table.kept):
                empty = InputError(f"{table.name} has no rows.")
                raise table.range_error() if table.left_out else empty
            reading.notes.append(table.note)
            workspace.warn(*table.doubts)
        count = sum(each.edges.count for each in sets.values())
        workspace.warn(*count_line_doubts(table, count, indexes[0].count))
        return sets


def _open_links(section: EdgeSection, entry: str, reading: Reading) -> LinkTable:
    nodes = reading.layout.nodes[section.source]
    part = "features" if "features" in nodes.tables else "labels"
    table, ids = nodes.tables[part], nodes.id_column(part)
    marks = link_marks(table, entry, section.name, reading.workspace.inferred)
    if taken := marks.keys() & {ids, *columns.usual(table, column_names(nodes, "labels"))}:
        raise InputError(
            f"Column {table.titles([*taken])} of {table.name} holds ids or labels, so it cannot be "
            "in --links."
        )
    reading.inferred |= record_marks(table, section.name, marks)
    return LinkTable(table, ids, marks)


def _open_file(
    section: EdgeSection, reading: Reading, some_ids: frozenset[str]
) -> tuple[WholeEdges, EdgeColumns]:
    given, ends = section.given, [reading.nodes.get(name) for name in section.types]
    if given.form == "array":
        pairs = given.values(reading.workspace)
        given = replace(given, data=pairs.T if len(pairs) == 2 else pairs)

    def is_node(text: str) -> bool:
        return text in some_ids or any(nodes.has(text) for nodes in ends if nodes)

    chosen = edge_columns(table := given.table(is_node), given.description)
    if not all(ends) and table.is_text and table.has_header:
        some_ids |= columns.first_values(table, chosen.ends)
        chosen = edge_columns(table := given.table(is_node), given.description)
    reading.workspace.warn(*table.warnings, *shape_doubts(table))
    nulls, marks = {end: [*NULL_WORDS] for end in chosen.ends}, {}
    for cells, nodes in zip(columns.first_cells(table, chosen.ends), ends, strict=False):
        is_listed = nodes.has if nodes and nodes.has_rows else lambda _: False
        nulls[cells.column] = [word for word in null_words(cells.values) if not is_listed(word)]
        marks[cells.column] = _list_mark(cells, is_listed, section.name, reading)
    # Ids made of several parts look like lists, and are at both ends.
    return WholeEdges(table, nulls, {} if all(marks.values()) else marks), chosen


def _list_mark(
    cells: Cells, is_listed: Callable[[str], bool], relation: str, reading: Reading
) -> str:
    """What separates several ids in one cell, unless a node table lists such a cell whole."""
    name = f"list mark of {relation} {columns.key(cells.table.label(cells.column))}"
    mark = reading.workspace.inferred.get(name) or list_mark(cells.values, expects_lists=False)
    if not mark or not pa.types.is_string(cells.values.type):
        return ""
    lists = cells.values.filter(pc.match_substring(cells.values, mark[0]))
    if any(map(is_listed, lists[:1].to_pylist())):
        return ""
    reading.inferred[name] = mark
    return mark
