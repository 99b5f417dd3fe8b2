"""Which nodes `--nodes` names, and how they are read from a store a bounded span at a time."""

from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.inputs.user.replacements import read_rows, read_selection
from polyprep.models.learning.examples import stored_labels
from polyprep.models.learning.inputs import spans
from polyprep.models.learning.splits import Positions
from polyprep.settings.inputs import NODE_WORDS, LabelSettings, TableSettings
from polyprep.store.reader import Store


class ChosenNodes(NamedTuple):
    """Ascending rows of the store, or if it did not keep them all, positions among its nodes."""

    places: Positions | range
    are_rows: bool


def select_nodes(
    store: Store, nodes: object, tables: TableSettings, progress: Progress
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
        return ChosenNodes(stored_labels(store)[0], True)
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


def in_steps(
    wanted: Positions | range, chunk_rows: int, span_rows: int, step: int
) -> Iterator[tuple[Positions, list[slice]]]:
    """Spans of `wanted` to read at once, each with the steps in which it is then worked through.

    A span is a whole number of steps, so that not even a last digit depends on --memory.
    """
    for span in spans(wanted, chunk_rows, max(1, span_rows // step) * step):
        rows = np.asarray(wanted[span])
        yield rows, [slice(start, start + step) for start in range(0, len(rows), step)]
