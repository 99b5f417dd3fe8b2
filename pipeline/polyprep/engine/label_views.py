"""A store's label views for other training labels than its own, such as another split's."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions, digest
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location, fingerprint
from polyprep.core.locks import locked
from polyprep.engine.job import Job
from polyprep.engine.materialize import engine_at
from polyprep.inputs.labels import LabelInfo
from polyprep.runs.files import LABEL_VIEWS
from polyprep.settings.resources import LocalResources
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS
from polyprep.views.operators.catalog import with_views
from polyprep.views.signals.labels import (
    TrainingLabels,
    label_channels,
    label_record,
    own_training_labels,
)


def with_training_labels(
    store: StoreFolder,
    rows: Positions,
    labels: NDArray[Any],
    info: LabelInfo,
    folder: str | os.PathLike[str],
    resources: LocalResources,
    progress: Progress,
) -> StoreFolder:
    """`store`, with label views that are made from `labels` at its `rows`, and from no others.

    That is `store` itself if they are its own training labels. Otherwise the views are made and
    kept under `folder`, where a later call finds them, whole or in part.
    """
    names = [name for name in store.views if store.view(name).uses_labels]
    training = _training(rows, labels, info)
    if not names or _is_own(store, training):
        return store
    contents, root = _with_other_labels(store.contents, names, training), Location.of(folder)
    views = [contents.views[name] for name in names]
    places = {view.stage: root / view.fingerprint for view in views}
    other = StoreFolder(store.root, contents, places)
    if not all(other.is_finished(view.stage) for view in views):
        _require_graph(store)
        with _in_turn(root), engine_at(root, resources, progress) as engine:
            engine.materialize(Job(other, training=training))
            engine.drop_temporary_files()
    return other


def split_folder(store: StoreFolder, split: int) -> Location:
    """For a later split's label views. Inside a label view's folder, they go when that does."""
    stage = next(view.stage for view in map(store.view, store.views) if view.uses_labels)
    return store.markers(stage).folder / LABEL_VIEWS / split


def make_views_of_later_splits(
    store: StoreFolder, resources: LocalResources, progress: Progress
) -> None:
    """For a run's later seeds, which may meet the store when it is cleaned or read-only."""
    if any(store.view(name).uses_labels for name in store.views):
        for split in range(1, store.contents.splits):
            training, folder = own_training_labels(store, split), split_folder(store, split)
            with_training_labels(store, *training, folder.url, resources, progress)


def require_label_views(
    store: StoreFolder, rows: Positions, labels: NDArray[Any], info: LabelInfo
) -> None:
    """Refuse now if `with_training_labels` would need a graph that the store no longer has."""
    if not _is_own(store, _training(rows, labels, info)):
        _require_graph(store)


def _in_turn(root: Location) -> AbstractContextManager[object]:
    """A service's processes start together. The others wait for the first, and find all done."""
    if not root.is_local:
        return nullcontext()
    os.makedirs(root.url, exist_ok=True)
    return locked((root / "lock").url)


def _training(rows: Positions, labels: NDArray[Any], info: LabelInfo) -> TrainingLabels:
    return TrainingLabels(np.asarray(rows, np.int64), labels, info).take(np.argsort(rows))


def _is_own(store: StoreFolder, training: TrainingLabels) -> bool:
    return _fingerprint(training) == _fingerprint(own_training_labels(store))


def _require_graph(store: StoreFolder) -> None:
    try:
        store.require_graph()
    except InputError as error:
        raise InputError(
            f"The label views must be made again for other training labels than the store's own. "
            f"{error} Or leave them out with --views."
        ) from None


def _fingerprint(training: TrainingLabels) -> str:
    values = np.nan_to_num(np.ascontiguousarray(training.labels, np.float64), nan=np.inf)
    return fingerprint(digest(training.rows, values), label_channels(training.info))


def _with_other_labels(contents: Contents, names: list[str], training: TrainingLabels) -> Contents:
    stages = {contents.views[name].stage for name in names}
    signal = label_record(contents, training.info, _fingerprint(training))
    other = replace(
        contents,
        label_info=training.info,
        signals=contents.signals | {contents.signal_name(LABELS, contents.target): signal},
        views={name: view for name, view in contents.views.items() if name not in names},
        paths={stage: path for stage, path in contents.paths.items() if stage not in stages},
    )
    other = with_views(other, names, like=contents.views)
    return replace(other, label_info=contents.label_info, views=contents.views | other.views)
