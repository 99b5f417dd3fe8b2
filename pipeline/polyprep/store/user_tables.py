"""Reads the user's labels, splits and lists of nodes for a store that has been made already."""

import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.sizes import memory_budget
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.labels import UNUSED, LabelInfo, is_labeled
from polyprep.inputs.streams import LabelStream
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.workspace import Workspace, releasing_memory
from polyprep.settings.inputs import LabelSettings
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder
from polyprep.store.records import FEATURES, ROW

if TYPE_CHECKING:
    from polyprep.inputs.events.rows import RowKeys
    from polyprep.inputs.tables.table import Table

_ID_ROWS = 2**18
_OWN_SIGNALS = FEATURES, ROW  # those that are a table's own columns


def read_labels(
    store: StoreFolder,
    settings: LabelSettings,
    progress: Progress = quiet,
    trained_on: LabelInfo | None = None,
) -> tuple[NDArray[Any], LabelInfo]:
    """`settings.labels` for the store's rows, as (rows, columns), with NaN where there is none.

    `trained_on` are a run's labels. Their columns are the default in a table that has them.
    """
    names = trained_on.columns if trained_on else ()
    given = _argument(store, settings.labels, "labels", settings, names)
    with _parts(store, settings, progress) as parts:
        parts.trained_on = trained_on
        if (match := _match(store, given, parts)) is None:
            stream, count, kept = parts.labels(given), store.nodes, store.node_index
        else:
            from polyprep.inputs.user.reading.row_keys import row_labels

            keys, kept = match
            stream, count = row_labels(keys, parts), len(keys)
        labels, absent = _taken(stream, count, kept)
    _warn_of_absent(absent, given, store, progress)
    _refuse_stored_name(store, stream.info)
    return labels, stream.info


def read_splits(
    store: StoreFolder, settings: LabelSettings, progress: Progress = quiet
) -> NDArray[np.int8]:
    """`settings.splits` for the store's rows, as (rows, splits) roles."""
    given = _argument(store, settings.splits, "splits", settings)
    with _parts(store, settings, progress) as parts:
        if (match := _match(store, given, parts)) is None:
            roles, kept = parts.splits(given).all_roles(store.nodes), store.node_index
        else:
            from polyprep.inputs.user.reading.row_keys import row_roles

            keys, kept = match
            roles = row_roles(keys, parts.workspace).T
    is_absent = (roles != UNUSED).any(axis=1)
    is_absent[kept[kept >= 0]] = False
    _warn_of_absent(int(is_absent.sum()), given, store, progress)
    return np.where((kept >= 0)[:, None], roles[kept], np.int8(UNUSED))


def read_rows(
    store: StoreFolder, rows: object, settings: LabelSettings, progress: Progress = quiet
) -> Positions | None:
    """The ascending dated rows that a table names. None if it only lists nodes."""
    if store.contents.row_table is None:
        return None
    given = _argument(store, rows, "nodes", settings)
    with _parts(store, settings, progress) as parts:
        match = _match(store, given, parts)
    return None if match is None else np.flatnonzero(match[1] >= 0)


def read_selection(
    store: StoreFolder,
    nodes: object,
    settings: LabelSettings | None = None,
    progress: Progress = quiet,
) -> Positions:
    """The positions, among all nodes, of the ids in a file or a sequence: ascending, distinct."""
    settings = settings or LabelSettings()
    given = _argument(store, nodes, "nodes", settings)
    with _parts(store, settings, progress) as parts:
        return parts.selection(given).read()


def _argument(
    store: StoreFolder,
    value: object,
    part: str,
    settings: LabelSettings,
    labels: Sequence[str] = (),
) -> Argument:
    """A table's ids default to the store's own column, and its label columns to `labels`."""
    given = Argument.of(value, part, settings)
    if given.form != "table":
        return given
    from polyprep.inputs.tables import columns
    from polyprep.inputs.user.unnamed_ids import as_linked_table

    table, flag, own = given.table(), given.description.id_column, store.contents.id_column
    has_labels = labels and all(columns.usual(table, [columns.key(name)]) for name in labels)
    if has_labels and given.description.label_column is None:
        given = given.described(label_column=labels)
    if flag is None and own and columns.usual(table, [columns.key(own)]):
        return given.described(id_column=own)
    may_lack_ids = {flag, own} <= {None, "", columns.NO_IDS} and part != "nodes"
    if may_lack_ids and (links := _links(store, table)):
        return as_linked_table(given, table, links, NodeIndex(store.nodes, store.path))
    return given


