"""Training one model on one split, with the whole graph at every step."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.inputs.streams import Split
from polyprep.models.learning.adam import make_optimizer
from polyprep.models.learning.metrics import Scorer
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.stopping import EarlyStopping, Learner
from polyprep.nn.shifts import symmetrized
from polyprep.nn.sparse import SparseMatrix
from polyprep.paper.fullgraph.models import MODELS
from polyprep.paper.fullgraph.recipes import FullGraphRecipe
from polyprep.settings.fitting import ClassWeight

GraphTensors = tuple[Tensor | SparseMatrix, Tensor, Tensor | None]  # x, edge_index, edge_weight
_SPARSE_BELOW = 0.2  # the share of nonzero features under which skipping the zeros pays


def graph_tensors(
    features: NDArray[np.float32],
    edges: NDArray[np.int64],
    weights: NDArray[np.float32] | None,
    device: torch.device,
) -> GraphTensors:
    """A model's arguments. The graph is symmetrised, without duplicates or loops."""
    x = torch.tensor(features, device=device)
    given = torch.ones(edges.shape[1]) if weights is None else torch.tensor(weights)
    index, merged = symmetrized(torch.tensor(edges), given, len(x))
    return (
        SparseMatrix.from_dense(x) if x.count_nonzero() < _SPARSE_BELOW * x.numel() else x,
        index.to(device),
        None if weights is None else merged.to(device),
    )


class FullGraphFit(Learner):
    def __init__(
        self,
        recipe: FullGraphRecipe,
        scorer: Scorer,
        graph: GraphTensors,
        labels: Tensor,
        split: Split,
        class_weight: ClassWeight,
    ) -> None:
        self.scorer, self.graph, self.labels, self.split = scorer, graph, labels, split
        self.objective = objective = Objective(scorer.info, scorer.metric).to(labels.device)
        # The published models use plain cross-entropy, which is what an unfitted objective gives.
        if class_weight != "none" or not objective.has_classes:
            objective.fit(labels[split.train], class_weight)
        model = MODELS[recipe.model](recipe, graph[0].shape[1], objective.outputs)
        self.model = model.to(labels.device)
        self.optimizer = make_optimizer(self.model, recipe)
        self.stopping = EarlyStopping(recipe.epochs, recipe.patience, scorer.higher_is_better)
        self._best: dict[str, Tensor] = {}

    def train_epoch(self, number: int) -> float:
        # A loss that is only large is no failure here: sums over a hub's neighbours start so.
        self.optimizer.zero_grad()
        rows = self.split.train
        loss = self.objective.loss(self.model.train()(*self.graph)[rows], self.labels[rows])
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def validate(self) -> tuple[float, float]:
        loss, truth, scores = self.evaluate(self.split.valid)
        return loss, self.scorer.score(truth, scores) if math.isfinite(loss) else math.nan

    def keep_best(self) -> None:
        self._best = {name: value.clone() for name, value in self.model.state_dict().items()}

    def restore_best(self) -> None:
        self.model.load_state_dict(self._best)

    @torch.no_grad()
    def evaluate(self, rows: NDArray[np.int64]) -> tuple[float, NDArray[Any], NDArray[Any]]:
        """The loss, labels and scores of `rows`."""
        outputs, labels = self.model.eval()(*self.graph)[rows], self.labels[rows]
        loss, scores = self.objective.loss(outputs, labels), self.objective.scores(outputs)
        return loss.item(), labels.cpu().numpy(), scores.cpu().numpy()
