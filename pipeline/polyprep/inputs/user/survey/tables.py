"""A look at the first rows of one node type's tables: which columns play which part."""

from polyprep.core.errors import InputError
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.numbered import with_ids
from polyprep.inputs.tables.splits import split_columns, usual_split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import NODE_PARTS, Layout, NodeSection
from polyprep.inputs.user.survey.id_columns import with_id_column
from polyprep.inputs.user.survey.shared_flags import share_column_flags
from polyprep.inputs.user.unnamed_ids import refuse_unclear_index
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed

# The parts that can be columns of another part's table, each with the setting that names them.
_SETTINGS = {"labels": "label_column", "splits": "split_column"}


def survey_tables(nodes: NodeSection, layout: Layout) -> None:
    """Fill in `nodes`.

    A table supplies missing labels or splits if it has the column that a flag names or, for the
    target of the user's own graph, one with a usual name.
    """
    for part in NODE_PARTS:
        if (given := nodes.parts.get(part)) is not None and given.form == "table":
            table = given.table()
            nodes.parts[part] = given = with_id_column(given, table, nodes, layout)
            nodes.tables[part] = with_ids(table, given.description)
    if nodes is layout.target:
        share_column_flags(nodes, layout.edges)
    for part in _SETTINGS:
        for host in "labels", "features":
            is_known = part in nodes.parts or (part == "splits" and "train" in nodes.parts)
            if not is_known and host in nodes.tables:
                _find_part(nodes, part, host, layout)
        layout.warnings += _keep_from_features(nodes, part)
    _keep_links_from_features(nodes)
    _find_times(nodes)
    for part, table in nodes.tables.items():
        if part in _SETTINGS:
            refuse_unclear_index(table, nodes.parts[part].description)


def column_names(nodes: NodeSection, part: str, beside: Argument | None = None) -> set[str]:
    """The names of the label or split columns, as `key` spells them.

    A column with no name is known by its number, which means nothing `beside` another file.
    """
    names = listed(getattr(nodes.settings, _SETTINGS[part]))
    if (table := nodes.tables.get(part)) is not None:
        names += map(table.label, _part_columns(nodes, part))
    is_same = beside is None or beside.is_same(nodes.parts.get(part))
    return {columns.key(name) for name in names if is_same or not name.isdecimal()}


def _find_part(nodes: NodeSection, part: str, host: str, layout: Layout) -> None:
    """Take the labels or the splits from the table of the part `host`, if it has them."""
    table, given, setting = nodes.tables[host], nodes.parts[host], _SETTINGS[part]
    if names := listed(getattr(given.description, setting)):
        if host != "features" and not columns.matching(table, names[0]):
            return
    elif nodes is layout.target and layout.edges and (usual := _usual_columns(table, part)):
        excluded = _feature_flags(nodes, "exclude_columns") if nodes.is_feature_file(given) else []
        if left_out := sorted({*usual} & {*excluded}):
            layout.warnings.append(
                f"Column {table.titles(left_out)} of {table.name} is excluded, so the {part} are "
                f"not taken from it. If they should be, name it with {flag_name(setting)}."
            )
            if not (names := [table.columns[at] for at in usual if at not in left_out]):
                return
            given = given.described(**{setting: names})
    else:
        return
    nodes.parts[part], nodes.tables[part] = given, table
    nodes.found_parts.add(part)


def _keep_from_features(nodes: NodeSection, part: str) -> list[str]:
    """The part's own columns, or the feature table's of the same names. Gives warnings."""
    table, features = nodes.tables.get(part), nodes.tables.get("features")
    found = _part_columns(nodes, part) if table else []
    if features is None:
        return []
    if found and nodes.is_feature_file(nodes.parts[part]):
        nodes.not_features += found
        return []
    description = nodes.parts["features"].description
    flagged = listed(getattr(description, _SETTINGS[part]))
    names = [table.columns[column] for column in found] if table else flagged
    # A number is the name that pandas gives to a column of any table.
    keys = {columns.key(name) for name in names if name and not name.isdecimal()}
    wanted = {*map(columns.key, listed(description.feature_settings.feature_columns))}
    namesakes = columns.usual(features, keys - wanted)
    nodes.not_features += namesakes
    expected = *_feature_flags(nodes, "exclude_columns"), *_usual_columns(features, part)
    return [
        f"Column {features.full_title(column)} is not a feature, since the {part} "
        f"in {table.name} have its name. If it is something else, list it in --feature-columns. "
        "If not, list it in --exclude-columns."
        for column in namesakes
        if table and column not in expected
    ]


def _keep_links_from_features(nodes: NodeSection) -> None:
    if "features" not in nodes.tables or not (entries := listed(nodes.settings.links)):
        return
    wanted = _feature_flags(nodes, "feature_columns", "categorical", "text", "dates")
    for entry in entries:
        nodes.not_features += {*link_columns(nodes.tables["features"], entry)} - {*wanted}
    # An empty list says that a table of links alone is meant to have no features.
    if not _feature_flags(nodes, "exclude_columns"):
        nodes.parts["features"] = nodes.parts["features"].with_columns(exclude_columns=[])


def _find_times(nodes: NodeSection) -> None:
    """The nodes' times are those of the first table that has the time column."""
    times = {part: nodes.time_column(part) for part in ("labels", "features", "splits")}
    if not (dated := [part for part, column in times.items() if column is not None]):
        for part, table in nodes.tables.items():
            description = nodes.parts[part].description
            if description.time_column and not description.time_is_shared:
                raise InputError(
                    f"{table.name} has no column {description.time_column!r} for --time-column. "
                    f"{columns.listing(table)}"
                )
        return
    if "times" not in nodes.parts:
        nodes.found_parts.add("times")
    nodes.parts["times"] = nodes.parts[dated[0]]
    time = times["features"]
    if time is not None and time not in _feature_flags(nodes, "dates", "feature_columns"):
        nodes.not_features.append(time)


def _part_columns(nodes: NodeSection, part: str) -> list[int]:
    """Dated rows that are only to be scored have no label, so their reader is the one to refuse."""
    table, description = nodes.tables[part], nodes.parts[part].description
    if part == "splits":
        return split_columns(table, description)
    try:
        return label_columns(table, description)
    except InputError:
        if description.time_column or description.row_ids or unused_time(table, []):
            return []
        raise


def _usual_columns(table: Table, part: str) -> list[int]:
    return columns.usual(table, columns.LABELS) if part == "labels" else usual_split_columns(table)


def _feature_flags(nodes: NodeSection, *flags: str) -> list[int]:
    """The columns of the feature table that these settings list."""
    table, settings = nodes.tables["features"], nodes.parts["features"].description.feature_settings
    return [
        column
        for flag in flags
        for column in columns.chosen(table, getattr(settings, flag), flag_name(flag))
    ]
