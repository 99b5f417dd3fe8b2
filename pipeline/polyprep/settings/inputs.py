"""Which graph to read, and how to read its tables."""

from dataclasses import dataclass
from typing import Literal

from polyprep.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    """Labels and splits, which `train` can also replace."""

    labels: object = option(None, "Labels: npy, or a table of ids and labels.", metavar="FILE")
    splits: object = option(None, "Splits: npz, or a table of ids and splits.", metavar="FILE")
    id_column: str | None = option(None, "The node tables' id column.", metavar="C")
    label_column: str | None = option(None, "The label column.", metavar="C")


@dataclass(frozen=True, kw_only=True)
class InputSettings(LabelSettings):
    """A named data set, or the user's own files or objects."""

    dataset: str | None = option(None, "A named data set: see `polyprep datasets`.", metavar="NAME")
    data_dir: str | None = option(
        None, "Where named sets are kept. Default: $POLYPREP_DATA_DIR, or data.", metavar="DIR"
    )
    edges: object = option(None, "Edges: npy, sparse npz, or a table.", metavar="FILE")
    features: object = option(None, "Features: npy, sparse npz, or a table.", metavar="FILE")
    source_column: str | None = option(None, "The edge table's source column.", metavar="C")
    target_column: str | None = option(None, "The edge table's target column.", metavar="C")
    weight_column: str | None = option(None, "The edge table's weight column.", metavar="C")
    missing: Literal["error", "zero", "mean"] = option(
        "error", "What to do with a missing feature value."
    )
    unknown_ids: Literal["error", "drop"] = option(
        "error", "What to do with a row that names an unknown node."
    )
