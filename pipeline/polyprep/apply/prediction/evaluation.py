"""`predict --labels`: how good the predictions were, by labels that came later."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.batches import ChosenNodes, RowKeys
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.prediction.seeds import exposure
from polyprep.core.errors import InputError
from polyprep.core.times import as_given
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.user.coded_labels import recode
from polyprep.models.learning.metrics import Labels, Scorer, Scores, varies
from polyprep.runs.decisions import Ranking
from polyprep.settings.apply import PredictSettings
from polyprep.settings.inputs import LabelSettings
from polyprep.store.user_tables import read_labels

_MOST_PERIODS = 60


@dataclass(frozen=True)
class PeriodScore:
    date: str  # a time, a day, a month or a year. For time steps, the period's first
    rows: int
    score: float | None  # None where the metric is not defined, as for ROC-AUC on one class


@dataclass(frozen=True)
class Evaluation:
    """Predictions against given labels, on the `rows` whose labels the run has never seen.

    Rows that it trained or validated on would flatter it, so they are scored apart.
    """

    metric: str
    score: float | None
    rows: int
    metrics: dict[str, float | None]  # every metric that fits the task
    by_date: list[PeriodScore]  # empty unless the rows are dated
    seen_rows: int
    seen_score: float | None


class Evaluator:
    """Reads the labels as it is made. `add` then takes the scores of `nodes`, in their order."""

    def __init__(
        self,
        predictor: Predictor,
        nodes: ChosenNodes,
        columns: ScoreColumns,
        settings: PredictSettings,
    ) -> None:
        store, info = predictor.store, predictor.info
        self._splits, self._threshold = predictor.splits, columns.threshold
        self._scorer = Scorer(info, predictor.run.record.metric, columns.positive)
        if not nodes.are_rows:  # the places then count all nodes
            store = copy.copy(store)
            store.node_index = np.arange(store.nodes)
        how = LabelSettings.taken_from(settings), predictor.progress
        labels, found = read_labels(store, *how, trained_on=info)
        labels, unseen = recode(labels[nodes.places], found, info, "--labels")
        if unseen:  # leaving them out would flatter the run
            raise InputError(f"{unseen[0]} To score the others, name it in --unlabeled.")
        self._is_known = is_labeled(labels)
        if not self._is_known.any():
            raise InputError("--labels has no label for any of the rows that are predicted.")
        self._labels, self._done = labels[self._is_known], 0
        self._times = None
        if store.row_times is not None:
            times = store.row_times[nodes.places][self._is_known]
            self._times = as_given(times, store.contents.time_unit)
        self._scores: list[Scores] = []
        self._seen: list[NDArray[np.bool_]] = []

    def add(self, keys: RowKeys, scores: Scores) -> None:
        known = self._is_known[self._done : self._done + len(scores)]
        self._done += len(scores)
        self._scores.append(scores[known])
        self._seen.append(exposure(self._splits.roles(keys)).min(0)[known] > 0)

    def result(self) -> Evaluation:
        scores, seen = np.concatenate(self._scores), np.concatenate(self._seen)
        metric, unseen = self._scorer.metric, np.flatnonzero(~seen)

        def score_of(rows: NDArray[Any]) -> float | None:
            return self._metrics(self._labels[rows], scores[rows]).get(metric)

        by_date: list[PeriodScore] = []
        if self._times is not None and len(unseen):
            periods = _periods(self._times[unseen])
            for period in np.unique(periods):
                rows = unseen[periods == period]
                by_date.append(PeriodScore(_as_text(period), len(rows), score_of(rows)))
        metrics = self._metrics(self._labels[unseen], scores[unseen])
        seen_rows, seen_score = int(seen.sum()), score_of(seen)
        score = metrics.get(metric)
        return Evaluation(metric, score, len(unseen), metrics, by_date, seen_rows, seen_score)

    def _metrics(self, labels: Labels, scores: Scores) -> dict[str, float | None]:
        """With a threshold, the figures of decisions are those of the `prediction` column."""
        if not len(labels):
            return {}
        scorer = self._scorer
        found = scorer.every_metric(labels, scores)
        if scorer.metric in ("roc-auc", "average-precision") and not varies(labels):
            found[scorer.metric] = None
        if scorer.info.task == "binary":
            ranking = Ranking(labels[:, 0] == scorer.positive, scores[:, scorer.positive])
            found |= decision_figures(ranking, 0.5 if self._threshold is None else self._threshold)
        return found


def decision_figures(ranking: Ranking, threshold: float) -> dict[str, float | None]:
    """Accuracy, precision, recall and F1, where the rows from `threshold` up are flagged."""
    accuracy = float(np.mean((ranking.scores >= threshold) == ranking.actual))
    return {"accuracy": accuracy} | ranking.at_threshold(threshold)


def _periods(times: NDArray[Any]) -> NDArray[Any]:
    """Each time's period: the time itself, or a coarser one where there would be too many."""
    distinct = np.unique(times)
    if len(distinct) <= _MOST_PERIODS:
        return times
    if times.dtype.kind != "M":
        starts = distinct[:: -(-len(distinct) // _MOST_PERIODS)]
        return starts[np.searchsorted(starts, times, "right") - 1]
    units = (u for u in "DM" if len(np.unique(distinct.astype(f"M8[{u}]"))) <= _MOST_PERIODS)
    return times.astype(f"M8[{next(units, 'Y')}]")


def _as_text(time: Any) -> str:
    text = str(time).removesuffix(".000000").removesuffix(".0")
    return text.removesuffix("T00:00:00").replace("T", " ")
