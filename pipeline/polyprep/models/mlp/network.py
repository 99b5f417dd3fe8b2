"""A head for each view, an MLP and a loss."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.dropout import Dropout
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.defaults import MlpRecipe, input_dropouts
from polyprep.models.mlp.heads import HEADS, ONE_TERM_HEADS, Head, PageRankHead, PathHead
from polyprep.models.mlp.terms import Terms
from polyprep.runs.checksums import Arrays
from polyprep.runs.records import TrainedView
from polyprep.store.polynomials import Polynomials

_BF16_WIDTH = 512  # narrower layers are bound by launch time, which casting only adds to


class Network(nn.Module):
    """For one view: its head, and then the MLP. `ManyViewNetwork` reads several.

    The methods take each view's `values`, and the `index` of the rows to read in them.
    """

    def __init__(
        self,
        recipe: MlpRecipe,
        views: list[TrainedView],
        polynomials: Mapping[str, Polynomials],
        info: LabelInfo,
        training_rows: int,
    ) -> None:
        super().__init__()
        self.recipe, self.views, self.objective = recipe, views, Objective(info)
        rates = input_dropouts(recipe, views, training_rows)
        self.heads = [_head(recipe, *each, polynomials) for each in zip(views, rates, strict=True)]
        self.head, self.other_heads = self.heads[0], nn.ModuleList(self.heads[1:])
        self.layers = nn.ModuleList(nn.Linear(*ends) for ends in pairwise(self._widths()))
        self.dropout = Dropout(recipe.dropout)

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
        for head in self.heads:
            head.refresh()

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


def _head(
    recipe: MlpRecipe, view: TrainedView, rate: float, polynomials: Mapping[str, Polynomials]
) -> Head:
    if view.name not in polynomials:
        return ONE_TERM_HEADS.get(view.signal_kind, PathHead)(view.channels, rate)
    assert recipe.basis is not None
    assert recipe.head is not None
    kind = PageRankHead if recipe.is_pagerank else HEADS[recipe.head]
    return kind(Terms(recipe.basis, polynomials[view.name]), recipe, rate)
