"""Which columns hold the ids in a table of dated rows, and in one that is the whole graph."""

from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.labels import row_id_columns
from polyprep.inputs.tables.numbers import share_of_numbers
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.settings.inputs import listed


def with_id_column(
    given: Argument, table: Table, nodes: NodeSection, edges: list[EdgeSection]
) -> Argument:
    """`given`, with its id column named where the usual rules would take the wrong one."""
    has_named_index = table.index_column not in (None, *columns.unnamed(table))
    if given.description.id_column is not None or has_named_index:
        return given
    if edges and all(each.link and each.given.is_same(given) for each in edges):
        return _with_linked_ids(given, table, nodes)
    if nodes.is_feature_file(given):
        return given
    column = _dated_ids(table, given.description, nodes.name, edges)
    return given if column is None else given.described(id_column=table.label(column))


def _with_linked_ids(given: Argument, table: Table, nodes: NodeSection) -> Argument:
    """A table that is the whole graph needs no ids, so its first column need not hold them."""
    if columns.usual(table, columns.IDS) or not all(map(given.is_same, nodes.parts.values())):
        return given
    if not any(0 in link_columns(table, entry) for entry in listed(nodes.settings.links)):
        for cells in columns.first_cells(table, [0]):
            is_word = columns.is_id_name(table.columns[0]) or share_of_numbers(cells) < 1
            if is_word and len(cells.values.drop_null().unique()) == len(cells):
                return given.described(id_column=table.label(0))
    text_format = replace(given.description.text_format, part="features")
    return given.described(id_column=columns.NO_IDS, text_format=text_format)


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
