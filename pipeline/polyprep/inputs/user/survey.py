"""A look at the first rows of one node type's tables: which columns play which part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.events.columns import share_of_numbers
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.labels import label_columns, row_id_columns
from polyprep.inputs.tables.lines import IsNode
from polyprep.inputs.tables.numbered import NumberedTable, with_ids
from polyprep.inputs.tables.opening import open_table
from polyprep.inputs.tables.splits import split_columns, usual_split_columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.findings import EdgeSurvey, NodeSurvey, Survey
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed


@dataclass(frozen=True)
class _Role:
    part: str
    setting: str
    usual: Callable[[Table], list[int]]  # the columns that have a usual name for it
    find: Callable[[Table, Description], list[int]]


_ROLES = (
    _Role("labels", "label_column", lambda t: columns.usual(t, columns.LABELS), label_columns),
    _Role("splits", "split_column", usual_split_columns, split_columns),
)


def open_given(given: Argument, is_node: IsNode = lambda _: False) -> Table:
    return open_table(given.data, given.name, given.description.text_format, is_node)


def survey_tables(survey: NodeSurvey, edges: list[EdgeSurvey], is_target: bool) -> None:
    """Fill in `survey`.

    A table supplies missing labels or splits if it has the column that a flag names or, for the
    target of the user's own graph, one with a usual name.
    """
    for part in "features", "labels", "splits":
        if (given := survey.parts.get(part)) is not None and given.form == "table":
            table = open_given(given)
            if edges and all(each.section.link and each.given.is_same(given) for each in edges):
                survey.parts[part] = given = _numbered_if_linked(given, table, survey)
            survey.tables[part] = with_ids(table, given.description)
    if is_target:
        _share_column_flags(survey, edges)
    for role in _ROLES:
        for host in "labels", "features":
            is_given = role.part in survey.parts or (
                role.part == "splits" and "train" in survey.parts
            )
            if not is_given and host in survey.tables:
                _adopt(survey, role, host, by_name=is_target and bool(edges))
        _keep_from_features(survey, role)
    _keep_links_from_features(survey)
    _find_times(survey)
    _doubt_indexes(survey)


def role_names(survey: NodeSurvey, part: str, beside: Argument | None = None) -> set[str]:
    """The names of the label or split columns, as `key` spells them.

    A column with no name is known by its number, which means nothing `beside` another file.
    """
    role = next(role for role in _ROLES if role.part == part)
    names = listed(getattr(survey.section.settings, role.setting))
    if (table := survey.tables.get(part)) is not None:
        names += map(table.label, _role_columns(survey, role))
    is_same = beside is None or (part in survey.parts and beside.is_same(survey.parts[part]))
    return {columns.key(name) for name in names if is_same or not name.isdecimal()}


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


def _numbered_if_linked(given: Argument, table: Table, survey: NodeSurvey) -> Argument:
    """A table that is the whole graph needs no ids, so its first column need not hold them."""
    is_alone = all(part.is_same(given) for part in survey.parts.values())
    has_named_index = table.index_column not in (None, *columns.unnamed(table))
    if (
        not is_alone
        or has_named_index
        or given.description.id_column
        or columns.usual(table, columns.IDS)
    ):
        return given
    links = [
        at for entry in listed(survey.section.settings.links) for at in link_columns(table, entry)
    ]
    for cells in columns.first_cells(table, [0]) if 0 not in links else ():
        is_word = columns.is_id_name(table.columns[0]) or share_of_numbers(cells) < 1
        if is_word and len(cells.values.drop_null().unique()) == len(cells):
            return replace(given, description=replace(given.description, id_column=table.label(0)))
    text_format = replace(given.description.text_format, part="features")
    description = replace(given.description, id_column=columns.NO_IDS, text_format=text_format)
    return replace(given, description=description)


def _share_column_flags(survey: NodeSurvey, edges: list[EdgeSurvey]) -> None:
    """--categorical and its kind serve the features, the rows' own columns and the edges.

    Each gets the names that it has. One that none has stays with the features, which refuse it.
    """
    features, labels = survey.tables.get("features"), survey.tables.get("labels")
    for flag in "categorical", "exclude_columns", "dates", "text":
        value = getattr(survey.section.settings, flag)
        names, elsewhere = listed(value), set[str]()
        own = [name for name in names if features and columns.matching(features, name)]
        for each in edges if names and flag in ("categorical", "exclude_columns") else ():
            if each.table is not None and not each.section.place:
                found = _names_in(each.table, names, own)
                parts = each.section.parts | {"edges": _with_flag(each.given, flag, found)}
                each.section, elsewhere = replace(each.section, parts=parts), elsewhere | {*found}
        if names and labels is not None and survey.parts["labels"].description.row_columns:
            found = _names_in(labels, names, own)
            survey.parts["labels"] = _with_flag(survey.parts["labels"], flag, found)
            elsewhere |= {*found}
        if elsewhere:
            left: Any = [name for name in names if name in own or name not in elsewhere] or None
            settings = replace(survey.section.settings, **{flag: left})
            survey.section = replace(survey.section, settings=settings)
            if features is not None:
                survey.parts["features"] = _with_flag(survey.parts["features"], flag, left)


def _names_in(table: Table, names: list[str], taken: list[str]) -> list[str]:
    """A number or a pattern that the features have taken means their columns alone."""
    return [
        name
        for name in names
        if (
            columns.usual(table, [columns.key(name)])
            if name in taken
            else columns.matching(table, name)
        )
    ]


def _with_flag(given: Argument, flag: str, names: Any) -> Argument:
    settings = replace(given.description.feature_settings, **{flag: names})
    return replace(given, description=replace(given.description, feature_settings=settings))


def _keep_links_from_features(survey: NodeSurvey) -> None:
    if (table := survey.tables.get("features")) is not None:
        flags = "feature_columns", "categorical", "text", "dates"
        for entry in listed(survey.section.settings.links):
            wanted = {column for flag in flags for column in _listed(survey, flag)}
            survey.not_features += {*link_columns(table, entry)} - wanted
            # A table of links alone is meant to have no features.
            if not _listed(survey, "exclude_columns"):
                survey.parts["features"] = _with_flag(
                    survey.parts["features"], "exclude_columns", []
                )


def _adopt(survey: NodeSurvey, role: _Role, host: str, by_name: bool) -> None:
    table, given = survey.tables[host], survey.parts[host]
    if names := listed(getattr(given.description, role.setting)):
        if host == "features" or columns.matching(table, names[0]):
            survey.parts[role.part], survey.tables[role.part] = given, table
        return
    kept = named = role.usual(table) if by_name else []
    if survey.is_feature_file(given):
        kept = [column for column in named if column not in _listed(survey, "exclude_columns")]
    if kept != named:
        survey.warnings.append(
            f"Column {table.titles(sorted({*named} - {*kept}))} of {table.name} is excluded, so "
            f"the {role.part} are not taken from it. If they should be, name it with "
            f"{flag_name(role.setting)}."
        )
        chosen: dict[str, Any] = {role.setting: [table.columns[column] for column in kept]}
        given = replace(given, description=replace(given.description, **chosen))
    if kept:
        survey.parts[role.part], survey.tables[role.part] = given, table


def _keep_from_features(survey: NodeSurvey, role: _Role) -> None:
    """The role's own columns, or those of the feature table that have their names."""
    table, features = survey.tables.get(role.part), survey.tables.get("features")
    found = _role_columns(survey, role) if table else []
    if features is None:
        return
    given = survey.parts["features"]
    if found and survey.parts[role.part].is_same(given):
        survey.not_features += found
        return
    flagged = listed(getattr(given.description, role.setting))
    names = [table.columns[column] for column in found] if table else flagged
    # A number is the name that pandas gives to a column of any table.
    twins = columns.usual(features, {columns.key(n) for n in names if n and not n.isdecimal()})
    spelled_out = map(columns.key, listed(given.description.feature_settings.feature_columns))
    twins = sorted({*twins} - {*columns.usual(features, {*spelled_out})})
    survey.not_features += twins
    expected = *_listed(survey, "exclude_columns"), *role.usual(features)
    survey.warnings += [
        f"Column {features.title(column)} of {features.name} is not a feature, since the "
        f"{role.part} in {table.name} have its name. If it is something else, list it in "
        "--feature-columns. If not, list it in --exclude-columns."
        for column in twins
        if table and column not in expected
    ]


