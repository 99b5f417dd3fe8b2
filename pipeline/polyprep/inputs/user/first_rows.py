"""Reads each table's first batch of cells, so that its faults show before a cluster starts."""

from polyprep.core.errors import InputError
from polyprep.inputs.streams import Encodings
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.dated import EarlierRows, earlier_node_rows
from polyprep.inputs.tables.edge_columns import edge_columns
from polyprep.inputs.tables.edges import read_weights
from polyprep.inputs.tables.features import open_features
from polyprep.inputs.tables.lines import IsNode
from polyprep.inputs.tables.opening import open_table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.checks import CheckedLayout, NodeSurvey
from polyprep.inputs.user.layout import GraphLayout


def check_first_rows(layout: GraphLayout, checked: CheckedLayout, encodings: Encodings) -> None:
    """Rows that may yet be dropped are not judged. One refusal covers all the node tables."""
    errors = []
    for nodes in layout.types:
        survey = checked.surveys[nodes.name]
        # Beside a named set, rows may be dropped, and an encoding is under the set's own type.
        is_settled = layout.relations or (nodes.settings.unknown_ids != "drop" and not encodings)
        if "features" in survey.tables and is_settled:
            try:
                with nodes.explaining():
                    _check_features(survey, checked.until, encodings)
            except InputError as error:
                errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else InputError("\n\n".join(map(str, errors)))
    for relation in layout.relations:
        if (edges := relation.parts["edges"]).form == "table":
            with relation.explaining():
                _check_edges(edges, checked.until)


def _check_features(survey: NodeSurvey, until: float | None, encodings: Encodings) -> None:
    table, description = survey.tables["features"], survey.parts["features"].description
    table = earlier_node_rows(table, description, until) or table
    if reader := open_features(table, survey.not_features, description, encodings):
        reader.check_first_rows()


def _check_edges(edges: Argument, until: float | None) -> None:
    """The nodes' ids can change how a text file is split, and they are not known yet."""
    try:
        _read_first_edges(edges, until, is_node=lambda _: False)
    except InputError as error:
        try:
            _read_first_edges(edges, until, is_node=lambda text: " " not in text)
        except InputError:
            raise error from None


def _read_first_edges(edges: Argument, until: float | None, is_node: IsNode) -> None:
    table = open_table(edges.data, edges.name, edges.description.text_format, is_node)
    chosen = edge_columns(table, edges.description)
    if until is not None and chosen.time is not None:
        # Not `batches`, which would read on until it found an early row.
        next(EarlierRows(table, chosen.time, until, keeps_undated=False).read(chosen.ends), None)
        return
    for cells in columns.first_cells(table, [*chosen.ends, *chosen.others]):
        may_be_dropped = until is not None or edges.description.unknown_ids == "drop"
        if cells.column == chosen.weight and not may_be_dropped:
            read_weights(cells)
