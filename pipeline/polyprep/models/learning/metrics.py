"""Metrics, as the data set or the user defines them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo, positive_class
from polyprep.inputs.streams import Split
from polyprep.models.learning.ogb_offline import import_ogb
from polyprep.settings.names import Metric, TaskName

Labels = NDArray[np.floating]  # (rows, columns), coded as `LabelInfo` says. NaN is a blank
# A model's answers: (rows, classes) probabilities for binary and multiclass tasks, (rows, columns)
# probabilities for multilabel, and for regression the values in the labels' own units.
Scores = NDArray[np.floating]

# The first is the default. A ranking metric gives a constant answer no credit on rare positives.
_METRICS: dict[TaskName, tuple[Metric, ...]] = {
    "binary": ("roc-auc", "average-precision", "accuracy", "f1"),
    "multiclass": ("accuracy", "f1", "roc-auc", "average-precision"),
    "multilabel": ("roc-auc", "average-precision", "accuracy", "f1"),
    "regression": ("rmse", "mae"),
}
_RANKING = "roc-auc", "average-precision"
_BY_CLASS = "precision", "recall", "f1"
_MOST_RANKED = 2**24  # scores that are sorted for a metric that nobody asked for


@dataclass(frozen=True)
class Scorer:
    """Measures a model's scores against the true labels."""

    info: LabelInfo
    metric: Metric
    positive: int = 1  # the class that a binary task's F1 and average precision are about

    @classmethod
    def of(cls, labels: Labels, info: LabelInfo, metric: Metric | None) -> "Scorer":
        """The scorer for `--metric`, which defaults to the data set's and then the task's."""
        offered = _METRICS[info.task]
        metric = metric or info.metric or offered[0]
        if metric not in offered:
            raise InputError(
                f"--metric {metric} does not fit a {info.task} task. "
                f"Choose from {', '.join(offered)}, or change --task."
            )
        if info.task != "binary":
            return cls(info, metric)
        zeros, ones = int((labels == 0).sum()), int((labels == 1).sum())
        return cls(info, metric, positive_class(info, zeros, ones))

    def check(self, labels: Labels, split: Split) -> None:
        """Refuse, before training, a split on which the metric is not defined."""
        for name, rows in ("validation", split.valid), ("test", split.test):
            if self.metric in _RANKING and len(rows) and not varies(labels[rows]):
                raise InputError(
                    f"All {len(rows):,} {name} rows have the same label, so {self.metric} is not "
                    "defined. Choose another --split, --seed or --metric. A drawn split needs "
                    "about four rows of a class to give one to each part."
                )

    def score(self, truth: Labels, scores: Scores) -> float:
        """The metric. Over several classes or columns it is their unweighted mean."""
        return self._measure(truth, scores) or 0.0

    def every_metric(self, truth: Labels, scores: Scores) -> dict[str, float | None]:
        """The chosen metric, and then the others that fit the task. An undefined one is None."""
        found: dict[str, float | None] = {self.metric: self.score(truth, scores)}
        affordable = self.info.task == "binary" or scores.size <= _MOST_RANKED
        for metric in _METRICS[self.info.task]:
            if metric not in found and (affordable or metric not in _RANKING):
                found[metric] = replace(self, metric=metric)._measure(truth, scores)
        return found

    def by_class(self, truth: Labels, scores: Scores) -> list[dict[str, Any]]:
        """One row of figures for each class or label column. An undefined figure is None."""
        if self.info.task == "regression":
            return [
                {"label": name, "rows": int(np.isfinite(y).sum())}
                | {"rmse": _rmse(y, guess), "mae": _mae(y, guess)}
                for name, y, guess in zip(self.info.columns, truth.T, scores.T, strict=True)
                if np.isfinite(y).any()
            ]
        names = self.info.classes or self.info.columns
        return [
            {"label": name, "rows": int(rows)}
            | {key: _defined(x) for key, x in zip(_BY_CLASS, figures, strict=True)}
            for name, (*figures, rows) in zip(names, self._class_table(truth, scores), strict=True)
        ]

    def _measure(self, truth: Labels, scores: Scores) -> float | None:
        if self.info.evaluator and self.metric == self.info.metric:
            return self._score_with_ogb(truth, scores)
        if self.metric == "rmse":
            return _rmse(truth, scores)
        if self.metric == "mae":
            return _mae(truth, scores)
        if self.metric == "accuracy":
            return float((self._decide(scores) == truth)[~np.isnan(truth)].mean())
        chosen = [self.positive] if self.info.task == "binary" else range(scores.shape[1])
        if self.metric == "f1":
            values = self._class_table(truth, scores)[chosen, _BY_CLASS.index("f1")]
        else:
            values = np.array([self._ranked(*self._column(truth, scores, at)) for at in chosen])
        return None if np.isnan(values).all() else float(np.nanmean(values))

    def _decide(self, scores: Scores) -> NDArray[Any]:
        return np.asarray(scores.argmax(1)[:, None] if self.info.classes else scores > 0.5)

    def _column(self, truth: Labels, scores: Scores, at: int) -> tuple[NDArray[np.bool_], Scores]:
        """One class against the rest: whether each labelled row is in it, and its score."""
        if self.info.classes:
            return truth[:, 0] == at, scores[:, at]
        known = ~np.isnan(truth[:, at])
        return truth[known, at] == 1, scores[known, at]

    def _class_table(self, truth: Labels, scores: Scores) -> NDArray[np.float64]:
        """Precision, recall, F1 and the number of rows, as (classes, 4). NaN is undefined."""
        count = scores.shape[1]
        if self.info.classes:
            return _precision_recall(truth[:, 0].astype(int), scores.argmax(1), range(count))
        columns = (self._column(truth, scores, at) for at in range(count))
        return np.vstack([_precision_recall(actual, x > 0.5, [True]) for actual, x in columns])

    def _ranked(self, actual: NDArray[np.bool_], scores: Scores) -> float:
        from sklearn.metrics import auc, average_precision_score, roc_curve

        if actual.all() or not actual.any():
            return np.nan
        if self.metric == "average-precision":
            return float(average_precision_score(actual, scores))
        # `roc_auc_score` ends in the same, after checks of its input that take as long again.
        return float(auc(*roc_curve(actual, scores)[:2]))

    def _score_with_ogb(self, truth: Labels, scores: Scores) -> float:
        answer = self._decide(scores) if self.metric == "accuracy" else scores[:, -truth.shape[1] :]
        evaluator = _evaluator(self.info.evaluator)
        (value,) = evaluator.eval({"y_true": truth, "y_pred": answer}).values()
        return float(value)


