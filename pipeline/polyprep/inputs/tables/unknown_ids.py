"""Causes of unknown ids for which dropping the rows would give a false graph."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.arrays import Positions
from polyprep.core.events import quiet
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keys import as_integers
from polyprep.inputs.tables.table import Cells, Table

FROM_ONE = (
    "This file never names 0, so its ids seem to count from 1: pass --first-id 1. If they do count "
    "from 0, say so with --first-id 0."
)
TWO_TYPES = "describe the two node types in a --graph file"
_PEOPLE = re.compile(r"user|customer|author|buyer|member|account|card", re.IGNORECASE)
_THINGS = re.compile(r"item|product|movie|film|book|song|paper|article|merchant", re.IGNORECASE)
_FEW_ROWS = 5


def highest_from_one(table: Table, columns: Sequence[int], index: NodeIndex) -> int:
    """The highest id in `columns`, if the ids may count from 1. Otherwise 0."""
    if not index.may_count_from_one:
        return 0
    highest = 0
    for batch in table.batches(columns, quiet):
        for cells in batch:
            ids = as_integers(cells.values, pa.int64()).drop_null().to_numpy()
            if (ids < 1).any():
                return 0
            highest = max(highest, int(ids.max(initial=0)))
    return highest


def about_dropping(positions: Sequence[Positions]) -> str:
    """Dropping is advised only for stray rows. `positions` are those of one batch."""
    unknown, rows = int((np.minimum.reduce(positions) < 0).sum()), len(positions[0])
    if rows >= _FEW_ROWS and 2 * unknown > rows:
        return (
            f"{unknown:,} of {rows:,} rows there have an unknown id, so check that both files "
            "use the same ids. --unknown-ids drop suits only a node table that is a sample."
        )
    return "Correct the row, or leave out such rows with --unknown-ids drop."


def second_type(positions: Sequence[Positions], ends: Sequence[Cells]) -> tuple[str, bool]:
    """Advice if an edge's ends may be two types of node, and whether that is the likely reading.

    The sign is that one column alone has unknown ids.
    """
    unknown = [
        len(cells.values.filter(found < 0).drop_null().unique())
        for found, cells in zip(positions, ends, strict=True)
    ]
    end = int(np.argmax(unknown))
    table, rows = ends[end].table, int((positions[end] < 0).sum())
    are_named_apart = names_two_types(table, [cells.column for cells in ends])
    if min(unknown) or not max(unknown) or (max(unknown) < 2 and not are_named_apart):
        return "", False
    first, second = (cells.values.cast(pa.string()) for cells in ends)
    share_no_id = not pc.any(pc.is_in(first, second)).as_py()
    is_most = len(first) >= _FEW_ROWS and (share_no_id or 2 * rows > len(first))
    advice = (
        f"Only column {table.title(ends[end].column)} has unknown ids, in {rows:,} of "
        f"{len(first):,} rows. If it holds another kind of node, as in a table of users and "
        f"items, {TWO_TYPES}."
    )
    return advice, are_named_apart or is_most


def names_two_types(table: Table, ends: Sequence[int]) -> bool:
    """Whether the columns are named like `user_id` and `item_id`."""
    names = [table.columns[column] for column in ends]
    kinds = {(bool(_PEOPLE.search(name)), bool(_THINGS.search(name))) for name in names}
    return kinds == {(True, False), (False, True)}
