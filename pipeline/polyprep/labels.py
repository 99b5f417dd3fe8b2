"""How labels and splits are represented, from the sources through to the trainers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.settings.names import Metric, Task

# A node's role in one split, stored as int8.
UNUSED, TRAIN, VALID, TEST = range(4)
ROLES = {"train": TRAIN, "valid": VALID, "test": TEST}


@dataclass(frozen=True)
class LabelInfo:
    """What a float32 (nodes, columns) label matrix means. NaN is unlabelled.

    Binary and multiclass labels are one column of positions in `classes`, which holds the user's
    own values in sorted order. Multilabel columns hold 0 or 1, and regression columns the targets.
    """

    task: Task
    columns: tuple[str, ...] = ("label",)
    classes: tuple[str | int | float | bool, ...] = ()
    metric: Metric | None = None  # set when the data set defines one
    evaluator: str | None = None  # the name that OGB's Evaluator knows the data set by


def is_labeled(labels: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which rows have a value in any column."""
    return np.asarray(~np.isnan(labels).all(axis=1))
