"""Training one model on one split, with the whole graph at every step."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Positions
from polyprep.core.events import Progress
from polyprep.inputs.streams import Split
from polyprep.models.learning.adam import Adam
from polyprep.models.learning.metrics import Labels, Scorer, Scores
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.stopping import EarlyStopping
from polyprep.nn import PolynomialFilter
from polyprep.nn.bases import find_basis
from polyprep.nn.shifts import symmetrized
from polyprep.nn.sparse import SparseMatrix
from polyprep.paper.fullgraph.models import MODELS
from polyprep.paper.fullgraph.recipes import FullGraphRecipe
from polyprep.runs.files import MODEL, pack_arrays
from polyprep.runs.filters import Filter
from polyprep.runs.models import Fitted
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


def fit(
    recipe: FullGraphRecipe,
    graph: GraphTensors,
    labels: Labels,
    split: Split,
    scorer: Scorer,
    class_weight: ClassWeight,
    title: str,
    progress: Progress,
) -> Fitted:
    """Train until it is time to stop, and go back to the best epoch."""
    objective, device = Objective(scorer.info, scorer.metric), graph[1].device
    # The published models use plain cross-entropy, which is what an unfitted objective gives.
    if class_weight != "none" or not objective.has_classes:
        objective.fit(labels[split.train], class_weight)
    objective, targets = objective.to(device), torch.tensor(labels, device=device)
    model = MODELS[recipe.model](recipe, graph[0].shape[1], objective.outputs).to(device)
    optimizer, best = Adam(model, recipe), {}
    stopping = EarlyStopping(recipe.epochs, recipe.patience, scorer.metric)

    @torch.no_grad()
    def evaluate(rows: Positions) -> tuple[float, Scores]:
        outputs = model.eval()(*graph)[rows]
        loss, scores = objective.loss(outputs, targets[rows]), objective.scores(outputs)
        return loss.item(), scores.numpy(force=True)

    while not stopping.finished:
        # A loss that is only large is no failure here: sums over a hub's neighbours start so.
        optimizer.zero_grad()
        loss = objective.loss(model.train()(*graph)[split.train], targets[split.train])
        loss.backward()
        optimizer.step()
        valid_loss, scores = evaluate(split.valid)
        valid = scorer.score(labels[split.valid], scores) if math.isfinite(valid_loss) else math.nan
        if stopping.record(loss.item(), valid_loss, valid):
            best = {name: value.clone() for name, value in model.state_dict().items()}
        progress(stopping.advance(title))
    model.load_state_dict(best)
    state = best | objective.state_dict(prefix="objective.")
    return Fitted(
        files={MODEL: pack_arrays({name: value.cpu().numpy() for name, value in state.items()})},
        valid_scores=evaluate(split.valid)[1],
        test_scores=evaluate(split.test)[1] if len(split.test) else None,
        history=stopping.history,
        best_epoch=stopping.best.epoch,
        filter=_learned_filter(model),
    )


def _learned_filter(model: torch.nn.Module) -> Filter | None:
    """OptBasis has none to save: its polynomials depend on the hidden signal."""
    for layer in model.modules():
        if isinstance(layer, PolynomialFilter) and not find_basis(layer.basis).adaptive:
            alpha, parameters = layer.polynomial()
            return Filter(layer.basis, _array(alpha), {k: _array(v) for k, v in parameters.items()})
    return None


def _array(value: Any) -> NDArray[np.float64]:
    return torch.as_tensor(value).detach().cpu().double().numpy()
