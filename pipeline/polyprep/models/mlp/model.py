"""A trained network, ready to score rows."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.models.kinds import Model, ModelSource
from polyprep.models.learning.inputs import ViewValues
from polyprep.models.learning.metrics import Scores
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.many_views import make_network
from polyprep.models.mlp.recipe import MlpRecipe
from polyprep.runs.files import MODEL, DamagedRunError


class Mlp(Model):
    is_differentiable = has_hidden_layer = True

    def __init__(self, source: ModelSource) -> None:
        self.views, self.device = source.views, source.device
        recipe = MlpRecipe.of(source.recipe, source.folder.outcome.get("chosen", {}))
        with torch.random.fork_rng([]):  # new layers draw random weights
            network = make_network(recipe, source.views, Objective(source.info))
        try:
            network.load_arrays(source.folder.arrays(MODEL))
        except RuntimeError as error:
            fault = "its weights do not fit the run's settings"
            raise DamagedRunError(source.folder.path / MODEL, fault) from error
        self.network = network.to(self.device).eval().requires_grad_(False)
        cpu = torch.device("cpu")
        self.working_row_bytes = network.step_bytes(1, cpu) - network.step_bytes(0, cpu)

    def score(self, values: ViewValues) -> Scores:
        return self.network.objective.scores(self.network(*self._batch(values))).numpy(force=True)

    def hidden(self, values: ViewValues) -> NDArray[np.float32]:
        return self.network.embed(*self._batch(values)).numpy(force=True)

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        tensors = [values[view.name].to(self.device) for view in self.views]
        index = torch.arange(len(tensors[0]), device=self.device)
        return self.network.objective.scores(self.network(tensors, index))

    def _batch(self, values: ViewValues) -> tuple[list[Tensor], Tensor]:
        arrays = (np.require(values[view.name], requirements=["C", "W"]) for view in self.views)
        tensors = [torch.from_numpy(array).to(self.device) for array in arrays]
        return tensors, torch.arange(len(tensors[0]), device=self.device)
