"""The settings of `train` and `tune`. The kind of model fills in those left as None."""

from dataclasses import dataclass
from typing import Literal

from polyprep.settings.base import Names, Settings, option
from polyprep.settings.fitting import FitSettings
from polyprep.settings.inputs import LabelSettings
from polyprep.settings.names import BasisName, ModelKind
from polyprep.settings.resources import LocalResources

HeadName = Literal["filter", "concat", "attention"]
AlphaName = Literal["auto", "channel", "shared", "pagerank"]


@dataclass(frozen=True, kw_only=True)
class MlpSettings(Settings):
    heading = "The MLP"

    basis: BasisName | None = option(None, "The polynomials. Default: the stored ones.")
    head: HeadName | None = option(None, "How the hops are combined. Default: filter.")
    alpha: AlphaName | None = option(
        None,
        "The filter head's α: learned for each channel, learned once for all, or held at "
        "PageRank's. auto lets validation choose, and is the default where labels are few.",
    )
    layers: int | None = option(None, "The MLP's linear layers.", minimum=1, maximum=32)
    batch_size: int | None = option(None, "The most rows in one step.", minimum=1, metavar="B")
    view_dropout: float | None = option(
        None, "The chance that a training row hides a view from the MLP.", minimum=0, maximum=0.99
    )


@dataclass(frozen=True, kw_only=True)
class TreesSettings(Settings):
    heading = "Trees"

    tree_learning_rate: float | None = option(
        None, "The share of each tree's answer that is kept.", minimum=1e-4, maximum=1
    )
    leaves: int | None = option(None, "The most leaves in a tree.", minimum=2, maximum=2**12)
    leaf_rows: int | None = option(None, "The fewest training rows in a leaf.", minimum=1)
    column_share: float | None = option(
        None, "The share of the columns that each tree may use.", minimum=1e-3, maximum=1
    )
    max_columns: int | None = option(
        None, "Trees read this many columns: those that follow the labels best.", minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(LocalResources, TreesSettings, MlpSettings, FitSettings, LabelSettings):
    section = "train"
    heading = "The model"

    store: str | None = option(
        None, "The store's folder or URL. Default: the only one in stores/.", metavar="PATH"
    )
    dataset: str | None = option(None, "Use this named set's store in stores/.", metavar="NAME")
    model: ModelKind = option(
        "mlp", "A neural network, boosted trees, plain label spreading, or a blend of them."
    )
    views: Names | None = option(
        None, "The views to read, such as 'features*,labels/*'. Default: all.", metavar="PATTERNS"
    )
    self_training: int | None = option(
        None,
        "Further rounds that also learn from the surer predictions on rows with no training "
        "label. Default: none, but 3 in a blend where labels are few.",
        minimum=0,
        maximum=100,
        metavar="ROUNDS",
    )


@dataclass(frozen=True, kw_only=True)
class TuneSettings(TrainSettings):
    """A model setting that is given is held fixed, and the others are searched."""

    section = "tune"
    heading = "The search"

    trials: int = option(40, "Settings to try, those of earlier searches included.", minimum=1)
    out: str | None = option(
        None, "The config to write. Default: <name>-tuned.toml.", metavar="FILE"
    )
    overwrite: bool = option(False, "Replace --out, and a search with other settings.")
