"""The optimiser of every torch model: Adam, with a rate and a decay for each kind of parameter."""

from typing import Any

import torch
from torch import nn

# The prefixes of `learning_rate` and `weight_decay`: the layers, α, and Favard's γ and √β.
GROUPS = "", "filter_", "favard_"
_GROUP_OF = {
    "alpha": "filter_",
    "alpha_by_channel": "filter_",
    "gamma": "favard_",
    "sqrt_beta": "favard_",
}


def make_optimizer(model: nn.Module, recipe: Any) -> torch.optim.Adam:
    """`recipe` has each group's rate and decay as attributes.

    Groups come in the order of their first parameters. Checkpoints number Adam's state by it.
    """
    groups: dict[str, dict[str, Any]] = {}
    for name, parameter in model.named_parameters():
        prefix = _GROUP_OF.get(name.rpartition(".")[2], "")
        rate, decay = (getattr(recipe, prefix + key) for key in ("learning_rate", "weight_decay"))
        group = groups.setdefault(prefix, {"params": [], "lr": rate, "weight_decay": decay})
        group["params"].append(parameter)
    return torch.optim.Adam(list(groups.values()), fused=True)
