"""A graph of several node types and relations, as a TOML file describes it."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.streams import tidy_name
from polyprep.inputs.user.argument import Argument, whole_graph
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    TARGET_SETTINGS,
    EdgeSection,
    GraphLayout,
    NodeSection,
    arguments,
    time_table,
    without,
)
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import EDGE_KEYS, NODE_KEYS, InputSettings

# Flags that name one table's columns. The others are defaults for every section.
_ONE_TABLE = (
    *("source_column", "target_column", "weight_column", "edge_type_column"),
    *("edge_columns", "time_from", "links"),
    *("feature_columns", "exclude_columns", "categorical", "dates", "text"),
)
_TEXT_KEYS = {
    setting.name for setting in fields(InputSettings) if setting.type in (str, str | None)
}
SectionKeys = dict[str, Any]


class GraphFile:
    def __init__(self, settings: InputSettings) -> None:
        self._settings, self._name = settings, str(settings.graph)
        self._file = Location.of(self._name)
        try:
            document = tomllib.loads(self._file.read().decode("utf-8-sig"))
        except FileNotFoundError:
            raise InputError(f"--graph {self._name} does not exist.") from None
        except (OSError, ValueError) as error:
            advice = " Put a Windows path in single quotes." * (
                "\\" in str(error) or "hex" in str(error)
            )
            raise InputError(f"Cannot read {self._name} as TOML: {error}.{advice}") from error
        _refuse_unknown(document, ("target", "time_column", "nodes", "edges"), self._name)
        self._time = [str(document["time_column"])] if "time_column" in document else []
        if self._time and settings.time_column is None:
            self._settings = replace(settings, time_column=self._time[0])
        self._nodes = self._sections(document, "nodes", (*NODE_PARTS, *NODE_KEYS))
        self._edges: dict[str, SectionKeys] = {}
        if "edges" in document or not any("links" in keys for keys in self._nodes.values()):
            known = ("file", "from", "to", "directed", *EDGE_KEYS)
            self._edges = self._sections(document, "edges", known)
        self._target = self._type(
            settings.target_type or document.get("target"), "target", self._name
        )

    @property
    def name(self) -> str:
        """For the default store: that of the file or, for `graph.toml`, of its folder."""
        stem = self._file.name.removesuffix(".toml")
        return self._file.parent.name or stem if stem == "graph" else stem

    def state(self) -> str:
        """Changes with what the file says, but not with its comments or where its inputs lie."""
        sections = [
            [name, {key: str(v) for key, v in keys.items() if key not in ("file", *NODE_PARTS)}]
            for name, keys in (*self._nodes.items(), *self._edges.items())
        ]
        return fingerprint(self._target, sections, *self._time)

    def layout(self, nodes: object) -> GraphLayout:
        """`nodes` is the file or the ids that --nodes gives."""
        for key in _ONE_TABLE:
            if getattr(self._settings, key) is not None:
                raise InputError(
                    f"{flag_name(key)} is about one table, and {self._name} has several. Put the "
                    f"key {key} in that table's section."
                )
        names = sorted(self._nodes, key=lambda name: name != self._target)
        types = [self._node_section(name, nodes) for name in names]
        return GraphLayout(types, [self._edge_section(name) for name in self._edges])

    def _sections(
        self, document: SectionKeys, kind: str, known: Collection[str]
    ) -> dict[str, SectionKeys]:
        sections = document.get(kind)
        if not (
            sections
            and isinstance(sections, dict)
            and all(isinstance(keys, dict) for keys in sections.values())
        ):
            each = "node type" if kind == "nodes" else "relation"
            raise InputError(f"{self._name} needs a section [{kind}.NAME] for each {each}.")
        for name, keys in sections.items():
            if tidy_name(name) != name:
                raise InputError(
                    f"{name!r} in {self._name} becomes part of the views' names, so it takes at "
                    f"most 64 letters, digits, _ and -. Rename it, such as to {tidy_name(name)}."
                )
            sections[name] = {key.replace("-", "_"): value for key, value in keys.items()}
            _refuse_unknown(sections[name], known, self._place(kind, name))
            for key in [key for key, value in keys.items() if value == ""][:1]:
                place = self._place(kind, name)
                raise InputError(f"`{key}` is empty in {place}. Give it a value, or remove it.")
        return sections

    def _place(self, kind: str, name: str) -> str:
        return f"[{kind}.{name}] of {self._name}"

    def _type(self, name: object, key: str, place: str) -> str:
        """The node type that `key` names. With only one, it can be left out."""
        if name is None and len(self._nodes) == 1:
            return next(iter(self._nodes))
        if not isinstance(name, str) or name not in self._nodes:
            fact = f"{place} has no `{key}`" if name is None else f"`{key}` is {name!r} in {place}"
            raise InputError(f"{fact}. It must name a node type: {', '.join(self._nodes)}.")
        return name

    def _node_section(self, name: str, nodes: object) -> NodeSection:
        keys, place, is_target = self._nodes[name], self._place("nodes", name), name == self._target
        files = {part: self._path(keys[part], place) for part in NODE_PARTS if part in keys}
        if is_target:
            flags = {part: getattr(self._settings, part) for part in NODE_PARTS} | {"nodes": nodes}
            files |= {part: value for part, value in flags.items() if value is not None}
        elif wrong := keys.keys() & {"labels", "splits"}:
            raise InputError(
                f"{place} has {min(wrong)}, and only the target type, {self._target}, can. Remove "
                "them, or change `target`."
            )
        settings = self._own_settings(keys, place, () if is_target else TARGET_SETTINGS)
        about = {"node_type": name, **_own_time(keys)}
        return NodeSection(
            name=name,
            parts=_arguments(files, settings, place, about),
            settings=settings,
            place=place,
        )

    def _edge_section(self, name: str) -> EdgeSection:
        keys, place = self._edges[name], self._place("edges", name)
        if "file" not in keys:
            raise InputError(f"{place} has no `file`.")
        if not isinstance(directed := keys.get("directed", False), bool):
            raise InputError(f"`directed` is {directed!r} in {place}. It must be true or false.")
        settings = self._own_settings(keys, place, TARGET_SETTINGS)
        source, target = (self._type(keys.get(end), end, place) for end in ("from", "to"))
        about = {"end_types": (source, target), **_own_time(keys)}
        parts = _arguments({"edges": self._path(keys["file"], place)}, settings, place, about)
        if settings.time_from is not None and settings.time_from not in self._nodes:
            parts |= time_table(self._path(settings.time_from, place), settings)
        weights = whole_graph(parts["edges"])[0].get("weights")
        return EdgeSection(
            name=name,
            parts=parts if weights is None else parts | {"weights": weights},
            settings=settings,
            place=place,
            source=source,
            target=target,
            directed=directed,
        )

    def _own_settings(
        self, keys: SectionKeys, place: str, not_inherited: Collection[str]
    ) -> InputSettings:
        changes = {key: _setting(key, keys[key]) for key in keys.keys() & {*NODE_KEYS, *EDGE_KEYS}}
        try:
            return replace(without(self._settings, *not_inherited), **changes)
        except InputError as error:
            raise InputError(f"In {place}, {error}") from None

    def _path(self, value: object, place: str) -> Any:
        if isinstance(value, dict):
            return {role: self._path(file, place) for role, file in value.items()}
        if not isinstance(value, str) or not value:
            raise InputError(f"{value!r} in {place} must be the path of a file, in quotes.")
        if "://" in value or os.path.isabs(os.path.expanduser(value)):
            return value
        return os.path.join(os.path.dirname(self._name), value)


def _arguments(
    files: SectionKeys, settings: InputSettings, place: str, about: SectionKeys
) -> dict[str, Argument]:
    """A fault in finding a file names the section, in place of a flag that nobody typed."""
    try:
        return arguments(files, settings, **about)
    except InputError as error:
        fact = re.sub(r"^--(edges|features|labels|splits) ", "", str(error))
        raise InputError(f"In {place}, {fact}") from None


def _setting(key: str, value: Any) -> Any:
    """TOML lets a column's number and `header = true` go without quotes."""
    if key == "header" and isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if key in _TEXT_KEYS and type(value) is int else value


def _own_time(keys: SectionKeys) -> SectionKeys:
    return {"time_is_shared": False} if "time_column" in keys else {}


def _refuse_unknown(keys: Mapping[str, Any], known: Collection[str], place: str) -> None:
    for key in [key for key in keys if key not in known][:1]:
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
        raise InputError(f"Unknown key {key!r} in {place}. {hint}")
