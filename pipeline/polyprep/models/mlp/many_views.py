"""A network over several views, built so that a useless one does little harm.

The training loss cannot tell which views are useless, since any wide view lets a network learn its
training rows by heart. So the network is trained to answer from any few of its views, and the
validation rows choose which it reads.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from polyprep.models.batches.rows import Batch
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.network import Network
from polyprep.models.mlp.recipe import MlpRecipe, input_dropouts
from polyprep.runs.records import TrainedView


def make_network(
    recipe: MlpRecipe, views: list[TrainedView], objective: Objective, training_rows: int = 0
) -> Network:
    """`training_rows` only sets rates of dropout, so a model that is loaded needs none."""
    kind = Network if len(views) == 1 else ManyViewNetwork
    return kind(recipe, views, objective, input_dropouts(recipe, views, training_rows))


class ManyViewNetwork(Network):
    """Each view is projected to the hidden width, and answers by itself through one linear layer.
    The MLP answers from the sum of the projections, where views can interact.

    The output is the mean of the views' answers plus the MLP's. A *choice* is a vector of 0 and 1
    that says which views take part, and last whether the MLP does. `choice` is the one in use. A
    *family* is the views of one kind of signal.
    """

    choice: Tensor
    choices: Tensor
    family: Tensor

    def __init__(
        self,
        recipe: MlpRecipe,
        views: list[TrainedView],
        objective: Objective,
        input_dropouts: list[float],
    ) -> None:
        super().__init__(recipe, views, objective, input_dropouts)
        self.projections = nn.ModuleList(nn.Linear(h.width, recipe.hidden) for h in self.heads)
        answers = torch.empty(len(views), recipe.hidden, self.objective.outputs)
        self.answers = nn.Parameter(answers.normal_(std=recipe.hidden**-0.5))
        kinds = [view.signal_kind for view in views]
        families = list(dict.fromkeys(kinds))
        self._families = len(families)
        self.register_buffer("choice", torch.ones(len(views) + 1))
        self.register_buffer("choices", torch.tensor(_choices(kinds)).float(), persistent=False)
        family = torch.tensor([families.index(kind) for kind in kinds])
        self.register_buffer("family", family, persistent=False)

    def forward(self, values: list[Tensor], index: Tensor) -> Tensor:
        return self._under(self.choice[None], values, index)[0]

    def training_loss(self, values: list[Tensor], index: Tensor, labels: Tensor) -> Tensor:
        """Each view's own answer has a loss too, so that none leans on what another memorised."""
        with self._autocast(index):
            projected, shown = self._project(values, index), self._draw_shown(len(index))
            answers = self._answer(projected)
            mean = (answers * shown).sum(0) / shown.sum(0).clamp(min=1)
            outputs = mean + self.outputs(self._join(projected, shown))
        alone = self.objective.loss(answers.flatten(0, 1), labels.repeat(len(answers), 1))
        return (self.objective.loss(outputs, labels) + alone) / 2

    def embed(self, values: list[Tensor], index: Tensor) -> Tensor:
        return self._hidden(self._join(self._project(values, index), self.choice[:-1, None, None]))

    @torch.no_grad()
    def choose_views(self, batches: Iterable[Batch], labels: Tensor) -> Tensor:
        each = torch.cat([self._under(self.choices, b.values, b.places) for b in batches], 1)
        best = torch.stack([self.objective.error(outputs, labels) for outputs in each]).argmin()
        self.choice.copy_(self.choices[best])
        return each[best]

    @torch.no_grad()
    def importance(self, batches: Iterable[Batch]) -> dict[str, float]:
        without = 1 - torch.eye(len(self.choice), device=self.choice.device)[:-1]
        choices = torch.vstack([self.choice, self.choice * without])
        each = torch.cat([self._under(choices, b.values, b.places) for b in batches], 1)
        usual, *others = map(self.objective.scores, each)
        moves = np.array([float((other - usual).abs().mean()) for other in others])
        shares = (moves / (moves.sum() or 1)).tolist()
        return {view.name: share for view, share in zip(self.views, shares, strict=True)}

    def _under(self, choices: Tensor, values: list[Tensor], index: Tensor) -> Tensor:
        """(choices, rows, outputs). The choices share most of the work."""
        projected, shown = self._project(values, index), choices[:, :-1]
        counts = shown.sum(1, keepdim=True).clamp(min=1)
        outputs: Tensor = torch.tensordot(shown / counts, self._answer(projected), 1)
        joined = self._activate(torch.tensordot(shown * counts.rsqrt(), projected, 1))
        return outputs.addcmul(choices[:, -1, None, None], self.outputs(joined))

    def _project(self, values: list[Tensor], index: Tensor) -> Tensor:
        """(views, rows, hidden)"""
        parts = zip(self.projections, self.heads, values, strict=True)
        return torch.stack([project(head(each, index)) for project, head, each in parts])

    def _answer(self, projected: Tensor) -> Tensor:
        return self.dropout.after_relu(projected) @ self.answers

    def _join(self, projected: Tensor, shown: Tensor) -> Tensor:
        """The MLP's first layer. Dividing by √count keeps its size the same for any `shown`."""
        return self._activate((projected * (shown * shown.sum(0).clamp(min=1).rsqrt())).sum(0))

    def _activate(self, total: Tensor) -> Tensor:
        return self.dropout.after_relu(total) if self.recipe.layers > 1 else total

    def _draw_shown(self, rows: int) -> Tensor:
        """(views, rows, 1). A row hides whole families of views, never all, and single views."""
        rate, device = self.recipe.view_dropout or 0, self.family.device
        draws = torch.rand(self._families, rows, device=device)
        families = (draws >= rate) | (draws == draws.amax(0))
        views = torch.rand(len(self.family), rows, device=device) >= rate
        return (families[self.family] & views).float()[..., None]

    def _widths(self) -> list[int]:
        """The projections stand in for the first layer."""
        return [*[self.recipe.hidden] * max(self.recipe.layers - 1, 1), self.objective.outputs]

    def _values_per_row(self, device: torch.device) -> int:
        each = 6 * self.recipe.hidden + 5 * self.objective.outputs
        choosing = 2 * len(self.choices) * self.recipe.hidden
        return super()._values_per_row(device) + len(self.heads) * each + choosing


def _choices(kinds: list[str]) -> list[tuple[bool, ...]]:
    """Every view, each family alone, and all but each family; with the MLP and without it."""
    subsets = [(True,) * len(kinds)]
    subsets += [
        tuple((kind == one) == alone for kind in kinds) for alone in (0, 1) for one in kinds
    ]
    distinct = dict.fromkeys(filter(any, subsets))
    return [(*subset, joined) for joined in (True, False) for subset in distinct]
