"""What can be found out, and refused, from the settings and the files' first rows.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.streams import edge_stream, feature_stream, require_rows
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import NODE_PARTS, EdgeSection, Layout, NodeSection
from polyprep.inputs.user.unused_settings import refuse_unused
from polyprep.inputs.workspace import Encodings, releasing_memory


def survey(layout: Layout) -> Layout:
    """A copy of `layout` that says which column of each table plays which part."""
    layout, settings = layout.copy(), layout.settings
    for edges in layout.edges:
        if edges.link is not None:
            edges.given.require(("table",), "--links names columns of a node table.")
            continue
        with edges.explaining():
            _survey_edges(edges)
    for nodes in layout.nodes.values():
        with nodes.explaining():
            _survey_nodes(nodes, layout)
    if layout.has_tables or settings.time_column is not None or settings.until is not None:
        from polyprep.inputs.user.survey.timing import survey_times

        survey_times(layout)
    return layout


@releasing_memory()
def check_layout(
    layout: Layout, encodings: Encodings, inferred: dict[str, str] | None = None
) -> None:
    """Refuse all that can be refused before any long work."""
    layout = survey(layout)
    if layout.has_tables:
        from polyprep.inputs.user.survey.first_rows import check_first_rows

        check_first_rows(layout, encodings, inferred or {})


def _survey_edges(edges: EdgeSection) -> None:
    given = edges.given
    refuse_unused(edges.settings, edges.parts, parts=("edges",))
    given.require(("array", "sparse", "table"), "Edges are one array, a matrix or a table.")
    if given.form == "table":
        from polyprep.inputs.tables.edge_columns import edge_columns, refuse_two_types

        edges.table = given.table()
        edges.chosen = edge_columns(edges.table, given.description)
        if edges.source == edges.target:
            refuse_two_types(edges.table, edges.chosen, is_declared=bool(edges.place))
        return
    if (array := _unread_array(given)) is not None and not given.holds_text():
        edge_stream(array)
    if given.description.time_column and not given.description.time_is_shared:
        raise InputError(f"{given.name} is not a table, so it has no --time-column.")


def _survey_nodes(nodes: NodeSection, layout: Layout) -> None:
    files = *nodes.parts.values(), *(edges.given for edges in layout.edges)
    if any(given.form == "table" for given in files):
        from polyprep.inputs.user.survey.tables import survey_tables

        survey_tables(nodes, layout)
    if (features := _unread_array(nodes.parts.get("features"))) is not None:
        feature_stream(features)
        if (labels := _unread_array(nodes.parts.get("labels"))) is not None:
            require_rows(labels, features.shape[0])
    if nodes is layout.target:
        refuse_unused(nodes.settings, nodes.parts, parts=NODE_PARTS)


def _unread_array(given: Argument | None) -> BinaryArray | None:
    """The array in a file, if its shape and type are known without reading it."""
    member = given.member if given and given.form == "array" else None
    return member if isinstance(member, BinaryArray) else None
