"""What a look at the files' first rows has shown: which tables and columns play which part."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, NodeSection

if TYPE_CHECKING:
    from polyprep.inputs.events.borrowed import Lender
    from polyprep.inputs.tables.edge_columns import EdgeColumns
    from polyprep.inputs.tables.table import Table


@dataclass
class NodeSurvey:
    """One node type's parts, with the labels, splits and times that its tables turn out to hold."""

    section: NodeSection
    parts: dict[str, Argument]
    tables: dict[str, "Table"] = field(default_factory=dict)  # by part
    not_features: list[int] = field(default_factory=list)  # columns of the feature table
    warnings: list[str] = field(default_factory=list)

    def is_feature_file(self, given: Argument) -> bool:
        return "features" in self.parts and given.is_same(self.parts["features"])

    @property
    def has_own_times(self) -> bool:
        """Whether its times come beside its other parts, as a PyG graph's do."""
        return "times" in self.section.parts


@dataclass
class EdgeSurvey:
    section: EdgeSection
    table: "Table | None" = None  # None for an array, a matrix or links
    chosen: "EdgeColumns | None" = None
    lenders: list["Lender"] = field(default_factory=list)  # of times, if it has none of its own
    unused_time: str | None = None  # a column that looks like a time, and that no flag names

    @property
    def given(self) -> Argument:
        return self.section.parts["edges"]

    @property
    def has_own_time(self) -> bool:
        return self.chosen is not None and self.chosen.time is not None

    @property
    def is_dated(self) -> bool:
        return self.has_own_time or bool(self.lenders)

    @property
    def is_static(self) -> bool:
        """By the user's word, or since a link is as old as the row that it comes from."""
        return self.given.description.is_static or self.section.link is not None


@dataclass
class Survey:
    nodes: dict[str, NodeSurvey]  # by type, with the labelled one first
    edges: list[EdgeSurvey]
    until: float | None = None
    # The label table's id columns and their node types, if it can be read as dated rows.
    row_ends: dict[int, str] = field(default_factory=dict)
    has_rows: bool = False  # whether it is
    warnings: list[str] = field(default_factory=list)

    @property
    def target(self) -> NodeSurvey:
        return next(iter(self.nodes.values()))
