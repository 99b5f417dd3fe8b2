"""The default MLP, which grows with the number of training rows, and what `tune` tries instead."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from polyprep.models.learning.inputs import NARROW_CHANNELS
from polyprep.models.learning.recipe import FEW_LABELS, Recipe, look_up
from polyprep.nn.bases import BASES, find_basis
from polyprep.runs.records import TrainedView
from polyprep.settings.train import AlphaName, HeadName, TrainSettings

# By the least number of training rows. The last line is ChebNetII's recipe for ogbn-papers100M.
_NAMES = "hidden layers batch_size learning_rate weight_decay filter_weight_decay epochs patience"
_BY_TRAINING_ROWS = {
    0: (64, 2, 512, 0.01, 5e-5, 1e-3, 500, 50),
    5_000: (128, 2, 512, 0.005, 5e-5, 1e-3, 300, 30),
    50_000: (512, 3, 2048, 0.002, 0.0, 5e-5, 200, 20),
    300_000: (1024, 3, 4096, 0.001, 0.0, 5e-5, 200, 20),
    1_000_000: (2048, 3, 10_000, 0.001, 0.0, 5e-5, 1000, 300),
}
# By the least number of training rows for each channel: few rows let the first layer memorise.
_INPUT_DROPOUT = {0: 0.7, 2: 0.5, 10: 0.2, 100: 0.0}
_CONTEST_ROWS = 5_000  # below this many training rows, PageRank's α is tried beside a learned one
_WIDE_ROWS_PER_CHANNEL = 10  # a view with fewer training rows for each channel counts as wide
_DECAY_TIMES_ROWS = 4  # for one wide view and few labels
_SKETCH_DROPOUT = 0.2  # at most: random channels are noisy enough as they are
_VIEW_DROPOUT = 0.1
_LEAST_DECAY = 1e-7


@dataclass(frozen=True, kw_only=True)
class MlpRecipe(Recipe):
    # These four are None without a spectral view.
    basis: str | None = None
    order: int | None = None
    head: str | None = None
    alpha: str | None = None
    hidden: int
    layers: int
    dropout: float = 0.5
    input_dropout: float
    view_dropout: float | None = None  # None with one view
    batch_size: int
    learning_rate: float
    weight_decay: float
    filter_learning_rate: float = 0.01
    filter_weight_decay: float
    favard_learning_rate: float = 0.002
    favard_weight_decay: float = 0.0
    epochs: int
    patience: int

    @property
    def is_pagerank(self) -> bool:
        return (self.head, self.alpha) == ("filter", "pagerank")

    def contenders(self) -> list["MlpRecipe"]:
        """The recipes that train side by side, for validation to choose among."""
        if self.alpha != "auto":
            return [self]
        return [replace(self, alpha=alpha) for alpha in ("channel", "pagerank")]


def choose_recipe(
    settings: TrainSettings, basis: str | None, views: list[TrainedView], training_rows: int
) -> MlpRecipe:
    """What `settings` gives, and defaults for the rest. `basis` is the first view's, if any."""
    defaults, given = _defaults(views, training_rows), dict(vars(settings))
    if len(views) == 1:
        given["view_dropout"] = None
    if basis is None:
        return MlpRecipe.of(defaults, given | dict.fromkeys(["basis", "order", "head", "alpha"]))
    alpha = "auto" if training_rows < _CONTEST_ROWS else "channel"
    spectral = {"basis": basis, "order": views[0].terms - 1, "head": "filter", "alpha": alpha}
    recipe = MlpRecipe.of(defaults, spectral, given)
    if recipe.is_pagerank:  # it is the same filter in any basis
        return replace(recipe, basis=basis)
    has_choice = (recipe.head, recipe.basis) == ("filter", basis) and recipe.order
    if recipe.alpha == "auto" and not (has_choice and find_basis(basis).adaptive):
        return replace(recipe, alpha="channel")
    return recipe


def input_dropouts(recipe: MlpRecipe, views: list[TrainedView], training_rows: int) -> list[float]:
    """Each view's rate. The recipe's rate replaces the highest usual one, and caps the others."""
    usual, given = _usual_dropouts(views, training_rows), recipe.input_dropout
    return [given if rate == max(usual) else min(rate, given) for rate in usual]


def search_space(default: MlpRecipe, stored_basis: str) -> dict[str, Any]:
    """Ranges around the defaults."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def around(value: float) -> FloatDistribution:
        return FloatDistribution(value / 5, value * 5, log=True)

    order, serves_all = default.order, find_basis(stored_basis).adaptive
    alphas = get_args(AlphaName) if serves_all else ("channel", "shared")
    share, most_decay = FloatDistribution(0, 0.8, step=0.1), max(1e-2, 5 * default.weight_decay)
    space = {
        "basis": CategoricalDistribution(list(BASES) if serves_all else [stored_basis]),
        "order": IntDistribution(1, order, log=True) if order else IntDistribution(0, 0),
        "head": CategoricalDistribution(get_args(HeadName)),
        "alpha": CategoricalDistribution(alphas),
        "hidden": CategoricalDistribution([default.hidden, 2 * default.hidden]),
        "dropout": share,
        "input_dropout": share,
        "view_dropout": share,
        "learning_rate": around(default.learning_rate),
        "weight_decay": FloatDistribution(_LEAST_DECAY, most_decay, log=True),
    }
    if order is not None:
        space["filter_learning_rate"] = around(default.filter_learning_rate)
        space["filter_weight_decay"] = FloatDistribution(_LEAST_DECAY, 1e-2, log=True)
    return {name: values for name, values in space.items() if getattr(default, name) is not None}


def _defaults(views: list[TrainedView], training_rows: int) -> dict[str, float]:
    defaults = dict(zip(_NAMES.split(), look_up(_BY_TRAINING_ROWS, training_rows), strict=True))
    defaults["input_dropout"] = max(_usual_dropouts(views, training_rows))
    is_wide = views[0].channels > max(NARROW_CHANNELS, training_rows / _WIDE_ROWS_PER_CHANNEL)
    if len(views) > 1:
        defaults["view_dropout"] = _VIEW_DROPOUT
        if training_rows < max(_BY_TRAINING_ROWS):
            # With a loss for each view, the best epoch comes sooner.
            defaults["patience"] = defaults["patience"] * 2 // 5
    elif is_wide and training_rows < FEW_LABELS:
        defaults["weight_decay"] = float(f"{_DECAY_TIMES_ROWS / max(training_rows, 50):.2g}")
    return defaults


def _usual_dropouts(views: list[TrainedView], training_rows: int) -> list[float]:
    def rate(view: TrainedView) -> float:
        if len(views) > 1 and view.channels <= NARROW_CHANNELS:
            return 0.0
        found = float(look_up(_INPUT_DROPOUT, training_rows / view.channels))
        return min(found, _SKETCH_DROPOUT) if view.is_sketch else found

    return list(map(rate, views))
