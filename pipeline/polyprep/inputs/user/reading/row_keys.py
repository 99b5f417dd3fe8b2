"""A table of labels or splits that is matched with dated rows by its ids and its time."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.events.rows import RowKeys
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.streams import LabelStream
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import hold_times
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.splits import read_roles, split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.unnamed_ids import refuse_unclear_index
from polyprep.inputs.workspace import Workspace


def read_row_keys(
    given: Argument,
    ends: Mapping[str, NodeIndex],
    time_name: str | None,
    clock: Clock,
    workspace: Workspace,
) -> RowKeys | None:
    """`ends` has the rows' id columns. None if the table has a row for each node instead."""
    table, description, names = given.table(), given.description, [*ends]
    part = description.text_format.part
    if part == "nodes" and len(columns.remaining(table, [])) <= 1:
        return None
    if len(names) > 1:
        ids = columns.chosen(table, names, "--row-ids")
    else:
        named = [] if description.id_column else columns.usual(table, [columns.key(names[0])])
        ids = named[:1] or [columns.id_column(table, description)]
    time = None if time_name is None else _time_column(table, description, time_name, ids)
    if time is None and len(ids) == 1:
        return None
    indexes = dict(zip(ids, ends.values(), strict=False))
    times = None if time is None else clock.column(table, time, f"the {part}")
    time_column = None if time is None else table.label(time)
    description = replace(description, time_column=time_column, time_is_shared=False)
    if ids[0] in columns.unnamed(table):
        refuse_unclear_index(table, description, is_list=part == "nodes")
    row_ids = list(map(table.label, ids))
    description = replace(description, id_column=row_ids[0], row_ids=row_ids)
    return RowKeys.read(table, description, indexes, times, workspace)


def row_labels(rows: RowKeys, parts: PartReader) -> LabelStream:
    """A label for each of `rows`."""
    names = list(map(rows.table.label, label_columns(rows.table, rows.description)))
    return parts.table_labels(*rows.as_nodes(parts.workspace, label_column=names), "rows")


def row_roles(rows: RowKeys, workspace: Workspace) -> NDArray[np.int8]:
    """As (splits, rows)."""
    names = list(map(rows.table.label, split_columns(rows.table, rows.description)))
    return read_roles(*rows.as_nodes(workspace, split_column=names))


def _time_column(table: Table, description: Description, name: str, ids: list[int]) -> int | None:
    """It has the rows' name for it, or the one that predictions have, or it holds dates."""
    if (flagged := columns.time_column(table, description, optional=True)) is not None:
        return flagged
    found = columns.usual(table, [columns.key(name)]) or columns.usual(table, ["time"])
    others = columns.remaining(table, ids)
    # A node table may serve as a list of nodes, and its dates are then their own.
    is_node_table = description.text_format.part == "nodes" and len(ids) == 1 and len(others) > 1
    if others and not (found or is_node_table):
        found = [cells.column for cells in columns.first_cells(table, others) if hold_times(cells)]
    if len(found) > 1:
        raise InputError(
            f"The time of {table.name} could be {table.titles(found)}. Name that column {name}."
        )
    return found[0] if found else None
