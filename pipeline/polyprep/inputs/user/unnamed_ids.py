"""Ids that no flag and no usual name points to.

The usual rules then take pandas' unnamed index, or the rows' numbers. But another column may hold
the ids, which is called the index's rival here. Where that cannot be settled, the table is refused.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.description import Description
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keys import as_text
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.numbered import NumberedTable
from polyprep.inputs.tables.numbers import share_of_numbers
from polyprep.inputs.tables.splits import mask_column, split_columns, usual_split_columns
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.user.argument import Argument
from polyprep.settings.inputs import listed

_SAMPLE_ROWS = 1000
_TELLING_ROWS = 3  # in fewer, any column may be distinct by chance
_LIKE_AN_ID = re.compile(r"[\w+-]+|\S+@\S+")


def refuse_unclear_index(table: Table, description: Description, is_list: bool = False) -> None:
    """For labels or splits whose ids could be pandas' row numbers, or the next column.

    With `is_list`, the table only names nodes or dated rows.
    """
    part = description.text_format.part
    if part == "features" or not has_index_ids(table, description):
        return
    is_dated = columns.time_column(table, description, optional=True) is not None
    try:
        own = label_columns if part == "labels" else split_columns
        taken = [] if is_list else own(table, description)
    except InputError:
        return  # The table's reader says so.
    if is_list and not is_dated and len(columns.remaining(table, [])) > 1:
        return  # A node table may serve as a list.
    if is_list and mask_column(table) is not None:
        return
    least_rows = 1 if is_list else _TELLING_ROWS
    pair = _index_and_rival(table, description, taken, is_dated or is_list, least_rows)
    if pair and not _are_same(*pair):
        raise InputError(_index_doubt(pair[1]))


def with_ids_beside_index(
    given: Argument, table: Table, edge_ends: Collection[tuple[Table, int]], warnings: list[str]
) -> Argument:
    """A feature table's ids are pandas' index or the next column: whichever the edges name."""
    description = given.description
    if not (has_index_ids(table, description) and (pair := _index_and_rival(table, description))):
        return given
    index, rival = pair
    named = {text for edges, end in edge_ends for text in columns.first_values(edges, [end])}
    wanted = pa.array(named or _sample(index), pa.string())  # Arrays of edges name rows.
    found = np.zeros((2, len(wanted)), bool)
    for batch in table.batches([index.column, rival.column], quiet):
        found |= [np.asarray(pc.is_in(wanted, as_text(cells.values))) for cells in batch]
    in_index, in_rival = found.sum(axis=1)
    if in_rival > in_index:
        return given.described(id_column=table.label(rival.column))
    if in_rival == in_index > 0 and not _are_same(index, rival):
        raise InputError(_index_doubt(rival))
    if 2 * in_rival > in_index:
        warnings.append(f"{_index_doubt(rival)} The index is used.")
    return given


def refuse_passed_over_ids(table: Table, description: Description, nodes: NodeIndex) -> None:
    """For a table such as `label,account`, which seems to have no ids but names the nodes."""
    if description.id_column == columns.NO_IDS or description.text_format.part == "features":
        return
    others = columns.remaining(table, _named_parts(table, description))
    if len(table.columns) == 1 or not others:
        return
    for cells in columns.first_cells(table, others):
        may_be_ids = len(cells) >= _TELLING_ROWS and _could_be_ids(cells)
        if may_be_ids and _are_out_of_order(nodes.find(pa.array(_sample(cells)))):
            raise InputError(
                f"The ids of {table.name} could be column {table.title(cells.column)}, which is "
                "not its first. If so, name it with --id-column. If its rows are the nodes in "
                "order, pass --id-column none."
            )


def with_linked_ids(given: Argument, table: Table, links: Collection[int]) -> Argument:
    """A table that is the whole graph needs no ids, so its first column need not hold them."""
    if columns.usual(table, columns.IDS):
        return given
    if 0 not in links:
        for cells in columns.first_cells(table, [0]):
            is_word = columns.is_id_name(table.columns[0]) or share_of_numbers(cells) < 1
            if is_word and len(cells.values.drop_null().unique()) == len(cells):
                return given.described(id_column=table.label(0))
    return _without_ids(given)


def as_linked_table(
    given: Argument, table: Table, links: Collection[int], rows: NodeIndex
) -> Argument:
    """Later labels or splits, in a table like the one without ids whose `rows` are the nodes.

    It is read as that one was, unless pandas' index says which of those rows these are.
    """
    if given.description.id_column == columns.NO_IDS:
        return _without_ids(given)
    linked, unnamed = with_linked_ids(given, table, links), columns.unnamed(table)
    index = next(iter(unnamed), None) if table.index_column is None else table.index_column
    if index is None or linked.description.id_column != columns.NO_IDS:
        return linked
    if index not in unnamed or NumberedTable(table, None, 0).count_rows() != rows.count:
        return given.described(id_column=table.label(index))
    if _are_out_of_order(rows.find(columns.first_cells(table, [index])[0].values)):
        raise InputError(
            f"The index of {table.name} is out of order, so its rows could follow either. If they "
            "are in the order of the store's table, pass --id-column none. If the index holds "
            "their places there, give it the name id."
        )
    return linked


def has_index_ids(table: Table, description: Description) -> bool:
    """Whether the usual rules take a column without a name for the ids."""
    if description.id_column is not None or isinstance(table, NumberedTable):
        return False
    unnamed = columns.unnamed(table)
    return bool(unnamed) and columns.id_column(table, description) in unnamed


def _without_ids(given: Argument) -> Argument:
    """Read as a feature table is under --id-column none, whatever its columns are named."""
    text_format = replace(given.description.text_format, part="features")
    return given.described(id_column=columns.NO_IDS, text_format=text_format)


def _are_out_of_order(places: Positions) -> bool:
    """Whether the rows all name nodes, and not simply the first ones in turn."""
    return bool(places.min() >= 0 and (places != np.arange(len(places))).any())


def _index_and_rival(
    table: Table,
    description: Description,
    taken: Collection[int] = (),
    may_repeat: bool = False,
    least_rows: int = _TELLING_ROWS,
) -> list[Cells]:
    """The first cells of the index and of the first free column, if both could be the ids."""
    index, settings = columns.id_column(table, description), description.feature_settings
    time = columns.time_column(table, description, optional=True)
    rival = columns.remaining(table, [index, time, *taken, *_named_parts(table, description)])[:1]
    flags = settings.feature_columns, settings.categorical, settings.dates, settings.text
    if not rival or rival[0] in _matching(table, *flags, description.row_columns):
        return []
    pair = columns.first_cells(table, [index, *rival])
    are_row_numbers = (
        pair and len(pair[0]) >= least_rows and all(map(str.isdecimal, _sample(pair[0])))
    )
    return pair if are_row_numbers and _could_be_ids(pair[1], may_repeat) else []


def _are_same(index: Cells, rival: Cells) -> bool:
    """Down to the last row, since sorted ids may have their first gap anywhere."""
    batches = index.table.batches([index.column, rival.column], quiet)
    return all(as_text(one.values).equals(as_text(other.values)) for one, other in batches)


def _index_doubt(rival: Cells) -> str:
    return (
        f"The ids of {rival.table.name} could be its index, or column "
        f"{rival.table.title(rival.column)}. If that column holds them, name it with --id-column. "
        "If not, give the index the name id."
    )


def _named_parts(table: Table, description: Description) -> list[int]:
    """The columns that a flag or a usual name marks as labels or splits."""
    labels = _matching(table, description.label_column) or columns.usual(table, columns.LABELS)
    return labels + (_matching(table, description.split_column) or usual_split_columns(table))


def _matching(table: Table, *flags: object) -> list[int]:
    return [at for flag in flags for name in listed(flag) for at in columns.matching(table, name)]


def _could_be_ids(cells: Cells, may_repeat: bool = False) -> bool:
    values = _sample(cells)
    is_distinct = may_repeat or len(set(values)) == len(values)
    return is_distinct and all(map(_LIKE_AN_ID.fullmatch, values))


def _sample(cells: Cells) -> list[str]:
    return list(map(str, cells.values[:_SAMPLE_ROWS].to_pylist()))
