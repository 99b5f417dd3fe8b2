"""Finds the feature columns that are the label in another coding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.labels import LabelInfo, is_labeled

SAMPLE_VALUES = 2**22  # as many as are worth comparing
_COMPARED_TASKS = 16
# With fewer labels than these, a column may agree with them by chance.
LEAST_LABELS, _LEAST_OUTSIDE_ONE_CLASS, _LEAST_FOR_A_CLASS = 50, 10, 5


def label_copies(
    values: NDArray[Any], owners: Sequence[str], codes: NDArray[Any], info: LabelInfo
) -> Iterator[str]:
    """The columns that are the labels in another coding. `owners` has each channel's column."""
    labelled = is_labeled(codes)
    if labelled.sum() < LEAST_LABELS:
        return
    values, codes, names = values[labelled], codes[labelled], np.array(owners)
    if info.classes:
        _, firsts, places, sizes = np.unique(codes[:, 0], True, True, True)
        rest = len(codes) - sizes.max()
        if rest < _LEAST_OUTSIDE_ONE_CLASS or len(codes) < _LEAST_FOR_A_CLASS * len(sizes):
            return
        follows = (values == values[firsts][places]).all(axis=0)
        for name in dict.fromkeys(names[follows].tolist()):
            if len(np.unique(values[firsts][:, follows & (names == name)], axis=0)) == len(sizes):
                yield name
        return
    for target in codes.T[:_COMPARED_TASKS].astype(np.float64):
        x, y = values[~np.isnan(target)].astype(np.float64), target[~np.isnan(target)]
        if len(y) and (y != np.median(y)).sum() >= _LEAST_OUTSIDE_ONE_CLASS:
            x, y = x - x.mean(axis=0), y - y.mean()
            yield from names[(y @ x) ** 2 > (1 - 1e-6) * (y @ y) * (x * x).sum(axis=0)].tolist()