def ideal_scores(labels: Labels, info: LabelInfo) -> NDArray[Any]:
    """The scores of a model that is always right, and sure of it."""
    return np.asarray(labels == np.arange(len(info.classes))) if info.classes else labels


def varies(labels: Labels) -> bool:
    """Whether any column holds two different labels."""
    return bool((np.fmin.reduce(labels) < np.fmax.reduce(labels)).any())


@cache
def _evaluator(name: str) -> Any:
    return import_ogb("ogb.nodeproppred").Evaluator(name)


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _rmse(truth: Labels, values: Scores) -> float:
    """Over the cells that have a target, which is why it is not scikit-learn's."""
    return float(np.sqrt(np.nanmean(np.square(truth.astype(float) - values))))


def _mae(truth: Labels, values: Scores) -> float:
    return float(np.nanmean(np.abs(truth.astype(float) - values)))


def _precision_recall(
    actual: NDArray[Any], said: NDArray[Any], classes: Sequence[int]
) -> NDArray[np.float64]:
    from sklearn.metrics import precision_recall_fscore_support

    if not len(actual):
        return np.array([[np.nan, np.nan, np.nan, 0]])
    found = precision_recall_fscore_support(
        actual, said, labels=classes, average=None, zero_division=np.nan
    )
    return np.transpose(found)
