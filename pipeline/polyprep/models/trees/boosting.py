"""Growing trees, ten rounds to an epoch, on the same losses as the MLP."""

import logging
from typing import Any

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.models.learning.metrics import Matrix, Scorer
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.stopping import EarlyStopping, Learner
from polyprep.models.trees.model import as_outputs
from polyprep.models.trees.recipe import ROUNDS_PER_EPOCH, TreesRecipe

# Left alone, LightGBM prints warnings on standard output, whatever `verbose` says.
lightgbm.register_logger(logging.getLogger("lightgbm"))


class Boosting(Learner):
    def __init__(
        self,
        booster: lightgbm.Booster,
        recipe: TreesRecipe,
        objective: Objective,
        scorer: Scorer,
        labels: Matrix,
        valid_labels: Matrix,
    ) -> None:
        """`booster` has the training rows, and the validation rows as its one validation set."""
        self.booster, self.objective, self.scorer = booster, objective, scorer
        self.labels, self.valid_labels = torch.from_numpy(labels), valid_labels
        # Ten trees may rank the rows well by luck, with scores that are still near the base rate.
        self.stopping = EarlyStopping(
            recipe.epochs, recipe.patience, scorer.higher_is_better, waits_for_loss=True
        )
        self._best_rounds, self._margins = 0, np.zeros(0)
        self.text = ""  # the best epoch's trees, once training is over

    def train_epoch(self, number: int) -> float:
        for _ in range(ROUNDS_PER_EPOCH):
            self.booster.update(fobj=self._derivatives)
        return float(self.objective.loss(as_outputs(self._margins, self.objective), self.labels))

    def validate(self) -> tuple[float, float]:
        def measure(margins: NDArray[np.float64], _: object) -> list[tuple[str, float, bool]]:
            outputs, truth = as_outputs(margins, self.objective), self.valid_labels
            loss = float(self.objective.loss(outputs, torch.from_numpy(truth)))
            score = self.scorer.score(truth, self.objective.scores(outputs).numpy())
            return [("loss", loss, False), ("score", score, self.scorer.higher_is_better)]

        loss, score = (result[2] for result in self.booster.eval_valid(measure))
        return loss, score

    def keep_best(self) -> None:
        self._best_rounds = self.booster.current_iteration()

    def restore_best(self) -> None:
        # The list of parameters at the end names the threads, which must not change a run's bytes.
        text = self.booster.model_to_string(self._best_rounds)
        self.text = text.partition("\nfeature_importances:")[0]

    def _derivatives(self, margins: NDArray[np.float64], _: object) -> Any:
        """The loss's first and second derivatives by each row's margins."""
        self._margins, objective = margins, self.objective
        first, second = _derivatives(objective, as_outputs(margins, objective), self.labels)
        # The margins are the last outputs: with two classes, the second alone.
        count = margins.size // len(margins)
        return tuple(
            np.asfortranarray(d[:, -count:]).reshape(margins.shape) for d in (first, second)
        )


def _derivatives(objective: Objective, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Of `Objective.loss`, for each row and output."""
    known = ~labels.isnan()
    if objective.task == "regression":
        misses = (outputs - objective.standardized(labels)).nan_to_num()
        # The absolute error has no curvature, so it takes plain steps down its slope.
        return misses.sign() if objective.is_absolute else misses, known.float()
    chances = objective.scores(outputs)
    if objective.has_classes:
        wanted = (labels == torch.arange(objective.outputs)).float()
        weight = objective.weight[labels.long()]
    else:
        wanted = (labels == 1).float()
        weight = torch.where(labels == 1, objective.weight, 1) * known
    return weight * (chances - wanted), weight * chances * (1 - chances)
