"""The settings of the trees, with their defaults and the ranges that `tune` searches."""

from dataclasses import dataclass
from typing import Any

from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.recipe import Recipe, look_up
from polyprep.settings.train import TrainSettings

ROUNDS_PER_EPOCH = 10
BINS = 63
_BIN_ROWS, _BIN_VALUES = 200_000, 2**24  # the most in the sample that bins are cut from
_LEAST_COLUMNS = 16  # that a tree may use by default, so that those of a narrow table can interact
# By the least number of training rows.
_BY_TRAINING_ROWS: dict[int, dict[str, Any]] = {
    0: {"leaves": 7, "tree_learning_rate": 0.04},
    1_000: {},
    50_000: {"leaves": 63, "leaf_rows": 20},
}


@dataclass(frozen=True, kw_only=True)
class TreesRecipe(Recipe):
    order: int | None = None  # None without a spectral view
    epochs: int = 200
    patience: int = 4
    tree_learning_rate: float = 0.1
    leaves: int = 15
    leaf_rows: int = 10
    column_share: float = 0.2
    max_columns: int = 512

    def parameters(self, margins: int, seed: int, threads: int) -> dict[str, Any]:
        """LightGBM's, under which the trees do not depend on the number of threads."""
        return {
            "objective": "none",
            "metric": "none",
            "num_class": margins,
            "learning_rate": self.tree_learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.leaf_rows,
            "feature_fraction": self.column_share,
            "lambda_l2": 1.0,
            "extra_trees": True,  # random thresholds, since neighbouring hops are nearly alike
            "max_bin": BINS,
            "bin_construct_sample_cnt": 2 * _BIN_ROWS,  # all of `ColumnTable.bin_sample`
            "enable_bundle": False,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "deterministic": True,
            "seed": seed % 2**31,
            "num_threads": threads,
            "verbose": -1,
        }

    def working_bytes(self, rows: int, columns: int, margins: int) -> int:
        """A byte for each value, the gradients, the leaves' histograms, and the bins' sample."""
        histograms, sample = 16 * self.leaves * (BINS + 1), 24 * min(rows, bin_rows(columns))
        return rows * (2 * columns + 64 * margins) + columns * (histograms + sample)


def margin_count(info: LabelInfo) -> int:
    """How many trees a round grows. Two classes need only the log-odds of the second."""
    return 1 if info.task == "binary" else len(info.classes or info.columns)


def bin_rows(columns: int) -> int:
    """How many rows the bins of this many columns are cut from."""
    return min(_BIN_ROWS, max(10_000, _BIN_VALUES // columns))


def choose_recipe(
    settings: TrainSettings, order: int | None, training_rows: int, columns: int
) -> TreesRecipe:
    """What `settings` gives, and defaults for the rest. `order` is the highest that is read."""
    sized = look_up(_BY_TRAINING_ROWS, training_rows)
    share = round(min(1, max(TreesRecipe.column_share, _LEAST_COLUMNS / columns)), 2)
    return TreesRecipe.of(sized, {"column_share": share}, vars(settings) | {"order": order})


def search_space(default: TreesRecipe) -> dict[str, Any]:
    from optuna.distributions import FloatDistribution, IntDistribution

    space: dict[str, Any] = {
        "tree_learning_rate": FloatDistribution(0.02, 0.2, log=True),
        "leaves": IntDistribution(4, 4 * default.leaves, log=True),
        "leaf_rows": IntDistribution(2, 100, log=True),
        "column_share": FloatDistribution(0.05, 1, log=True),
    }
    if default.order:
        space["order"] = IntDistribution(1, default.order, log=True)
    return space
