"""A store's label views for other training labels than its own, such as another split's."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location, fingerprint
from polyprep.engine.job import Job
from polyprep.engine.materialize import engine_at
from polyprep.engine.remaking import require_graph
from polyprep.engine.request.view_choice import with_views
from polyprep.inputs.labels import LabelInfo
from polyprep.settings.resources import LocalResources
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS
from polyprep.views.signals.labels import (
    TrainingLabels,
    label_channels,
    label_record,
    own_training_labels,
)


def with_training_labels(
    store: StoreFolder,
    rows: NDArray[np.int64],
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
    names, training = _label_views(store), _training(rows, labels, info)
    if not names or _is_own(store, training):
        return store
    contents, root = _with_other_labels(store.contents, names, training), Location.of(folder)
    views = [contents.views[name] for name in names]
    other = StoreFolder(
        store.root, contents, {view.stage: root / view.fingerprint for view in views}
    )
    if not all(other.is_finished(view.stage) for view in views):
        _require_graph(store)
        with engine_at(root, resources, progress) as engine:
            engine.materialize(Job(other, training=training))
            engine.drop_temporary_files()
    return other


def require_label_views(
    store: StoreFolder, rows: NDArray[np.int64], labels: NDArray[Any], info: LabelInfo
) -> None:
    """Refuse now if `with_training_labels` would need a graph that the store no longer has."""
    if not _is_own(store, _training(rows, labels, info)):
        _require_graph(store)


def _label_views(store: StoreFolder) -> list[str]:
    return [name for name in store.views if store.view(name).uses_labels]


def _training(rows: NDArray[np.int64], labels: NDArray[Any], info: LabelInfo) -> TrainingLabels:
    order = np.argsort(rows)
    return TrainingLabels(np.asarray(rows, np.int64)[order], labels[order], info)


def _is_own(store: StoreFolder, training: TrainingLabels) -> bool:
    return _digest(training) == _digest(own_training_labels(store))


def _require_graph(store: StoreFolder) -> None:
    try:
        require_graph(store)
    except InputError as error:
        raise InputError(
            f"The label views must be made again for other training labels than the store's own. "
            f"{error} Or leave them out with --views."
        ) from None


def _digest(training: TrainingLabels) -> str:
    values = np.nan_to_num(np.ascontiguousarray(training.labels, np.float64), nan=np.inf)
    digest = hashlib.sha256(training.rows.tobytes() + values.tobytes()).hexdigest()
    return fingerprint(digest, label_channels(training.info))


def _with_other_labels(contents: Contents, names: list[str], training: TrainingLabels) -> Contents:
    stages = {contents.views[name].stage for name in names}
    signal = label_record(contents, training.info, _digest(training))
    other = replace(
        contents,
        label_info=training.info,
        signals=contents.signals | {contents.signal_name(LABELS, contents.target): signal},
        views={name: view for name, view in contents.views.items() if name not in names},
        paths={stage: path for stage, path in contents.paths.items() if stage not in stages},
    )
    other = with_views(other, names, {}, like=contents.views)
    return replace(other, label_info=contents.label_info, views=contents.views | other.views)
