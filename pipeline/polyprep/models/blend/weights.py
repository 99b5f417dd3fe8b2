"""Weighing candidates by their scores on the validation rows."""

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.metrics import Labels, Scores, ideal_scores

_LEAST_WEIGHT = 0.02  # a candidate with less is not worth running for every prediction
_REWEIGHTINGS = 20


def errors(truth: Labels, scores: Scores, info: LabelInfo) -> Floats:
    """How far each score is from the truth, as one vector. Blank cells count as no error."""
    return np.asarray(np.nan_to_num(scores.astype(float) - ideal_scores(truth, info))).ravel()


def weigh(each: list[Floats], absolute: bool = False) -> Floats:
    """Weights that are not negative and sum to 1, for the least squared sum of these `errors`.

    For probabilities that is the Brier score, which one confident mistake cannot dominate. With
    `absolute`, the sum of their sizes is made least instead, by reweighted least squares.
    """
    columns = np.stack(each, axis=1)
    weights = _least_squares(columns)
    for _ in range(_REWEIGHTINGS if absolute else 0):
        misses = np.abs(columns @ weights)
        floor = 0.01 * misses.mean() or 1
        weights = _least_squares(columns / np.sqrt(misses.clip(min=floor))[:, None])
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def _least_squares(columns: Floats) -> Floats:
    from scipy.optimize import nnls

    columns = columns / (np.linalg.norm(columns, axis=0).min() or 1)
    # The least |Ew|² + (Σw - 1)² lies on the same ray as the least |Ew|² with Σw = 1.
    matrix = np.vstack([np.linalg.qr(columns, mode="r"), np.ones(columns.shape[1])])
    weights = nnls(matrix, np.eye(len(matrix))[-1])[0]
    return np.asarray(weights / weights.sum())
