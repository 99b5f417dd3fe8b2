"""What the tables say beyond who is joined to whom: events, dated rows and shared values."""

from dataclasses import dataclass

from polyprep.settings.base import Duration, Names, Settings, option


@dataclass(frozen=True, kw_only=True)
class EventSettings(Settings):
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