def _role_columns(survey: NodeSurvey, role: _Role) -> list[int]:
    """Dated rows that are only to be scored have no label, so their reader is the one to refuse."""
    table, description = survey.tables[role.part], survey.parts[role.part].description
    try:
        return role.find(table, description)
    except InputError:
        is_timed = description.time_column or description.row_ids
        if role.part == "labels" and (is_timed or unused_time(table, [])):
            return []
        raise


def _doubt_indexes(survey: NodeSurvey) -> None:
    for name in dict.fromkeys(table.name for table in survey.tables.values()):
        parts = [part for part, table in survey.tables.items() if table.name == name]
        table, description = survey.tables[parts[0]], survey.parts[parts[0]].description
        if not isinstance(table, NumberedTable):
            taken = [at for r in _ROLES if r.part in parts for at in _role_columns(survey, r)]
            survey.warnings += columns.index_doubts(table, description, taken)


def _find_times(survey: NodeSurvey) -> None:
    found: dict[str, int] = {}
    for part in "labels", "features", "splits":
        if (table := survey.tables.get(part)) is not None:
            column = columns.time_column(table, survey.parts[part].description, optional=True)
            found |= {} if column is None else {part: column}
    if found:
        survey.parts["times"] = survey.parts[next(iter(found))]
    for part, table in survey.tables.items():
        description = survey.parts[part].description
        if description.time_column and not (found or description.time_is_shared):
            raise InputError(
                f"{table.name} has no column {description.time_column!r} for --time-column. "
                f"{columns.listing(table)}"
            )
    if "features" in found:
        wanted = *_listed(survey, "dates"), *_listed(survey, "feature_columns")
        survey.not_features += {found["features"]} - {*wanted}


def _listed(survey: NodeSurvey, setting: str) -> list[int]:
    """The columns of the feature table that a setting lists."""
    value = getattr(survey.parts["features"].description.feature_settings, setting)
    return columns.chosen(survey.tables["features"], value, flag_name(setting))
