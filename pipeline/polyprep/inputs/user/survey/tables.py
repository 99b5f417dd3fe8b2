"""A look at the first rows of one node type's tables: which columns play which part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.ids.links import link_columns
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.numbered import NumberedTable, with_ids
from polyprep.inputs.tables.opening import open_table
from polyprep.inputs.tables.splits import split_columns, usual_split_columns
from polyprep.inputs.tables.table import IsNode, Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.survey.findings import EdgeSurvey, NodeSurvey
from polyprep.inputs.user.survey.id_columns import settle_ids
from polyprep.inputs.user.survey.shared_flags import share_column_flags, with_flag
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
            survey.parts[part] = given = settle_ids(given, table, survey, edges)
            survey.tables[part] = with_ids(table, given.description)
    if is_target:
        share_column_flags(survey, edges)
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


def _keep_links_from_features(survey: NodeSurvey) -> None:
    if (table := survey.tables.get("features")) is not None:
        flags = "feature_columns", "categorical", "text", "dates"
        for entry in listed(survey.section.settings.links):
            wanted = {column for flag in flags for column in _listed(survey, flag)}
            survey.not_features += {*link_columns(table, entry)} - wanted
            # A table of links alone is meant to have no features.
            if not _listed(survey, "exclude_columns"):
                survey.parts["features"] = with_flag(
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
