"""A trained network, ready to score rows."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.models.learning.inputs import Values
from polyprep.models.learning.kinds import Model, ModelSource
from polyprep.models.learning.metrics import Matrix
from polyprep.models.mlp.defaults import MlpRecipe
from polyprep.models.mlp.many_views import make_network
from polyprep.runs.checksums import DamagedRunError
from polyprep.runs.models import CHOSEN, MODEL


class Mlp(Model):
    is_differentiable = has_hidden_layer = True

    def __init__(self, source: ModelSource) -> None:
        self.views, self.device = source.views, source.device
        recipe = MlpRecipe.of(source.recipe, source.folder.outcome.get(CHOSEN, {}))
        with torch.random.fork_rng([]):  # new layers draw random weights
            network = make_network(recipe, source.views, source.polynomials, source.info)
        try:
            network.load_arrays(source.folder.arrays(MODEL))
        except RuntimeError as error:
            fault = "its weights do not fit the run's settings"
            raise DamagedRunError(source.folder.path / MODEL, fault) from error
        self.network = network.to(self.device).eval().requires_grad_(False)

    def score(self, values: Values) -> Matrix:
        return self._scores(self.network(*self._batch(values)))

    def hidden(self, values: Values) -> NDArray[np.float32]:
        return self.network.embed(*self._batch(values)).numpy(force=True)

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        tensors = [values[view.name].to(self.device) for view in self.views]
        index = torch.arange(len(tensors[0]), device=self.device)
        return self.network.objective.scores(self.network(tensors, index))

    @property
    def working_row_bytes(self) -> int:
        cpu = torch.device("cpu")
        return self.network.step_bytes(1, cpu) - self.network.step_bytes(0, cpu)

    def _batch(self, values: Values) -> tuple[list[Tensor], Tensor]:
        arrays = (np.require(values[view.name], requirements=["C", "W"]) for view in self.views)
        tensors = [torch.from_numpy(array).to(self.device) for array in arrays]
        return tensors, torch.arange(len(tensors[0]), device=self.device)

    def _scores(self, outputs: Tensor) -> Matrix:
        return self.network.objective.scores(outputs).numpy(force=True)
