"""Turning a binary task's scores into decisions: a threshold, or the k highest scores.

A row is flagged when the score of the positive class is at least the threshold.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.settings.fitting import DecisionSettings
from polyprep.settings.inputs import listed

_DEFAULT_TOP_K = 100


class Ranking(NamedTuple):
    """Some labelled rows: whether each is positive, and its score for the positive class."""

    actual: NDArray[np.bool_]
    scores: NDArray[np.floating]

    def curve(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Precision, recall and threshold, at each distinct score in ascending order."""
        from sklearn.metrics import precision_recall_curve

        precision, recall, thresholds = precision_recall_curve(self.actual, self.scores)
        return precision[:-1], recall[:-1], thresholds

    def at_threshold(self, threshold: float) -> dict[str, float | None]:
        flagged = self.scores >= threshold
        found, positives = (flagged & self.actual).sum(), self.actual.sum()
        return {
            "precision": _ratio(found, flagged.sum()),
            "recall": _ratio(found, positives),
            "f1": _ratio(2 * found, positives + flagged.sum()),
        }

    def at_k(self, k: int) -> dict[str, float | None]:
        """Rows that tie for the last places share them, so the rows' order does not matter."""
        if k > len(self.scores):
            return {"precision": None, "recall": None}
        last = np.partition(self.scores, -k)[-k]
        above = self.scores > last
        tied = self.actual[self.scores == last].mean() * (k - above.sum())
        found = self.actual[above].sum() + tied
        return {"precision": _ratio(found, k), "recall": _ratio(found, self.actual.sum())}


class Goal(NamedTuple):
    """What a threshold is picked for. The figure `number` stands for a threshold that is given."""

    figure: str  # f1, precision, recall or number
    value: float = 0.0

    @classmethod
    def parse(cls, given: str | float | None) -> "Goal":
        text = "f1" if given is None else str(given).lower().replace(" ", "")
        if text == "f1":
            return cls("f1")
        figure, _, number = text.replace(":", "=").rpartition("=")
        try:
            value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            value = np.nan
        if figure not in ("", "precision", "recall") or not 0 <= value <= 1:
            raise InputError(
                f"--threshold {given} is not understood. Give a number from 0 to 1, or f1, "
                "precision=0.9 or recall=0.8 to pick one on validation. `predict` also takes "
                "auto, for the one that training picked."
            )
        return cls(figure or "number", value)

    @property
    def aim(self) -> str:
        return "the best F1" if self.figure == "f1" else f"a {self.figure} of {self.value:g}"

    def __str__(self) -> str:
        return "as given" if self.figure == "number" else f"picked on validation for {self.aim}"

    def threshold(self, valid: Ranking) -> float | None:
        """None if no threshold meets the goal on these rows."""
        if self.figure == "number":
            return self.value
        if not valid.actual.any():
            return None
        precision, recall, thresholds = valid.curve()
        merit = {
            "f1": precision * recall / np.maximum(precision + recall, 1e-300),
            "precision": np.where(precision >= self.value, recall, -1),
            "recall": np.where(recall >= self.value, precision, -1),
        }[self.figure]
        best = len(merit) - 1 - merit[::-1].argmax()  # of equals, the one that flags fewest
        if merit[best] < 0:
            return None
        # Halfway to the next score down, so that rounding in a later scoring flips no row.
        return float(thresholds[max(best - 1, 0) : best + 1].mean(dtype=float) * (best > 0))


def parse_top_k(given: object) -> list[int]:
    names = listed(given)
    if not all(name.isdecimal() and int(name) > 0 for name in names):
        raise InputError(f"--top-k {given} must be whole numbers above 0, such as 100,1000.")
    return sorted(set(map(int, names))) or [_DEFAULT_TOP_K]


def check_decisions(settings: DecisionSettings, info: LabelInfo) -> None:
    """Refuse, before training, settings that could not be used after it."""
    Goal.parse(settings.threshold)
    parse_top_k(settings.top_k)
    for flag, value in ("--threshold", settings.threshold), ("--top-k", settings.top_k):
        if value is not None and info.task != "binary":
            raise InputError(f"{flag} needs a binary task, and this one is {info.task}.")


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
