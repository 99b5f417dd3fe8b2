"""Growing trees, ten rounds to an epoch, on the same losses as the MLP."""

import logging
from typing import Any

import lightgbm
import numpy as np
import torch
from torch import Tensor

from polyprep.core.arrays import Floats
from polyprep.models.learning.metrics import Labels, Scorer
from polyprep.models.learning.objective import Objective
from polyprep.models.trees.model import as_outputs
from polyprep.models.trees.recipe import ROUNDS_PER_EPOCH
from polyprep.models.trees.table import ColumnTable

# Left alone, LightGBM prints warnings on standard output, whatever `verbose` says.
lightgbm.register_logger(logging.getLogger("lightgbm"))


class Boosting:
    """Trees in training, on the columns of the `train` rows."""

    def __init__(
        self,
        train: ColumnTable,
        valid: ColumnTable,
        parameters: dict[str, Any],
        objective: Objective,
    ) -> None:
        bins = lightgbm.Dataset(train.bin_sample(), params=parameters).construct()
        rows = lightgbm.Dataset(train, np.zeros(len(train)), bins, params=parameters)
        self._booster = lightgbm.Booster(parameters, rows)
        held_out = rows.create_valid(valid, np.zeros(len(valid)), params=parameters)
        self._booster.add_valid(held_out, "valid")
        self._objective, self._margins = objective, np.zeros(0)

    @property
    def rounds(self) -> int:
        return self._booster.current_iteration()

    def train_epoch(self, labels: Labels) -> float:
        """Returns the training loss before the last round."""
        objective, truth = self._objective, torch.from_numpy(labels)

        def derivatives(margins: Floats, _: object) -> Any:
            self._margins = margins
            both = _derivatives(objective, as_outputs(margins, objective), truth)
            # The margins are the last outputs: with two classes, the second alone.
            count = margins.size // len(margins)
            return tuple(np.asfortranarray(d[:, -count:]).reshape(margins.shape) for d in both)

        for _ in range(ROUNDS_PER_EPOCH):
            self._booster.update(fobj=derivatives)
        return float(objective.loss(as_outputs(self._margins, objective), truth))

    def validate(self, labels: Labels, scorer: Scorer) -> tuple[float, float]:
        """The validation loss and score."""

        def measure(margins: Floats, _: object) -> list[tuple[str, float, bool]]:
            outputs = as_outputs(margins, self._objective)
            loss = float(self._objective.loss(outputs, torch.from_numpy(labels)))
            score = scorer.score(labels, self._objective.scores(outputs).numpy())
            return [("loss", loss, False), ("score", score, False)]  # LightGBM only passes them on

        loss, score = (result[2] for result in self._booster.eval_valid(measure))
        return loss, score

    def text(self, rounds: int) -> str:
        """The trees of the first `rounds`."""
        # The list of parameters at the end names the threads, which must not change a run's bytes.
        return self._booster.model_to_string(rounds).partition("\nfeature_importances:")[0]


def _derivatives(objective: Objective, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The first and second derivatives of `Objective.loss`, for each row and output."""
    known = ~labels.isnan()
    if objective.task == "regression":
        misses = (outputs - objective.standardized(labels)).nan_to_num()
        # The absolute error has no curvature, so it takes plain steps down its slope.
        return misses.sign() if objective.is_absolute else misses, known.float()
    chances = objective.scores(outputs)
    if objective.has_classes:
        wanted, weight = objective.ideal_scores(labels), objective.weight[labels.long()]
    else:
        wanted = (labels == 1).float()
        weight = torch.where(labels == 1, objective.weight, 1) * known
    return weight * (chances - wanted), weight * chances * (1 - chances)
