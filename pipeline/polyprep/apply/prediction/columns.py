"""Scores as a table in the user's own ids and labels, with decisions and splits if asked for."""

from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.apply.prediction.batches import Batch
from polyprep.apply.prediction.predictions import key_columns, split_column
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.prediction.seeds import exposure
from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.models.learning.metrics import Scores
from polyprep.runs.decisions import Goal
from polyprep.runs.figures import pick_threshold
from polyprep.settings.apply import ScoreSettings


class ScoreColumns:
    """Makes the columns of `predict` and of `score`. It refuses unusable settings as it is made."""

    def __init__(self, predictor: Predictor, settings: ScoreSettings) -> None:
        self._info, self._settings, splits = predictor.info, settings, predictor.splits
        self._splits = splits
        self.positive = predictor.run.positive() if self._info.task == "binary" else 1
        self.threshold = _threshold(predictor, settings.threshold, self.positive)
        if settings.with_splits or settings.held_out:
            splits.require("--held-out" if settings.held_out else "--with-splits", "--seed S")
        if splits.differ and not splits.saved:
            text = (
                f"The run's {len(splits.seeds)} seeds have different splits, which it did not "
                "keep, so their mean looks better on labelled nodes than it is. To measure it, "
                "choose one --seed."
            )
            predictor.progress(Notice(text, warning=True))

    def table(self, batch: Batch, scores: Scores) -> pa.Table:
        settings, splits, columns = self._settings, self._splits, self._answers(scores)
        if settings.held_out or settings.with_splits:
            roles = splits.roles(batch.keys, batch.is_new)
        if settings.held_out:
            places = pa.array(np.arange(len(scores)), mask=exposure(roles).all(0))
            columns = {name: pa.array(values).take(places) for name, values in columns.items()}
        if settings.with_splits:
            for seed, own in zip(splits.seeds, roles, strict=True):
                columns[f"split_{seed}" if splits.differ else "split"] = split_column(own)
        columns |= batch.counts
        return pa.table(key_columns(batch.keys, columns) | columns)

    def _answers(self, scores: Scores) -> dict[str, Any]:
        info = self._info
        names: tuple[Any, ...] = info.classes or info.columns
        if info.task == "regression":
            headers = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
            return dict(zip(headers, scores.T, strict=True))
        if info.task == "multilabel":
            chosen = ["|".join(compress(names, row)) for row in (scores > 0.5).tolist()]
            prediction = pa.array(chosen, pa.string())
        elif self.threshold is None:
            prediction = pa.array(names).take(scores.argmax(1))
        else:
            flagged = scores[:, self.positive] >= np.float64(self.threshold)
            prediction = pa.array(names).take(np.where(flagged, self.positive, 1 - self.positive))
        by_name = {f"score_{name}": each for name, each in zip(names, scores.T, strict=True)}
        return {"prediction": prediction} | by_name


def _threshold(predictor: Predictor, given: str | float | None, positive: int) -> float | None:
    """The score that `--threshold` stands for."""
    info, splits = predictor.info, predictor.splits
    if given is None:
        return None
    if info.task != "binary":
        raise InputError(f"--threshold needs a binary task, and the run's is {info.task}.")
    is_auto = str(given).lower() == "auto"
    goal = Goal.parse(predictor.run.record.decisions.get("threshold") if is_auto else given)
    threshold: float | None = goal.value
    if goal.figure != "number":
        splits.require(f"--threshold {given}", "a number")
        threshold = pick_threshold(goal, splits.saved)
    if threshold is None:
        raise InputError(
            f"No threshold gives {goal.aim} on the run's validation rows. Ask for less, or "
            "give --threshold a number. `polyprep report` draws what can be reached."
        )
    label = info.classes[positive]
    predictor.progress(Notice(f"Predicting {label} from a score of {threshold:.4g} up, {goal}."))
    return threshold
