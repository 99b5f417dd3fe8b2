"""The feature transforms, shared by precompute and the full-graph models.

A transform has a part that needs one row alone, and then a scaling that is fitted to each column.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats

ROW_WISE = ("row-normalize", "log")
_STANDARDIZING = ("standardize", "log")


def transform_rows(features: NDArray[Any], transform: str) -> NDArray[Any]:
    """The part of `transform` that is not fitted. A zero row stays zero."""
    if transform not in ROW_WISE:
        return features
    wide_enough = np.promote_types(features.dtype, np.float32)
    if transform == "log":
        return np.asarray(np.copysign(np.log1p(np.abs(features), dtype=wide_enough), features))
    sums = np.abs(features).sum(axis=1, keepdims=True, dtype=np.float64)
    return np.asarray(features / np.where(sums > 0, sums, 1), wide_enough)


def column_scaling(transform: str, statistics: Floats) -> Floats:
    """The offset and scale of x = (value - offset)·scale, from the columns' means and deviations.

    Standardising gives the scale 0 to a column that is constant but for rounding.
    """
    mean, deviation = statistics
    if transform not in _STANDARDIZING:
        return np.stack([np.zeros_like(mean), np.ones_like(mean)])
    varies = deviation > 1e-12 * np.abs(mean)
    return np.stack([mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)])


def apply_transform(features: NDArray[Any], transform: str) -> NDArray[np.float32]:
    """Transform a whole (nodes, channels) matrix in memory."""
    features = transform_rows(features, transform)
    if transform in _STANDARDIZING:
        moments = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        offset, scale = column_scaling(transform, np.stack(moments))
        features = (features - offset) * scale
    return np.asarray(features, np.float32)
