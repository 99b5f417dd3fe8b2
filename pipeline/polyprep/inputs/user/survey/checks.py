"""What can be refused from the settings and the files' first rows, before any long work.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.streams import edge_stream, feature_stream, require_rows
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, GraphLayout, NodeSection
from polyprep.inputs.user.survey.findings import EdgeSurvey, NodeSurvey, Survey
from polyprep.inputs.user.unused_settings import refuse_unused
from polyprep.settings.inputs import InputSettings


def check_layout(layout: GraphLayout, settings: InputSettings) -> Survey:
    edges = list(map(_check_edges, layout.relations))
    nodes = {kind.name: _check_nodes(kind, kind is layout.types[0], edges) for kind in layout.types}
    if len(nodes) < len(layout.types):
        raise InputError("Two node types have the same name. Rename one.")
    survey = Survey(nodes, edges)
    if layout.has_tables or settings.time_column is not None or settings.until is not None:
        from polyprep.inputs.user.survey.timing import survey_times

        survey_times(survey, settings)
    return survey


def _check_edges(section: EdgeSection) -> EdgeSurvey:
    edges = section.parts["edges"]
    if section.link is not None:
        edges.require(("table",), "--links names columns of a node table.")
        return EdgeSurvey(section)
    with section.explaining():
        refuse_unused(section.settings, section.parts, parts=("edges",))
        edges.require(("array", "sparse", "table"), "Edges are one array, a matrix or a table.")
        if edges.form != "table":
            if (array := _header(edges)) is not None and not edges.holds_text():
                edge_stream(array)
            if edges.description.time_column and not edges.description.time_is_shared:
                raise InputError(f"{edges.name} is not a table, so it has no --time-column.")
            return EdgeSurvey(section)
        from polyprep.inputs.tables.edge_columns import edge_columns, refuse_two_types
        from polyprep.inputs.user.survey.tables import open_given

        chosen = edge_columns(table := open_given(edges), edges.description)
        if section.source == section.target:
            refuse_two_types(table, chosen, is_declared=bool(section.place))
        return EdgeSurvey(section, table, chosen)


def _check_nodes(section: NodeSection, is_target: bool, edges: list[EdgeSurvey]) -> NodeSurvey:
    survey, parts = NodeSurvey(section, dict(section.parts)), section.parts
    with section.explaining():
        if any(part.form == "table" for part in (*parts.values(), *(e.given for e in edges))):
            from polyprep.inputs.user.survey.tables import survey_tables

            survey_tables(survey, edges, is_target)
        if (features := _header(parts.get("features"))) is not None:
            feature_stream(features)
            if (labels := _header(parts.get("labels"))) is not None:
                require_rows(labels, features.shape[0])
        applicable = ("features", "labels", "splits") if is_target else ()
        refuse_unused(survey.section.settings, survey.parts, parts=applicable)
    return survey


def _header(given: Argument | None) -> BinaryArray | None:
    """The array in a file, if its shape and type are known without reading it."""
    member = given.member if given and given.is_file and given.form == "array" else None
    return member if isinstance(member, BinaryArray) else None
