"""The optimiser of every torch model: Adam, with a rate and a decay for each kind of parameter."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from polyprep.models.learning.recipe import Recipe

# The prefixes of `learning_rate` and `weight_decay`: the layers, α, and Favard's γ and √β.
GROUPS = "", "filter_", "favard_"
_GROUP_OF = {
    "alpha": "filter_",
    "alpha_by_channel": "filter_",
    "gamma": "favard_",
    "sqrt_beta": "favard_",
}
_CONSTANTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}  # torch's defaults
_CONSTANTS |= {"fused": True, "amsgrad": False, "maximize": False}


class Adam:
    """torch's fused Adam, called as a function.

    `torch.optim.Adam` imports the whole compiler, which takes longer than a small model trains.
    """

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        groups: dict[str, list[nn.Parameter]] = {}
        for name, parameter in model.named_parameters():
            groups.setdefault(_GROUP_OF.get(name.rpartition(".")[2], ""), []).append(parameter)
        self.groups = [
            (getattr(recipe, f"{prefix}learning_rate"), getattr(recipe, f"{prefix}weight_decay"), g)
            for prefix, g in groups.items()
        ]
        self._moments = {
            parameter: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros((), dtype=torch.float32),
            }
            for group in groups.values()
            for parameter in group
        }

    @torch.no_grad()
    def step(self) -> None:
        for rate, decay, group in self.groups:
            moved: list[Any] = [parameter for parameter in group if parameter.grad is not None]
            means, squares, steps = (
                [self._moments[parameter][key] for parameter in moved]
                for key in ("exp_avg", "exp_avg_sq", "step")
            )
            tensors = moved, [parameter.grad for parameter in moved], means, squares
            adam(*tensors, [], steps, lr=rate, weight_decay=decay, **_CONSTANTS)

    def zero_grad(self) -> None:
        for parameter in self._moments:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        """The optimiser's own tensors, by their names in a checkpoint."""
        numbered = enumerate(self._moments.values())
        return {f"adam{at}/{key}": value for at, each in numbered for key, value in each.items()}
