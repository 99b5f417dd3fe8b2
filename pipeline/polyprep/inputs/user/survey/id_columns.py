"""Which columns hold the ids in a table of dated rows, and in one that is the whole graph."""

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.labels import row_id_columns
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.user.unnamed_ids import has_index_ids, with_ids_beside_index, with_linked_ids
from polyprep.settings.inputs import listed


def with_id_column(given: Argument, table: Table, nodes: NodeSection, layout: Layout) -> Argument:
    """`given`, with its id column named where the usual rules would take the wrong one.

    The feature table comes first, since the others follow it.
    """
    has_named_index = table.index_column not in (None, *columns.unnamed(table))
    if given.description.id_column is not None or has_named_index:
        return given
    edges, features = layout.edges, nodes.tables.get("features")
    is_linked = edges and all(each.link and each.given.is_same(given) for each in edges)
    if is_linked and all(map(given.is_same, nodes.parts.values())):
        links = [at for entry in listed(nodes.settings.links) for at in link_columns(table, entry)]
        return with_linked_ids(given, table, links)
    if features is None and nodes.is_feature_file(given):
        ends = [
            (each.table, column)
            for each in edges
            if each.table is not None
            for column, kind in each.ends.items()
            if kind == nodes.name
        ]
        return with_ids_beside_index(given, table, ends, layout.warnings)
    if nodes.is_feature_file(given):
        return given.described(id_column=nodes.parts["features"].description.id_column)
    if features is not None and has_index_ids(table, given.description):
        name = features.columns[nodes.id_column("features")]
        if name and columns.usual(table, [columns.key(name)]):
            return given.described(id_column=name)
    column = _dated_ids(table, given.description, nodes.name, edges)
    return given if column is None else given.described(id_column=table.label(column))


def _dated_ids(
    table: Table, description: Description, node_type: str, edges: list[EdgeSection]
) -> int | None:
    """Beside a time, `id` may be the row's own key, and the first column may be the time."""
    time = columns.time_column(table, description, optional=True)
    if time is None or not table.has_header:
        return None
    names = {columns.key(node_type) + ending for ending in ("", "id")} - {*columns.IDS}
    for each in edges:
        if each.table is not None:
            own = (column for column, kind in each.ends.items() if kind == node_type)
            names |= {columns.key(each.table.columns[column]) for column in own}
    flagged = listed(description.label_column) + listed(description.split_column)
    named_parts = columns.usual(table, {"label", *map(columns.key, flagged)})
    free = columns.remaining(table, [time, *named_parts, *usual_split_columns(table)])
    ends = [column for column in columns.usual(table, names - {""}) if column in free]
    if len(ends) > 1:
        raise InputError(
            f"Each row of {table.name} names several nodes, in {table.titles(ends)}. If its label "
            f"is about all of them, as a payment's is, pass --row-ids "
            f"{','.join(map(table.label, ends))}. If it is about one, name that with --id-column."
        )
    # An end named `target` is more likely this table's label.
    if ends and columns.key(table.columns[ends[0]]) not in columns.LABELS:
        return ends[0]
    if not free or 0 in free or any(map(columns.is_id_name, table.columns)):
        return None
    return free[0] if len(free) > 1 or named_parts else None  # One column must be the label.


def row_ends(layout: Layout) -> dict[int, str]:
    """The label table's id columns, each with its node type."""
    target = layout.target
    table, description = target.tables["labels"], target.parts["labels"].description
    ids = row_id_columns(table, description) or [target.id_column("labels")]
    if len({*ids}) < len(ids):
        raise InputError("--row-ids names a column twice. Give each node of a row its own column.")
    types = {columns.key(f"{name}{end}"): name for name in layout.nodes for end in ("", "id")}
    for edges in layout.edges:
        if edges.table is not None:
            own = {columns.key(edges.table.label(at)): kind for at, kind in edges.ends.items()}
            types = own | types
    ends, only_type = {ids[0]: target.name}, target.name if len(layout.nodes) == 1 else ""
    for column, entry in zip(ids[1:], listed(description.row_ids)[1:], strict=False):
        label = table.label(column)
        ends[column] = entry.partition("=")[2] or types.get(columns.key(label), only_type)
        if ends[column] not in layout.nodes:
            raise InputError(
                f"Cannot tell which type of node column {table.full_title(column)} "
                f"names. In --row-ids, write {label}=TYPE, with one of: {', '.join(layout.nodes)}."
            )
    return ends
