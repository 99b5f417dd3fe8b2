"""Which rows `--nodes` names, and the batches in which rows are scored."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.models.learning.examples import stored_labels
from polyprep.models.learning.inputs import ViewValues
from polyprep.settings.inputs import NODE_WORDS, LabelSettings, TableSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.user_tables import read_rows, read_selection

RowKeys = dict[str, NDArray[Any]]  # some rows' ids and times, by column name


class Batch(NamedTuple):
    """Rows to score, whether from a store, from its lookup or made up for new nodes."""

    keys: RowKeys
    values: ViewValues  # the predictor's inputs
    is_new: bool = False  # new rows are in no split, whatever their ids
    counts: Mapping[str, NDArray[np.int64]] = {}  # for new rows, what had to be made up


class ChosenNodes(NamedTuple):
    """Ascending rows of the store, or if it did not keep them all, positions among its nodes."""

    places: Positions | range
    are_rows: bool


def select_nodes(
    store: StoreFolder, nodes: object, tables: TableSettings, progress: Progress
) -> ChosenNodes:
    """`nodes` is None for the stored rows, `all`, `labeled`, a file of ids, or the ids.

    Where rows are dated or are events, a table of their ids and times names single rows, and a
    plain id stands for all the rows that start with it.
    """
    word = NODE_WORDS.get(nodes.lower()) if isinstance(nodes, str) else None
    has_row_table = store.contents.row_table is not None
    if nodes is None or (word == "all" and has_row_table):
        return ChosenNodes(range(store.rows), True)
    if word == "labeled":
        if not len(labeled := stored_labels(store)[0]):
            raise InputError(f"None of the {store.rows:,} rows of {store.path} has a label.")
        return ChosenNodes(labeled, True)
    if word == "all":
        return ChosenNodes(range(store.nodes), store.rows == store.nodes)
    how = LabelSettings(**{s.name: getattr(tables, s.name) for s in fields(TableSettings)})
    if has_row_table:
        if (rows := read_rows(store, nodes, how, progress)) is None:
            listed = read_selection(store, nodes, how, progress)
            rows = np.flatnonzero(np.isin(store.node_index, listed))
        if not len(rows):
            raise InputError(f"--nodes names no row of {store.path}.")
        return ChosenNodes(rows, True)
    if not len(positions := read_selection(store, nodes, how, progress)):
        raise InputError("--nodes names no nodes.")
    if store.rows == store.nodes:
        return ChosenNodes(positions, True)
    rows = np.searchsorted(store.node_index, positions).clip(max=store.rows - 1)
    are_kept = np.array_equal(store.node_index[rows], positions)
    return ChosenNodes(rows if are_kept else positions, are_kept)


def steps(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))


def rows_of(arrays: Mapping[str, NDArray[Any]], rows: slice) -> dict[str, NDArray[Any]]:
    return {name: each[rows] for name, each in arrays.items()}
