"""A head for each view, an MLP and a loss."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from polyprep.models.batches.rows import Batch
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.heads import make_head
from polyprep.models.mlp.recipe import MlpRecipe
from polyprep.models.mlp.terms import Terms
from polyprep.nn.dropout import Dropout
from polyprep.runs.files import Arrays
from polyprep.runs.records import TrainedView

_BF16_WIDTH = 512  # narrower layers are bound by launch time, which casting only adds to


class Network(nn.Module):
    """For one view: its head, and then the MLP. `ManyViewNetwork` reads several.

    The methods take each view's `values`, and the `index` of the rows to read in them.
    """

    def __init__(
        self,
        recipe: MlpRecipe,
        views: list[TrainedView],
        objective: Objective,
        input_dropouts: list[float],
    ) -> None:
        super().__init__()
        self.recipe, self.views, self.objective = recipe, views, objective
        rates = zip(views, input_dropouts, strict=True)
        self.heads = [make_head(view, recipe, rate) for view, rate in rates]
        self.head, self.other_heads = self.heads[0], nn.ModuleList(self.heads[1:])
        self.layers = nn.ModuleList(nn.Linear(*ends) for ends in pairwise(self._widths()))
        self.dropout = Dropout(recipe.dropout)
        self._terms = [module for module in self.modules() if isinstance(module, Terms)]

    def forward(self, values: list[Tensor], index: Tensor) -> Tensor:
        return self.outputs(self.head(values[0], index))

    def training_loss(self, values: list[Tensor], index: Tensor, labels: Tensor) -> Tensor:
        with self._autocast(index):
            outputs = self(values, index)
        return self.objective.loss(outputs, labels)

    def embed(self, values: list[Tensor], index: Tensor) -> Tensor:
        """What the last linear layer reads."""
        return self._hidden(self.head(values[0], index))

    def outputs(self, inputs: Tensor) -> Tensor:
        """The MLP alone."""
        outputs: Tensor = self.layers[-1](self._hidden(inputs))
        return outputs

    def choose_views(self, batches: Iterable[Batch], labels: Tensor) -> Tensor | None:
        """Take the views that err least on these rows, and return the outputs that they give.

        None if there is no choice to make.
        """
        return None

    def importance(self, batches: Iterable[Batch]) -> dict[str, float]:
        """How far these rows' scores move when each view is hidden, as shares of the total."""
        return {self.views[0].name: 1.0}

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""
        for terms in self._terms:
            terms.constrain()

    def step_bytes(self, rows: int, device: torch.device) -> int:
        """About what training takes: activations, and the copies of every parameter that the
        gradient, Adam, the best epoch and a checkpoint hold."""
        parameters = 13 * sum(parameter.numel() for parameter in self.parameters())
        fixed = parameters + sum(head.values_per_step for head in self.heads)
        return 4 * (rows * self._values_per_row(device) + fixed)

    def arrays(self) -> Arrays:
        return {name: value.numpy(force=True).copy() for name, value in self.state_dict().items()}

    def load_arrays(self, arrays: Arrays) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
        for terms in self._terms:
            terms.refresh()

    def _widths(self) -> list[int]:
        hidden = [self.recipe.hidden] * (self.recipe.layers - 1)
        return [self.head.width, *hidden, self.objective.outputs]

    def _hidden(self, values: Tensor) -> Tensor:
        *hidden, _ = self.layers
        for layer in hidden:
            values = self.dropout.after_relu(layer(values))
        return values

    def _values_per_row(self, device: torch.device) -> int:
        mlp = (2 * self.recipe.layers + 1) * self.recipe.hidden + 4 * self.objective.outputs
        return mlp + sum(head.values_per_row(device) for head in self.heads)

    def _autocast(self, index: Tensor) -> torch.autocast:
        bf16 = (
            index.is_cuda
            and self.recipe.hidden >= _BF16_WIDTH
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        return torch.autocast(index.device.type, torch.bfloat16, enabled=bf16)
