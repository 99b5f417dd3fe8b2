"""Scores as a table in the user's own ids and labels, with decisions and splits if asked for."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.predictions import RowKeys, key_columns, split_column
from polyprep.apply.prediction.seeds import exposure
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.models.learning.metrics import Matrix
from polyprep.runs.decisions import Goal
from polyprep.runs.figures import pick_threshold
from polyprep.settings.apply import ScoreSettings

SeedScores = Callable[[int], Matrix]  # one seed's scores for some rows


class ScoreColumns:
    """Makes the columns of `predict` and of `score`. It refuses unusable settings as it is made."""

    def __init__(self, applied: AppliedRun, settings: ScoreSettings, progress: Progress) -> None:
        self._run, self._info, self._settings = applied.run, applied.info, settings
        self._splits = splits = applied.splits
        self.positive = self._run.positive() if self._info.task == "binary" else None
        self.threshold = None if settings.threshold is None else self._threshold(progress)
        if settings.with_splits or settings.held_out:
            splits.require("--held-out" if settings.held_out else "--with-splits", "--seed S")
        if splits.differ and not splits.saved:
            text = (
                f"The run's {len(splits.seeds)} seeds have different splits, which it did not "
                "keep, so their mean looks better on labelled nodes than it is. To measure it, "
                "choose one --seed."
            )
            progress(Notice(text, warning=True))

    def table(self, keys: RowKeys, score: SeedScores, new: bool = False) -> pa.Table:
        """The columns for the rows with these keys. `new` rows are in no split."""
        return self.table_of(keys, self.mean_scores(keys, score, new), new)

    def mean_scores(self, keys: RowKeys, score: SeedScores, new: bool = False) -> Matrix:
        each = np.stack([score(seed) for seed in self._splits.seeds])
        mean = (each * self._splits.weights(keys, new)[:, :, None]).sum(0)
        return np.asarray(mean, each.dtype)

    def table_of(self, keys: RowKeys, scores: Matrix, new: bool = False) -> pa.Table:
        settings, splits, columns = self._settings, self._splits, self._answers(scores)
        if settings.held_out:
            seen_by_all = exposure(splits.roles(keys, new)).all(0)
            places = pa.array(np.arange(len(scores)), mask=seen_by_all)
            columns = {name: pa.array(values).take(places) for name, values in columns.items()}
        if settings.with_splits:
            for seed, roles in zip(splits.seeds, splits.roles(keys, new), strict=True):
                columns[f"split_{seed}" if splits.differ else "split"] = split_column(roles)
        return pa.table(key_columns(keys, columns) | columns)

    def _answers(self, scores: Matrix) -> dict[str, Any]:
        info = self._info
        names: tuple[Any, ...] = info.classes or info.columns
        if info.task == "regression":
            headers = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
            return dict(zip(headers, scores.T, strict=True))
        if info.task == "multilabel":
            chosen = ["|".join(compress(names, row)) for row in (scores > 0.5).tolist()]
            prediction = pa.array(chosen, pa.string())
        elif self.threshold is None or self.positive is None:
            prediction = pa.array(names).take(scores.argmax(1))
        else:
            flagged = scores[:, self.positive] >= np.float64(self.threshold)
            prediction = pa.array(names).take(np.where(flagged, self.positive, 1 - self.positive))
        by_name = {f"score_{name}": each for name, each in zip(names, scores.T, strict=True)}
        return {"prediction": prediction} | by_name

    def _threshold(self, progress: Progress) -> float:
        given = self._settings.threshold
        if self.positive is None:
            raise InputError(
                f"--threshold needs a binary task, and the run's is {self._info.task}."
            )
        is_auto = str(given).lower() == "auto"
        goal = Goal.parse(self._run.record.decisions.get("threshold") if is_auto else given)
        threshold: float | None = goal.value
        if goal.figure != "number":
            self._splits.require(f"--threshold {given}", "a number")
            threshold = pick_threshold(goal, self._splits.saved)
        if threshold is None:
            raise InputError(
                f"No threshold gives {goal.aim} on the run's validation rows. Ask for less, or "
                "give --threshold a number. `polyprep report` draws what can be reached."
            )
        label = self._info.classes[self.positive]
        progress(Notice(f"Predicting {label} from a score of {threshold:.4g} up, {goal}."))
        return threshold
