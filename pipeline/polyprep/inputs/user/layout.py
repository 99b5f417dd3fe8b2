"""Which files or objects make up a graph, before any of them is read."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.inputs.description import describe
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import LONE_RELATION, LONE_TYPE
from polyprep.inputs.user.argument import Argument
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import PART_SETTINGS, SECTION_KEYS, InputSettings

NODE_PARTS = ("features", "labels", "splits")
# The settings that apply to the labelled type alone.
TARGET_SETTINGS = (*PART_SETTINGS["labels"], *PART_SETTINGS["splits"])


@dataclass(frozen=True, kw_only=True)
class Section:
    """One node type or one relation, with the settings that apply to its files."""

    name: str
    parts: dict[str, Argument]
    settings: InputSettings
    place: str = ""  # in a graph file, such as "[nodes.paper] of graph.toml"

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Readers advise flags. In a graph file, those are keys of the section."""
        try:
            yield
        except InputError as error:
            flags = re.findall(r"(?<!\S)--([a-z-]+)", str(error)) if self.place else []
            keys = [key for flag in flags if (key := flag.replace("-", "_")) in SECTION_KEYS]
            if keys and self.place.partition(" ")[0] not in str(error):
                hint = (
                    f"In a graph file, {flag_name(keys[0])} is the key {keys[0]} in {self.place}."
                )
                error.args = (f"{error} {hint}",)
            raise


@dataclass(frozen=True, kw_only=True)
class NodeSection(Section):
    """Its parts are features, labels, splits and nodes, or train, valid and test for splits."""

    name: str = LONE_TYPE
    count: int | None = None  # if the input states it


@dataclass(frozen=True, kw_only=True)
class EdgeSection(Section):
    """Its parts are edges, and perhaps weights and the table that --time-from names."""

    name: str = LONE_RELATION
    source: str = LONE_TYPE
    target: str = LONE_TYPE
    directed: bool = False
    link: str | None = None  # for an entry of --links, whose edges are a node table

    @property
    def types(self) -> tuple[str, str]:
        return self.source, self.target


@dataclass(frozen=True)
class GraphLayout:
    types: list[NodeSection]  # the labelled one first
    relations: list[EdgeSection]  # none, beside a named data set
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_tables(self) -> bool:
        sections = (*self.relations, *self.types)
        return any(part.form == "table" for section in sections for part in section.parts.values())

    def identity(self, is_plain: bool) -> dict[str, str]:
        """The state of each file. One that plays several parts is read once."""
        states: list[tuple[Argument, str]] = []
        identity = {}
        for section in (*self.relations, *self.types):
            kind = "edges" if isinstance(section, EdgeSection) else "nodes"
            for part, argument in section.parts.items():
                known = (state for other, state in states if other.is_same(argument))
                states.append((argument, next(known, None) or argument.identity()))
                name = flag_name(part) if is_plain else f"{part} of [{kind}.{section.name}]"
                identity[name] = states[-1][1]
        return identity


def without(settings: InputSettings, *names: str) -> InputSettings:
    unset: dict[str, Any] = dict.fromkeys(names)
    return replace(settings, **unset)


def arguments(
    values: Mapping[str, Any], settings: InputSettings, **about: Any
) -> dict[str, Argument]:
    """The parts that `values` gives. `about` are fields of their descriptions."""
    values = {part: value for part, value in values.items() if value is not None}
    lists = values.get("splits")
    if isinstance(lists, Mapping) and any(isinstance(v, str | os.PathLike) for v in lists.values()):
        del values["splits"]
        values |= _by_role(lists)
    parts: dict[str, Argument] = {}
    for part, value in values.items():
        argument = Argument.of(value, "splits" if part in ROLES else part, settings)
        description = replace(argument.description, **about)
        # One file is read in one way, whichever part its settings were given for.
        twin = next((other for other in parts.values() if other.is_same(argument)), None)
        if twin is not None and part != "nodes":
            description = replace(
                description,
                text_format=twin.description.text_format,
                id_column=twin.description.id_column,
            )
        parts[part] = replace(argument, description=description)
    return parts


def time_table(path: str, settings: InputSettings) -> dict[str, Argument]:
    """The part that --time-from names. It is read as the edges are, and has their time column."""
    description = replace(describe(settings, "edges"), id_column=None, time_is_shared=False)
    return {"time_from": Argument.described(path, "time-from", description)}


def _by_role(lists: Mapping[str, Any]) -> dict[str, Any]:
    roles = {"val": "valid", "validation": "valid"}
    files = {roles.get(key, key): file for key, file in lists.items()}
    if len(files) < len(lists) or not {"train", "valid"} <= files.keys() <= {*ROLES}:
        raise InputError(
            f"Splits as files are train, valid and perhaps test. These are: {', '.join(lists)}."
        )
    return files
