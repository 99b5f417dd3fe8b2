"""Which columns of an edge table histories sum up: never its labels, splits, ids or times."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from polyprep.core.errors import InputError
from polyprep.inputs.events.columns import (
    LABELS_SUFFIX,
    EventColumns,
    new_encoding,
    read_quantities,
)
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import EdgeColumns, hold_times
from polyprep.inputs.tables.numbers import share_of_numbers
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.user.layout import EdgeSection, Layout
from polyprep.inputs.user.survey.tables import column_names
from polyprep.inputs.workspace import Workspace
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import NONE, listed

_KEY_NAME = re.compile(r"(?i)(^|[\s_.-])(key|[spf]k)$|^(index|row_?(number|num|no))$")
_ROWS_TO_SHOW_A_KEY = 20
_MOSTLY = 0.9


def event_columns(
    table: Table, chosen: EdgeColumns, edges: EdgeSection, layout: Layout, workspace: Workspace
) -> list[EventColumns]:
    """The columns of the events and, for --label-delay, those of the events' own labels."""
    settings, target = _column_settings(edges, layout), layout.target
    free = columns.remaining(table, [*chosen.ends, chosen.type, chosen.time])
    label_names = _label_names(table, chosen, edges, layout, workspace)
    labels = _named(table, free, label_names)
    splits = _named(table, free, column_names(target, "splits", edges.given))
    barred = {*labels, *splits, *usual_split_columns(table)}
    categories = columns.chosen(table, settings.categorical, "--categorical")
    holds_labels = edges.given.is_same(target.parts.get("labels"))
    optional = []
    if (flag := edges.given.description.edge_columns) is not None:
        wanted = {*_flagged(table, flag, barred), *categories}.intersection(free) - barred
    else:
        excluded = columns.chosen(table, settings.exclude_columns, "--exclude-columns")
        free = [at for at in free if at not in barred and at not in excluded]
        wanted = {at for at in free if at in categories or at == chosen.weight}
        # The other columns of a node table are not those of its edges.
        if not (target.is_feature_file(edges.given) or (holds_labels and not layout.has_rows)):
            rest, ids = [at for at in free if at not in wanted], _id_names(edges, layout)
            first = columns.first_cells(table, [*chosen.ends, *rest])[2:]
            optional = [cells.column for cells in first if _is_quantity(cells, ids)]

    def reader(name: str, own: list[int], words: list[int], blanks: object = None) -> EventColumns:
        for recorded in workspace.encodings.values():
            if recorded.get("events") == name:
                return EventColumns.following(name, table, recorded)
        rules = replace(settings, missing_values=listed(settings.missing_values) + listed(blanks))
        return EventColumns(name, new_encoding(table, own, words, rules), own, optional)

    events = reader(edges.name, sorted({*wanted, *optional}), categories)
    if not labels or holds_labels or target.settings.label_delay is None:
        return [events]
    first = columns.first_cells(table, [*chosen.ends, *labels])[2:]
    words = [cells.column for cells in first if share_of_numbers(cells) < 1]
    name, unlabeled = edges.name + LABELS_SUFFIX, target.settings.unlabeled
    return [events, reader(name, labels, [*words, *categories], unlabeled)]


def _named(table: Table, among: list[int], names: Collection[str]) -> list[int]:
    return [column for column in among if columns.key(table.label(column)) in names]


def _label_names(
    table: Table, chosen: EdgeColumns, edges: EdgeSection, layout: Layout, workspace: Workspace
) -> set[str]:
    """This input's, a followed run's, and the usual ones that --edge-columns does not name."""
    names = column_names(layout.target, "labels", edges.given)
    names |= {*map(columns.key, workspace.labels.columns if workspace.labels else ())}
    for column in chosen.type, chosen.weight:
        if layout.has_rows and column is not None and columns.key(table.label(column)) in names:
            raise InputError(
                f"Column {table.full_title(column)} holds labels, so it cannot be the "
                "edges' type or weight. Earlier labels enter a history with --label-delay."
            )
    asked_for = {*map(columns.key, listed(edges.given.description.edge_columns))}
    return names | ({*columns.LABELS} - asked_for)


def _flagged(table: Table, flag: object, barred: Collection[int]) -> list[int]:
    """What --edge-columns names. A pattern may fit a barred column, but a name may not."""
    found = [] if listed(flag) == [NONE] else columns.chosen(table, flag, "--edge-columns")
    for column in columns.usual(table, {*map(columns.key, listed(flag))}):
        if column in barred:
            raise InputError(
                f"Column {table.full_title(column)} holds labels or splits, so it "
                "cannot be in --edge-columns. Earlier labels enter a history with --label-delay."
            )
    return found


def _column_settings(edges: EdgeSection, layout: Layout) -> ColumnSettings:
    """A table of orders can be both nodes and edges. Its events then keep to its features."""
    description = edges.given.description
    own = description.feature_settings
    for nodes in [*layout.nodes.values()][1:]:
        if nodes.is_feature_file(edges.given) and description.edge_columns is None:
            table, theirs = (
                nodes.tables["features"],
                nodes.parts["features"].description.feature_settings,
            )
            wanted = columns.chosen(table, theirs.feature_columns or "*", "--feature-columns")
            wanted += columns.chosen(table, theirs.categorical, "--categorical")
            left_out = [*map(table.label, columns.remaining(table, wanted))]
            return replace(
                own,
                categorical=own.categorical or theirs.categorical,
                exclude_columns=left_out + listed(theirs.exclude_columns),
                missing_values=own.missing_values or theirs.missing_values,
            )
    return own


def _id_names(edges: EdgeSection, layout: Layout) -> set[str]:
    """Every table's id and end columns, and `orderid` where there are orders."""
    stem = edges.given.name.rpartition("/")[2].partition(".")[0]
    kinds = map(columns.key, (*layout.nodes, edges.name, stem))
    names = [f"{kind}id" for plural in kinds for kind in (plural, plural.removesuffix("s"))]
    for nodes in layout.nodes.values():
        names += [table.columns[nodes.id_column(part)] for part, table in nodes.tables.items()]
    for each in layout.edges:
        if each.table is not None:
            pointers = (*each.ends, *(other.pointer for other in each.time_tables))
            names += [each.table.columns[column] for column in pointers]
    return {*map(columns.key, names)} - {""}


def _is_quantity(cells: Cells, id_names: Collection[str]) -> bool:
    """By its name and its first cells: numbers or booleans that are no ids and no times."""
    name = cells.table.columns[cells.column]
    if columns.is_id_name(name) or _KEY_NAME.search(name) or columns.key(name) in id_names:
        return False
    if share_of_numbers(cells) < _MOSTLY or hold_times(cells):
        return False
    try:
        steps = np.diff(read_quantities(cells))
    except InputError:
        return True  # A few slips among numbers get a note once they are read.
    return len(steps) < _ROWS_TO_SHOW_A_KEY or not (steps == 1).all()
