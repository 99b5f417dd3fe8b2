"""Scores as a table in the user's own ids and labels, with decisions and splits if asked for."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.predictions import id_column, split_column
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import TEST, UNUSED, positive_class
from polyprep.models.learning.metrics import Matrix
from polyprep.runs.decisions import Goal
from polyprep.runs.figures import SavedEvaluation, pick_threshold
from polyprep.runs.reader import RunFolder
from polyprep.settings.predict import ScoreSettings


def positive_of(run: RunFolder) -> int:
    """The place of a binary run's positive class among its classes."""
    seed = run.record.seeds[0]
    counts = [row["rows"] for row in run.classes(seed)]  # all that format 1 kept
    return int(run.outcome(seed).get("positive", positive_class(run.record.labels, *counts)))


class ScoreColumns:
    """Makes the columns of `predict` and of `score`. It refuses unusable settings as it is made."""

    def __init__(self, applied: AppliedRun, settings: ScoreSettings, progress: Progress) -> None:
        self._run, self._info, self._settings = applied.run, applied.info, settings
        self._seeds = applied.predictor.seeds
        kept = {seed: self._run.evaluation(seed) for seed in self._seeds}
        self._kept = {seed: SavedEvaluation(arrays) for seed, arrays in kept.items() if arrays}
        self._splits_differ = self._compare_splits(applied.store.contents.splits)
        self.positive = positive_of(self._run) if self._info.task == "binary" else None
        self.threshold = None if settings.threshold is None else self._threshold(progress)
        if settings.with_splits or settings.held_out:
            self._require_kept("--held-out" if settings.held_out else "--with-splits", "--seed S")
        if self._splits_differ and not settings.held_out:
            text = (
                f"The run's {len(self._seeds)} seeds have different splits, so each one trained on "
                "the others' test rows, and their mean looks better on labelled nodes than it is. "
                "To measure it, add --held-out, or choose one --seed."
            )
            progress(Notice(text, warning=True))

    def table(
        self, ids: NDArray[Any], score: Callable[[int | None], Matrix], new: bool = False
    ) -> Any:
        """`score(seed)` gives one seed's scores for these nodes, and `score(None)` their mean.

        `new` nodes are in no split, whatever their `ids`.
        """
        settings, roles, unscored = self._settings, {}, None
        if settings.with_splits or settings.held_out:
            keys, unused = id_keys(ids), np.full(len(ids), UNUSED)
            roles = {seed: unused if new else kept.roles(keys) for seed, kept in self._kept.items()}
        if settings.held_out:
            scores, unscored = _held_out_mean(score, roles)
        else:
            scores = score(None)
        columns = self._answers(scores)
        if unscored is not None:
            places = pa.array(np.arange(len(ids)), mask=unscored)
            columns = {name: pa.array(values).take(places) for name, values in columns.items()}
        if settings.with_splits:
            named = {f"split_{s}" if self._splits_differ else "split": r for s, r in roles.items()}
            columns |= {name: split_column(each) for name, each in named.items()}
        return pa.table({"id": id_column(ids)} | columns)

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
            self._require_kept(f"--threshold {given}", "a number")
            threshold = pick_threshold(goal, list(self._kept.values()))
        if threshold is None:
            raise InputError(
                f"No threshold gives {goal.aim} on the run's validation rows. Ask for less, or "
                "give --threshold a number. `polyprep report` draws what can be reached."
            )
        label = self._info.classes[self.positive]
        progress(Notice(f"Predicting {label} from a score of {threshold:.4g} up, {goal}."))
        return threshold

    def _compare_splits(self, stored_splits: int) -> bool:
        if len(self._kept) == len(self._seeds):
            first, *others = self._kept.values()
            return not all(map(first.has_split_of, others))
        drawn = self._run.record.settings["split"] != "default"
        return len(self._seeds) > 1 and (drawn or stored_splits > 1)

    def _require_kept(self, flag: str, instead: str) -> None:
        if len(self._kept) < len(self._seeds):
            raise InputError(
                f"{flag} needs the run's splits and validation scores, and {self._run.path} was "
                f"trained before runs kept them. Train into another --out, or give {instead}."
            )


def _held_out_mean(
    score: Callable[[int], Matrix], roles: dict[int, NDArray[Any]]
) -> tuple[Matrix, NDArray[np.bool_]]:
    """Each node's mean over the seeds that never saw its label, and which nodes have none."""
    counts = np.stack([np.isin(each, (UNUSED, TEST)) for each in roles.values()])
    scores = np.stack([score(seed) for seed in roles])
    mean = scores.sum(0, where=counts[:, :, None]) / np.maximum(counts.sum(0), 1)[:, None]
    return mean.astype(scores.dtype), np.asarray(~counts.any(0))
