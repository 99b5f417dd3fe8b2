"""A table of labels or splits that is matched with dated rows by its ids and its time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.events.rows import RowKeys, match_rows
from polyprep.inputs.streams import Workspace
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import hold_times
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.survey.tables import open_given


def read_row_keys(
    given: Argument,
    ends: Mapping[str, KnownNodes],
    time_name: str | None,
    clock: Clock,
    workspace: Workspace,
) -> tuple[RowKeys, Description] | None:
    """The table's keys, and a description that names their columns.

    `ends` has the rows' id columns. None if the table has a row for each node instead.
    """
    table, description, names = open_given(given), given.description, [*ends]
    if len(columns.remaining(table, [])) <= 1 and given.description.text_format.part == "nodes":
        return None
    if len(names) > 1:
        ids = columns.chosen(table, names, "--row-ids")
    else:
        named = [] if description.id_column else columns.usual(table, [columns.key(names[0])])
        ids = named[:1] or [columns.id_column(table, description)]
    time = None if time_name is None else _time_column(table, description, time_name, ids)
    if time is None and len(ids) == 1:
        return None
    first, *others = (nodes.index for nodes in ends.values())
    join = Join(table, first, description, workspace.progress, *others)
    part = f"the {description.text_format.part}"
    keys = RowKeys.read(
        join, ids, None if time is None else clock.column(table, time, part), workspace
    )
    return keys, replace(
        description,
        id_column=table.label(ids[0]),
        row_ids=list(map(table.label, ids)),
        time_column=None if time is None else table.label(time),
        time_is_shared=False,
    )


def find_rows(
    keys: RowKeys, nodes: NDArray[Any], times: NDArray[np.float64] | None
) -> NDArray[np.signedinteger[Any]]:
    """For each stored row, its row among `keys`, or -1. Rows with equal keys pair off in order."""
    given = keys.keys()
    stored: list[Any] = [*nodes.T, times][: len(given)]
    found = match_rows([*stored, _turns(stored)], [*given, _turns(given)])
    found = np.where(found < 0, match_rows(stored, given), found)
    if (found < 0).all():
        what = "the ids" if keys.times is None else "the id and the time"
        raise InputError(f"No row of {keys.table.name} has {what} of a row of the store.")
    return found


def _turns(keys: list[Any]) -> NDArray[np.int64]:
    """For each row, how many earlier rows equal it."""
    groups = match_rows(keys, keys)
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns


def _time_column(table: Table, description: Description, name: str, ids: list[int]) -> int | None:
    """It has the rows' name for it, or the one that predictions have, or it holds dates."""
    if (flagged := columns.time_column(table, description, optional=True)) is not None:
        return flagged
    found = columns.usual(table, [columns.key(name)]) or columns.usual(table, ["time"])
    if not found and (others := columns.remaining(table, ids)):
        found = [cells.column for cells in columns.first_cells(table, others) if hold_times(cells)]
    if len(found) > 1:
        raise InputError(
            f"The time of {table.name} could be {table.titles(found)}. Name that column {name}."
        )
    return found[0] if found else None
