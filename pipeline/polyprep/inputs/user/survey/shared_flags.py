"""Flags that name columns, and serve whichever tables have them."""

from dataclasses import replace
from typing import Any

from polyprep.inputs.tables import columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.survey.findings import EdgeSurvey, NodeSurvey
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed


def share_column_flags(survey: NodeSurvey, edges: list[EdgeSurvey]) -> None:
    """--categorical and its kind serve the features, the rows' own columns and the edges.

    Each gets the names that it has. One that none has is refused by the features or, if
    there are none, by the edges.
    """
    features, labels = survey.tables.get("features"), survey.tables.get("labels")
    for flag in "categorical", "exclude_columns", "dates", "text":
        value = getattr(survey.section.settings, flag)
        names, elsewhere = listed(value), set[str]()
        own = [name for name in names if features and columns.matching(features, name)]
        for each in edges if names and flag in ("categorical", "exclude_columns") else ():
            if each.table is not None and not each.section.place:
                found = _names_in(each.table, names, own)
                if "features" not in survey.parts and not survey.section.settings.row_columns:
                    found = names if len(edges) == 1 else found
                    columns.chosen(each.table, found, flag_name(flag))
                parts = each.section.parts | {"edges": with_flag(each.given, flag, found)}
                each.section, elsewhere = replace(each.section, parts=parts), elsewhere | {*found}
        if names and labels is not None and survey.parts["labels"].description.row_columns:
            found = _names_in(labels, names, own)
            survey.parts["labels"] = with_flag(survey.parts["labels"], flag, found)
            elsewhere |= {*found}
        if elsewhere:
            left: Any = [name for name in names if name in own or name not in elsewhere] or None
            settings = replace(survey.section.settings, **{flag: left})
            survey.section = replace(survey.section, settings=settings)
            if features is not None:
                survey.parts["features"] = with_flag(survey.parts["features"], flag, left)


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


def with_flag(given: Argument, flag: str, names: Any) -> Argument:
    settings = replace(given.description.feature_settings, **{flag: names})
    return replace(given, description=replace(given.description, feature_settings=settings))
