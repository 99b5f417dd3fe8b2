"""The settings that `tune` tries."""

from typing import Any, get_args

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from polyprep.bases import BASES
from polyprep.settings.train import HeadName
from polyprep.training.problem import Setup

_LEAST_DECAY = 1e-7


def search_space(setup: Setup) -> dict[str, BaseDistribution]:
    """Ranges around the defaults, less the settings that the user fixed."""
    store, default = setup.store, setup.recipe

    def around(value: float) -> BaseDistribution:
        return FloatDistribution(value / 5, value * 5, log=True)

    space = {
        "basis": CategoricalDistribution(
            list(BASES) if store.basis == "optbasis" else [store.basis]
        ),
        "order": IntDistribution(1, store.order, log=True)
        if store.order
        else IntDistribution(0, 0),
        "head": CategoricalDistribution(get_args(HeadName)),
        "alpha": CategoricalDistribution(["channel", "shared"]),
        "hidden": CategoricalDistribution([default.hidden, 2 * default.hidden]),
        "dropout": FloatDistribution(0, 0.8, step=0.1),
        "input_dropout": FloatDistribution(0, 0.8, step=0.1),
        "learning_rate": around(default.learning_rate),
        "weight_decay": FloatDistribution(_LEAST_DECAY, 1e-2, log=True),
        "filter_learning_rate": around(default.filter_learning_rate),
        "filter_weight_decay": FloatDistribution(_LEAST_DECAY, 1e-2, log=True),
    }
    return {name: values for name, values in space.items() if getattr(setup.settings, name) is None}


def first_trial(setup: Setup, space: dict[str, BaseDistribution]) -> dict[str, Any]:
    """The defaults, so that the search cannot end below them."""
    defaults = {name: getattr(setup.recipe, name) for name in space}
    return {k: max(v, _LEAST_DECAY) if k.endswith("decay") else v for k, v in defaults.items()}


def largest_trials(space: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that take the most memory."""
    widest = {"hidden": max(space["hidden"].choices)} if "hidden" in space else {}
    if "head" not in space:
        return [widest]
    return [widest | {"head": head} for head in space["head"].choices]
