"""The settings that the user left open: the published ones, or else common ones."""

from dataclasses import dataclass
from typing import Any

from polyprep.models.learning.adam import GROUPS
from polyprep.models.learning.recipe import Recipe
from polyprep.paper.fullgraph.published import JACOBI, SETTINGS
from polyprep.settings.names import ModelName
from polyprep.settings.precompute import Transform
from polyprep.settings.train_full import TrainFullSettings


@dataclass(frozen=True, kw_only=True)
class FullGraphRecipe(Recipe):
    model: ModelName
    transform: Transform
    order: int = 10
    hidden: int = 64
    epochs: int = 2000
    patience: int = 300
    input_dropout: float = 0.5
    dropout: float = 0.5
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    filter_learning_rate: float = 0.01
    filter_weight_decay: float = 0.0
    favard_learning_rate: float = 0.01
    favard_weight_decay: float = 0.0
    jacobi: dict[str, float] | None = None  # JacobiConv's a, b and bound. It has no flag


UNTUNED_JACOBI = {"a": 1.0, "b": 1.0, "bound": 1.0}
_BY_MODEL: dict[str, dict[str, Any]] = {
    "chebnet": {"order": 2},
    "jacobiconv": {"jacobi": UNTUNED_JACOBI},
    "sage-lstm": {"hidden": 32},
}
# Rows that sum to 1 are small and need large weights, which decay would prevent.
_ROW_NORMALIZED: dict[str, Any] = {"learning_rate": 0.05, "weight_decay": 0.0}


def choose_recipe(
    settings: TrainFullSettings, dataset: str | None, transform: Transform
) -> FullGraphRecipe:
    """`transform` is the data set's own convention."""
    published = _published(settings.model, dataset or "")
    transform = settings.transform or published.get("transform", transform)
    by_input = _ROW_NORMALIZED if transform == "row-normalize" else {}
    by_model = _BY_MODEL.get(settings.model, {})
    given = vars(settings) | {"transform": transform}
    return FullGraphRecipe.of(by_input, by_model, published, given)


def _published(model: str, dataset: str) -> dict[str, Any]:
    if (model, dataset) not in SETTINGS:
        return {}
    order, rates, decays, input_dropout, dropout = SETTINGS[model, dataset]
    found: dict[str, Any] = {"order": order, "input_dropout": input_dropout, "dropout": dropout}
    for group, rate, decay in zip(GROUPS, rates, decays, strict=False):
        found |= {f"{group}learning_rate": rate, f"{group}weight_decay": decay}
    if model == "jacobiconv":
        found["jacobi"] = dict(zip(UNTUNED_JACOBI, JACOBI[dataset], strict=True))
        found["transform"] = "row-normalize"  # its authors do so on every set
    return found
