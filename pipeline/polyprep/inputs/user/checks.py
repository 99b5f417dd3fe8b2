"""What can be refused from the settings and the files' first rows, before any long work."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.streams import edge_stream, feature_stream, require_rows
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, GraphLayout, NodeSection
from polyprep.inputs.user.unused_settings import refuse_unused
from polyprep.settings.inputs import InputSettings

if TYPE_CHECKING:
    from polyprep.inputs.tables.table import Table


@dataclass
class NodeSurvey:
    """One node type's parts, with the labels, splits and times that its tables turn out to hold."""

    parts: dict[str, Argument]
    tables: dict[str, "Table"] = field(default_factory=dict)
    not_features: list[int] = field(default_factory=list)  # columns of the feature table
    dates_nodes: bool = False  # the feature table has a time column
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckedLayout:
    surveys: dict[str, NodeSurvey]  # by node type
    timed_relations: list[str]
    until: float | None


def check_layout(layout: GraphLayout, settings: InputSettings) -> CheckedLayout:
    timed = [section.name for section in layout.relations if _check_edges(section)]
    surveys = {
        section.name: _check_nodes(section, section is layout.types[0], bool(layout.relations))
        for section in layout.types
    }
    node_tables = [survey for survey in surveys.values() if "times" in survey.parts]
    if settings.time_column is not None and not (timed or node_tables):
        raise InputError(
            f"No table has the column {settings.time_column!r} for --time-column. "
            f"{_listing(layout)} Where the names differ, write --time-column edges=C,features=C."
        )
    if settings.until is None:
        return CheckedLayout(surveys, timed, None)
    from polyprep.inputs.tables.times import parse_time

    if not layout.relations:
        raise InputError("--until applies to your own edges, and not to a named data set.")
    if not (timed or any(survey.dates_nodes for survey in node_tables)):
        raise InputError("--until needs --time-column: the edges' or the node table's times.")
    return CheckedLayout(surveys, timed, parse_time(settings.until, "--until"))


def _check_edges(section: EdgeSection) -> bool:
    """Gives whether the edges have times."""
    edges = section.parts["edges"]
    with section.explaining():
        refuse_unused(section.settings, section.parts, parts=("edges",))
        edges.require(("array", "sparse", "table"), "Edges are one array, a matrix or a table.")
        if edges.form != "table":
            if (array := _header(edges)) is not None and not edges.holds_text():
                edge_stream(array)
            if section.settings.time_column and not edges.description.time_is_shared:
                raise InputError(f"{edges.name} is not a table, so it has no --time-column.")
            return False
        from polyprep.inputs.tables.edge_columns import edge_columns, refuse_bipartite

        table = _open(edges)
        if section.source == section.target:
            refuse_bipartite(table)
        return edge_columns(table, edges.description).time is not None


def _check_nodes(section: NodeSection, is_target: bool, is_own_graph: bool) -> NodeSurvey:
    survey = NodeSurvey(dict(section.parts))
    with section.explaining():
        if any(part.form == "table" for part in section.parts.values()):
            from polyprep.inputs.user.survey import survey_tables

            survey_tables(survey, adopt=is_target and is_own_graph)
        if (features := _header(section.parts.get("features"))) is not None:
            feature_stream(features)
            if (labels := _header(section.parts.get("labels"))) is not None:
                require_rows(labels, features.shape[0])
        applicable = ("features", "labels", "splits") if is_target else ()
        refuse_unused(section.settings, survey.parts, parts=applicable)
    return survey


def _header(given: Argument | None) -> BinaryArray | None:
    """The array in a file, if its shape and type are known without reading it."""
    member = given.member if given and given.is_file and given.form == "array" else None
    return member if isinstance(member, BinaryArray) else None


def _open(given: Argument) -> "Table":
    from polyprep.inputs.tables.opening import open_table

    return open_table(given.data, given.name, given.description.text_format)


def _listing(layout: GraphLayout) -> str:
    every = (
        part for section in (*layout.relations, *layout.types) for part in section.parts.values()
    )
    tables = {part.name: _open(part) for part in every if part.form == "table"}
    return " ".join(f"{name} has {table.titles()}." for name, table in tables.items())
