"""Labels, splits and lists of nodes for a store that has been made already."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.sizes import memory_budget
from polyprep.inputs.labels import UNUSED, LabelInfo, is_labeled
from polyprep.inputs.memory_budget import index_bytes, releasing_memory
from polyprep.inputs.roles import split_roles
from polyprep.inputs.streams import Workspace
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.nodes import KnownNodes
from polyprep.inputs.user.readers import PartReader
from polyprep.settings.inputs import LabelSettings

_ID_ROWS = 2**18


class StoredNodes(Protocol):
    """The part of a store that says which nodes there are, and which of them were kept."""

    path: str
    nodes: int
    channel_names: tuple[str, ...] | None

    @property
    def node_index(self) -> NDArray[np.int64]: ...

    def ids_at(self, positions: slice) -> NDArray[Any]: ...


def read_labels(
    store: StoredNodes, settings: LabelSettings, progress: Progress = quiet
) -> tuple[NDArray[Any], LabelInfo]:
    """`settings.labels` for the store's rows, as (rows, columns)."""
    given, kept = Argument.of(settings.labels, "labels", settings), store.node_index
    with _parts(store, settings, progress) as parts:
        stream = parts.labels(given)
        labels = np.empty((len(kept), len(stream.info.columns)), stream.dtype)
        start = labelled = 0
        for batch in stream.batches(0, store.nodes):
            rows = slice(*np.searchsorted(kept, [start, start + len(batch)]))
            labels[rows] = batch[kept[rows] - start]
            start, labelled = start + len(batch), labelled + _labelled(batch)
    _warn_of_absent(labelled - _labelled(labels), given, store, progress)
    channels = {name.casefold() for name in store.channel_names or ()}
    for name in [name for name in stream.info.columns if name.casefold() in channels][:1]:
        text = (
            f"The label column {name!r} is also a feature of {store.path}, so the model may read "
            "off the answer. Precompute with --exclude-columns to leave it out."
        )
        progress(Notice(text, warning=True))
    return labels, stream.info


def read_splits(
    store: StoredNodes, settings: LabelSettings, progress: Progress = quiet
) -> NDArray[np.int8]:
    """`settings.splits` for the store's rows, as (rows, splits) roles."""
    given = Argument.of(settings.splits, "splits", settings)
    with _parts(store, settings, progress) as parts:
        roles = split_roles(parts.splits(given), store.nodes)
    kept = roles[store.node_index]
    absent = (roles != UNUSED).any(axis=1).sum() - (kept != UNUSED).any(axis=1).sum()
    _warn_of_absent(int(absent), given, store, progress)
    return kept


def read_selection(
    store: StoredNodes,
    nodes: object,
    settings: LabelSettings | None = None,
    progress: Progress = quiet,
) -> NDArray[np.int64]:
    """The positions, among all nodes, of the ids in a file or a sequence: ascending, distinct."""
    settings = settings or LabelSettings()
    given = Argument.of(nodes, "nodes", settings)
    with _parts(store, settings, progress) as parts:
        return parts.selection(given).read()


@contextmanager
def _parts(store: StoredNodes, settings: LabelSettings, progress: Progress) -> Iterator[PartReader]:
    budget = memory_budget(getattr(settings, "memory", None))
    with releasing_memory(), tempfile.TemporaryDirectory(prefix="polyprep-") as folder:
        workspace = Workspace(Location.of(folder), Path(folder), budget, progress)
        parts = PartReader(_known_nodes(store, workspace), workspace)
        yield parts
    for note in parts.notes:
        progress(Notice(note))


def _known_nodes(store: StoredNodes, workspace: Workspace) -> KnownNodes:
    def batches() -> Iterator[tuple[int, NDArray[Any]]]:
        starts = range(0, store.nodes, _ID_ROWS)
        return ((at, store.ids_at(slice(at, at + _ID_ROWS))) for at in starts)

    for first in 0, 1:
        if all(np.array_equal(ids, first + at + np.arange(len(ids))) for at, ids in batches()):
            return KnownNodes(store.nodes, store.path, first)
    from polyprep.inputs.ids.collector import KeyFile
    from polyprep.inputs.ids.spilled import build_index

    keys = KeyFile.of((ids for _, ids in batches()), workspace.scratch)
    origin = f"The ids are those of the store {store.path}."
    index = build_index(keys, keys.count, origin, index_bytes(workspace), workspace.scratch)
    return KnownNodes(store.nodes, store.path, own_ids=index)


def _labelled(labels: NDArray[np.float32]) -> int:
    return int(is_labeled(labels).sum())


def _warn_of_absent(count: int, given: Argument, store: StoredNodes, progress: Progress) -> None:
    if count:
        text = (
            f"{count:,} of the nodes in {given.name} are left out, since {store.path} did not keep "
            "them. To use them, precompute with --nodes all."
        )
        progress(Notice(text, warning=True))
