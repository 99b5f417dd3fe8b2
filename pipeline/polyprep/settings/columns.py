"""Which columns of a node table are features, and how they become numbers."""

from dataclasses import dataclass
from typing import Literal

from polyprep.core.limits import MAX_CHANNELS
from polyprep.settings.base import Names, Settings, Values, option

Missing = Literal["error", "zero", "mean", "indicator"]


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    heading = "Feature columns"

    feature_columns: Names | None = option(
        None, "The only columns to use as features; * matches anything.", metavar="C[,C]"
    )
    exclude_columns: Names | None = option(
        None, "Columns to leave out of the features; * matches anything.", metavar="C[,C]"
    )
    categorical: Names | None = option(
        None, "Columns of categories, words or integers, to encode one-hot.", metavar="C[,C]"
    )
    dates: Names | None = option(
        None, "Columns of dates or times, to encode as a trend and cycles.", metavar="C[,C]"
    )
    text: Names | None = option(
        None, "Columns of free text, to encode as hashed words.", metavar="C[,C]"
    )
    max_categories: int = option(
        32,
        "How many of a column's commonest categories get a channel each. The rest are hashed.",
        minimum=1,
        maximum=MAX_CHANNELS,
    )
    text_channels: int = option(
        64, "The channels that a text column's words share.", minimum=1, maximum=MAX_CHANNELS
    )
    missing: Missing = option(
        "error", "For a missing number or date. indicator is the mean, and a channel that says so."
    )
    missing_values: Values | None = option(
        None, "Feature values that mean missing, as a blank does.", metavar="V[,V]"
    )
    feature_width: int | None = option(
        None, "The values in each row of a feature file of raw floats.", minimum=1
    )
    feature_dtype: Literal["float16", "float32", "float64"] = option(
        "float32", "The type of those raw floats."
    )
