"""The feature transforms, shared by precompute and the full-graph models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.settings.precompute import Transform

Floats = NDArray[np.float64]


def normalize_rows(features: NDArray[Any]) -> NDArray[Any]:
    """Divide each row by the sum of its absolute values. A zero row stays zero."""
    sums = np.abs(features).sum(axis=1, keepdims=True, dtype=np.float64)
    wide_enough = np.promote_types(features.dtype, np.float32)
    return np.asarray(features / np.where(sums > 0, sums, 1), wide_enough)


def standardizing_scale(mean: Floats, deviation: Floats) -> Floats:
    """1/deviation, or 0 for a column that is constant but for rounding."""
    varies = deviation > 1e-12 * np.abs(mean)
    return np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


def apply_transform(features: NDArray[Any], transform: Transform) -> NDArray[np.float32]:
    """Transform a whole (nodes, channels) matrix in memory."""
    if transform == "row-normalize":
        features = normalize_rows(features)
    elif transform == "standardize":
        mean = features.mean(axis=0, dtype=np.float64)
        deviation = features.std(axis=0, dtype=np.float64)
        features = (features - mean) * standardizing_scale(mean, deviation)
    return np.asarray(features, np.float32)
