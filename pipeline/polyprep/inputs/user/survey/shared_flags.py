"""Flags that name columns, and serve whichever tables have them."""

from dataclasses import replace
from typing import Any

from polyprep.inputs.tables import columns
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.layout import EdgeSection, NodeSection
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed


def share_column_flags(nodes: NodeSection, edges: list[EdgeSection]) -> None:
    """--categorical and its kind serve the features, the rows' own columns and the edges.

    Each gets the names that it has. One that none has is refused by the features or, if
    there are none, by the edges.
    """
    for flag in "categorical", "exclude_columns":
        _share(flag, nodes, edges)
    for flag in "dates", "text":
        _share(flag, nodes, [])


def _share(flag: str, nodes: NodeSection, edges: list[EdgeSection]) -> None:
    if not (names := listed(getattr(nodes.settings, flag))):
        return
    features, labels = nodes.tables.get("features"), nodes.tables.get("labels")
    in_features = [name for name in names if features and columns.matching(features, name)]
    elsewhere: list[str] = []
    for each in edges:
        if each.table is not None and not each.place:  # A graph file's sections have own keys.
            found = _names_in(each.table, names, in_features)
            if "features" not in nodes.parts and not nodes.settings.row_columns:
                found = names if len(edges) == 1 else found
                columns.chosen(each.table, found, flag_name(flag))
            each.parts["edges"] = each.given.with_columns(**{flag: found})
            elsewhere += found
    if labels is not None and nodes.parts["labels"].description.row_columns:
        found = _names_in(labels, names, in_features)
        nodes.parts["labels"] = nodes.parts["labels"].with_columns(**{flag: found})
        elsewhere += found
    if elsewhere:
        left: Any = [name for name in names if name in in_features or name not in elsewhere] or None
        nodes.settings = replace(nodes.settings, **{flag: left})
        if features is not None:
            nodes.parts["features"] = nodes.parts["features"].with_columns(**{flag: left})


def _names_in(table: Table, names: list[str], in_features: list[str]) -> list[str]:
    """A number or a pattern that the features have taken means their columns alone."""

    def found(name: str) -> list[int]:
        if name in in_features:
            return columns.usual(table, [columns.key(name)])
        return columns.matching(table, name)

    return [name for name in names if found(name)]
