"""The optimiser of every torch model: Adam, with a rate and a decay for each kind of parameter."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

# The prefixes of `learning_rate` and `weight_decay`: the layers, α, and Favard's γ and √β.
GROUPS = "", "filter_", "favard_"
_GROUP_OF = {
    "alpha": "filter_",
    "alpha_by_channel": "filter_",
    "gamma": "favard_",
    "sqrt_beta": "favard_",
}
_MOMENTS = "exp_avg", "exp_avg_sq", "step"
_CONSTANTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}  # torch's defaults
_CONSTANTS |= {"fused": True, "amsgrad": False, "maximize": False}


class Adam:
    """torch's fused Adam, called as a function. `torch.optim.Adam` imports the whole compiler,
    which takes seconds, and a small model trains in less."""

    def __init__(self, param_groups: list[dict[str, Any]]) -> None:
        self.param_groups = param_groups
        self._parameters = [each for group in param_groups for each in group["params"]]
        # By each parameter's place among all, once it has had a gradient.
        self.moments: dict[int, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self) -> None:
        places = itertools.count()
        for group in self.param_groups:
            moved = [
                (p, at)
                for p, at in zip(group["params"], places, strict=False)
                if p.grad is not None
            ]
            states = [self._moments_of(at) for _, at in moved]
            means, squares, steps = ([state[key] for state in states] for key in _MOMENTS)
            parameters = [parameter for parameter, _ in moved]
            gradients = [parameter.grad for parameter in parameters]
            rates = {"lr": group["lr"], "weight_decay": group["weight_decay"]}
            adam(parameters, gradients, means, squares, [], steps, **rates, **_CONSTANTS)

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def restore(self, moments: dict[int, dict[str, Tensor]]) -> None:
        for at, saved in moments.items():
            for key, value in self._moments_of(at).items():
                value.copy_(saved[key])

    def _moments_of(self, at: int) -> dict[str, Tensor]:
        if at not in self.moments:
            like = self._parameters[at]
            zeros = (
                torch.zeros_like(like),
                torch.zeros_like(like),
                like.new_zeros((), dtype=torch.float32),
            )
            self.moments[at] = dict(zip(_MOMENTS, zeros, strict=True))
        return self.moments[at]


def make_optimizer(model: nn.Module, recipe: Any) -> Adam:
    """`recipe` has each group's rate and decay as attributes.

    Groups come in the order of their first parameters. Checkpoints number Adam's state by it.
    """
    groups: dict[str, dict[str, Any]] = {}
    for name, parameter in model.named_parameters():
        prefix = _GROUP_OF.get(name.rpartition(".")[2], "")
        rate, decay = (getattr(recipe, prefix + key) for key in ("learning_rate", "weight_decay"))
        group = groups.setdefault(prefix, {"params": [], "lr": rate, "weight_decay": decay})
        group["params"].append(parameter)
    return Adam(list(groups.values()))
