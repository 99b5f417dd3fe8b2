"""Reads each table's first batch of cells, so that its faults show before a cluster starts."""

from polyprep.core.errors import InputError
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.events.until import EarlierRows, earlier_node_rows
from polyprep.inputs.ids.edge_ends import NULL_WORDS, WholeEdges
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import edge_columns
from polyprep.inputs.tables.edges import read_weights
from polyprep.inputs.tables.features import open_features
from polyprep.inputs.tables.table import IsNode
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.workspace import Encodings


def check_first_rows(layout: Layout, encodings: Encodings, inferred: dict[str, str]) -> None:
    """Rows that may yet be dropped are not judged. One refusal covers all the node tables."""
    errors, clock = [], Clock(layout.until, inferred)
    for nodes in layout.nodes.values():
        # Beside a named set, rows may be dropped, and an encoding is under the set's own type.
        may_drop = nodes.settings.unknown_ids == "drop"
        if "features" in nodes.tables and (layout.edges or not (may_drop or encodings)):
            try:
                with nodes.explaining():
                    _check_features(nodes, clock, encodings)
            except InputError as error:
                errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else InputError("\n\n".join(map(str, errors)))
    for edges in layout.edges:
        if edges.table is not None:
            with edges.explaining():
                _check_edges(edges, clock)


def _check_features(nodes: NodeSection, clock: Clock, encodings: Encodings) -> None:
    table, description = nodes.tables["features"], nodes.parts["features"].description
    table = earlier_node_rows(table, description, clock) or table
    if reader := open_features(table, nodes.not_features, description, encodings):
        reader.check_first_rows()


def _check_edges(edges: EdgeSection, clock: Clock) -> None:
    """The nodes' ids can change how a text file is split, and they are not known yet."""
    try:
        _read_first_edges(edges, clock, is_node=lambda _: False)
    except InputError as error:
        try:
            _read_first_edges(edges, clock, is_node=lambda text: " " not in text)
        except InputError:
            raise error from None


def _read_first_edges(edges: EdgeSection, clock: Clock, is_node: IsNode) -> None:
    given, until = edges.given, clock.until
    chosen = edge_columns(table := given.table(is_node), given.description)
    table = WholeEdges(table, dict.fromkeys(chosen.ends, NULL_WORDS), {})
    if until is not None and chosen.time is not None:
        # Not `batches`, which would read on until it found an early row.
        times = clock.column(table, chosen.time, f"the edges {edges.name}")
        next(EarlierRows(table, times, until, keeps_undated=False).read(chosen.ends), None)
        return
    for cells in columns.first_cells(table, [*chosen.ends, *chosen.others]):
        may_be_dropped = until is not None or given.description.unknown_ids == "drop"
        if cells.column == chosen.weight and not may_be_dropped:
            read_weights(cells)
