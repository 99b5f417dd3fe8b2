"""Reading labels as another task than their values suggest, for `--task`."""

from dataclasses import replace

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_CLASSES
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.metrics import Labels
from polyprep.settings.names import TaskName

_EXACT_IN_FLOAT32 = 2**24  # whole numbers up to here


def as_task(labels: Labels, info: LabelInfo, task: TaskName | None) -> tuple[Labels, LabelInfo]:
    """`labels` and `info`, coded for `task`. None keeps them as they are."""
    if task is None or task == info.task:
        return labels, info
    changed = replace(info, task=task, metric=None, evaluator=None)
    if task in ("binary", "multiclass"):
        return _as_classes(labels, changed)
    values = _values(labels, changed) if info.classes else labels
    if task == "multilabel" and not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise InputError(
            f"--task multilabel needs labels of 0 or 1, and these run from {np.nanmin(values):g} "
            f"to {np.nanmax(values):g}. Use multiclass or regression."
        )
    return values, replace(changed, classes=())


def _values(labels: Labels, info: LabelInfo) -> Labels:
    try:
        values = np.array([*info.classes, np.nan], np.float64)
    except ValueError:
        raise InputError(
            f"--task {info.task} needs numbers, and the labels are text such as "
            f"{info.classes[0]!r}. Use multiclass."
        ) from None
    if np.nanmax(abs(values)) <= _EXACT_IN_FLOAT32:
        values = values.astype(np.float32)
    return values[np.nan_to_num(labels, nan=len(info.classes)).astype(np.int64)]


def _as_classes(labels: Labels, info: LabelInfo) -> tuple[Labels, LabelInfo]:
    if labels.shape[1] > 1:
        raise InputError(
            f"--task {info.task} needs one label column, and there are {labels.shape[1]}. "
            "Use multilabel or regression."
        )
    if not info.classes:
        known = ~np.isnan(labels)
        values, codes = np.unique(labels[known], return_inverse=True)
        labels = np.full(labels.shape, np.nan, np.float32)
        labels[known] = codes
        kind = int if (values == values.round()).all() else lambda value: float(str(value))
        info = replace(info, classes=tuple(map(kind, values)))
    most = 2 if info.task == "binary" else MAX_CLASSES
    if not 2 <= len(info.classes) <= most:
        raise InputError(
            f"--task {info.task} takes at least 2 classes and at most {most:,}, and the labels "
            f"have {len(info.classes):,} values. Choose another --task."
        )
    return labels, info
