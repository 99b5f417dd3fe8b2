"""Which columns hold the ids in a table of dated rows, and in one that is the whole graph."""

from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.events.columns import share_of_numbers
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.labels import row_id_columns
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.survey.findings import EdgeSurvey, NodeSurvey, Survey
from polyprep.settings.inputs import listed


def settle_ids(
    given: Argument, table: Table, survey: NodeSurvey, edges: list[EdgeSurvey]
) -> Argument:
    """`given`, with its id column named where the usual rules would take the wrong one."""
    description = given.description
    has_named_index = table.index_column not in (None, *columns.unnamed(table))
    if description.id_column is not None or has_named_index:
        return given
    if edges and all(each.section.link and each.given.is_same(given) for each in edges):
        description = _linked_ids(given, table, survey)
    elif not survey.is_feature_file(given):
        description = _dated_ids(description, table, survey.section.name, edges)
    return replace(given, description=description)


def _linked_ids(given: Argument, table: Table, survey: NodeSurvey) -> Description:
    """A table that is the whole graph needs no ids, so its first column need not hold them."""
    description, entries = given.description, listed(survey.section.settings.links)
    if columns.usual(table, columns.IDS) or not all(map(given.is_same, survey.parts.values())):
        return description
    if not any(0 in link_columns(table, entry) for entry in entries):
        for cells in columns.first_cells(table, [0]):
            is_word = columns.is_id_name(table.columns[0]) or share_of_numbers(cells) < 1
            if is_word and len(cells.values.drop_null().unique()) == len(cells):
                return replace(description, id_column=table.label(0))
    text_format = replace(description.text_format, part="features")
    return replace(description, id_column=columns.NO_IDS, text_format=text_format)


def _dated_ids(
    description: Description, table: Table, node_type: str, edges: list[EdgeSurvey]
) -> Description:
    """Beside a time, `id` may be the row's own key, and the first column may be the time."""
    time = columns.time_column(table, description, optional=True)
    if time is None or not table.has_header:
        return description
    names = {columns.key(node_type) + ending for ending in ("", "id")} - {*columns.IDS}
    for each in edges:
        if each.table is not None and each.chosen is not None:
            pairs = zip(each.chosen.ends, each.section.types, strict=True)
            names |= {
                columns.key(each.table.columns[at]) for at, kind in pairs if kind == node_type
            }
    flagged = listed(description.label_column) + listed(description.split_column)
    parts = columns.usual(table, {"label", *map(columns.key, flagged)}) + usual_split_columns(table)
    free = columns.remaining(table, [time, *parts])
    ends = [column for column in columns.usual(table, names - {""}) if column in free]
    if len(ends) > 1:
        raise InputError(
            f"Each row of {table.name} names several nodes, in {table.titles(ends)}. If its label "
            f"is about all of them, as a payment's is, pass --row-ids "
            f"{','.join(map(table.label, ends))}. If it is about one, name that with --id-column."
        )
    # An end named `target` is more likely this table's label.
    if ends and columns.key(table.columns[ends[0]]) not in columns.LABELS:
        return replace(description, id_column=table.label(ends[0]))
    if free and not any(map(columns.is_id_name, table.columns)) and 0 not in free:
        has_room = len(free) > 1 or bool(
            columns.usual(table, ["label", *map(columns.key, flagged)])
        )
        return replace(description, id_column=table.label(free[0])) if has_room else description
    return description


def row_ends(survey: Survey) -> dict[int, str]:
    """The label table's id columns, each with its node type."""
    target = survey.target
    table, description = target.tables["labels"], target.parts["labels"].description
    ids = row_id_columns(table, description) or [columns.id_column(table, description)]
    if len({*ids}) < len(ids):
        raise InputError("--row-ids names a column twice. Give each node of a row its own column.")
    types = {columns.key(f"{name}{end}"): name for name in survey.nodes for end in ("", "id")}
    for edges in survey.edges:
        if edges.table is not None and edges.chosen is not None:
            names = (columns.key(edges.table.label(end)) for end in edges.chosen.ends)
            types = dict(zip(names, edges.section.types, strict=True)) | types
    ends = {ids[0]: target.section.name}
    for column, entry in [*zip(ids, listed(description.row_ids), strict=False)][1:]:
        only = target.section.name if len(survey.nodes) == 1 else ""
        ends[column] = entry.partition("=")[2] or types.get(columns.key(table.label(column)), only)
        if ends[column] not in survey.nodes:
            raise InputError(
                f"Cannot tell which type of node column {table.title(column)} of {table.name} "
                f"names. In --row-ids, write {table.label(column)}=TYPE, with one of: "
                f"{', '.join(survey.nodes)}."
            )
    return ends