def _links(store: StoreFolder, table: "Table") -> list[int]:
    """The table's link columns, if it has all those from which the store's whole graph was made."""
    from polyprep.inputs.ids.links import recorded_links
    from polyprep.inputs.tables import columns

    contents = store.contents
    names = [recorded_links(relation, contents.inferred) for relation in contents.relations]
    found = [columns.matching(table, name) for own in names for name in own]
    return [own[0] for own in found] if all(names) and all(found) else []


@contextmanager
def _parts(store: StoreFolder, settings: LabelSettings, progress: Progress) -> Iterator[PartReader]:
    budget = memory_budget(getattr(settings, "memory", None))
    with releasing_memory(), tempfile.TemporaryDirectory(prefix="polyprep-") as folder:
        workspace = Workspace(Location.of(folder), Path(folder), budget, progress)
        parts = PartReader(_known_nodes(store, store.contents.target, workspace), workspace)
        yield parts
    for note in parts.notes:
        progress(Notice(note))


def _known_nodes(store: StoreFolder, node_type: str, workspace: Workspace) -> NodeIndex:
    count = store.contents.node_types[node_type].nodes

    def batches() -> Iterator[tuple[int, NDArray[Any]]]:
        starts = range(0, count, _ID_ROWS)
        return ((at, store.ids_at(slice(at, at + _ID_ROWS), node_type)) for at in starts)

    for first in 0, 1:
        if all(np.array_equal(ids, first + at + np.arange(len(ids))) for at, ids in batches()):
            return NodeIndex(count, store.path, first)
    from polyprep.inputs.ids.collector import IdFile
    from polyprep.inputs.ids.keyed import build_index

    keys = IdFile.of((ids for _, ids in batches()), workspace.scratch)
    nodes = build_index(keys, keys.count, store.path, workspace.index_bytes)
    nodes.origin = f"The ids are those of the store {store.path}."
    return nodes


def _match(
    store: StoreFolder, given: Argument, parts: PartReader
) -> tuple["RowKeys", NDArray[Any]] | None:
    """The keys of the user's table and, for each of the store's rows, its row among them or -1.

    None where `given` has a row for each node, which then serves all of that node's rows.
    """
    if (record := store.contents.row_table) is None or given.form != "table":
        return None
    from polyprep.inputs.events.rows import find_rows
    from polyprep.inputs.user.reading.row_keys import read_row_keys

    types = {store.contents.target: parts.nodes}
    for name in {*record.ends.values()} - types.keys():
        types[name] = _known_nodes(store, name, parts.workspace)
    ends = {column: types[name] for column, name in record.ends.items()}
    clock = Clock(None, store.contents.inferred)
    if (keys := read_row_keys(given, ends, record.time_name, clock, parts.workspace)) is None:
        return None
    nodes = store.array(NODES, "ends").read(slice(None))
    return keys, find_rows(keys, nodes, store.row_times)


def _taken(stream: LabelStream, count: int, kept: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """The labels at the places `kept`, of which -1 has none, and how many labels that leaves."""
    labels = np.full((len(kept), len(stream.info.columns)), np.nan, stream.dtype)
    order, start, absent = np.argsort(kept, kind="stable"), 0, 0
    ascending = kept[order]
    for batch in stream.batches(0, count):
        span = slice(*np.searchsorted(ascending, [start, start + len(batch)]))
        labels[order[span]], is_absent = batch[ascending[span] - start], is_labeled(batch)
        is_absent[ascending[span] - start] = False
        start, absent = start + len(batch), absent + int(is_absent.sum())
    return labels, absent


def _refuse_stored_name(store: StoreFolder, info: LabelInfo) -> None:
    """Training refuses an exact copy of the label. An older version of it has only its name."""
    names = {name.casefold() for name in info.columns}
    own = (signal for name, signal in store.contents.signals.items() if name in _OWN_SIGNALS)
    columns = (name.partition("=")[0] for signal in own for name in signal.channel_names or ())
    if column := next((column for column in columns if column.casefold() in names), None):
        raise InputError(
            f"The label is also the feature {column!r} of {store.path}, so a model would read off "
            f"the answer. Precompute again with --exclude-columns {shlex.quote(column)}. If the "
            "two only share a name, rename the label column."
        )


def _warn_of_absent(count: int, given: Argument, store: StoreFolder, progress: Progress) -> None:
    if not count:
        return
    fact = f"in {given.name} are left out, since {store.path} did not keep them."
    if store.contents.row_table is None:
        text = f"{count:,} of the nodes {fact} To use them, precompute with --nodes all."
    else:
        text = f"{count:,} of the rows {fact}"
    progress(Notice(text, warning=True))
