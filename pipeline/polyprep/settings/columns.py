"""What the tables' columns are read as: features, events, dated rows and links."""

from dataclasses import dataclass
from typing import Literal

from polyprep.core.limits import MAX_CHANNELS
from polyprep.settings.base import Duration, Names, Settings, ValueList, option

Missing = Literal["error", "zero", "mean", "indicator"]


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    """Which columns of a node table are features, and how they become numbers."""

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
    missing_values: ValueList | None = option(
        None, "Feature values that mean missing, as a blank does.", metavar="V[,V]"
    )
    feature_width: int | None = option(
        None, "The values in each row of a feature file of raw floats.", minimum=1
    )
    feature_dtype: Literal["float16", "float32", "float64"] = option(
        "float32", "The type of those raw floats."
    )


@dataclass(frozen=True, kw_only=True)
class EventSettings(Settings):
    """What the tables say beyond who is joined to whom."""

    heading = "Events and dated rows"

    edge_columns: Names | None = option(
        None,
        "The edge table's columns that histories sum up, or none. Default: its numbers and "
        "booleans, and those that --categorical names.",
        metavar="C[,C]",
    )
    time_from: str | None = option(
        None,
        "For edges with no time of their own: the table that they point to, which has it.",
        metavar="FILE",
    )
    row_ids: Names | None = option(
        None,
        "The label table's id columns, where each row is about several nodes, as a payment is.",
        metavar="C,C",
    )
    row_columns: Names | None = option(
        None, "The label table's own columns to use as features. Default: none.", metavar="C[,C]"
    )
    label_delay: Duration | None = option(
        None,
        "How long a label takes to become known, such as 30d. Only then do earlier labels enter "
        "a dated row's views.",
        metavar="DURATION",
    )
    links: Names | None = option(
        None,
        "Columns of the node table whose values become nodes, each joined to the rows that have "
        "it. The columns of one pattern, such as 'actor_*', share their nodes.",
        metavar="C[,C]",
    )
