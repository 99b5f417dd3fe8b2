"""Which files or objects make up a graph and, after the survey, what their columns are for."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from polyprep.core.errors import InputError
from polyprep.inputs.description import describe
from polyprep.inputs.labels import ROLES
from polyprep.inputs.source import LONE_RELATION, LONE_TYPE
from polyprep.inputs.user.argument import Argument
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import PART_SETTINGS, SECTION_KEYS, InputSettings

if TYPE_CHECKING:  # Arrays alone never load pyarrow.
    from polyprep.inputs.events.borrowed import TimeTable
    from polyprep.inputs.tables.edge_columns import EdgeColumns
    from polyprep.inputs.tables.table import Table

NODE_PARTS = ("features", "labels", "splits")
# The settings that apply to the labelled type alone.
TARGET_SETTINGS = (*PART_SETTINGS["labels"], *PART_SETTINGS["splits"])


@dataclass(kw_only=True)
class Section:
    """One node type or one relation, with the settings that apply to its files."""

    parts: dict[str, Argument]
    settings: InputSettings
    place: str = ""  # in a graph file, such as "[nodes.paper] of graph.toml"

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Readers' errors advise flags. In a graph file, those are keys of the section."""
        try:
            yield
        except InputError as error:
            flags = re.findall(r"(?<!\S)--([a-z-]+)", str(error)) if self.place else []
            keys = [key for flag in flags if (key := flag.replace("-", "_")) in SECTION_KEYS]
            if keys and self.place.partition(" ")[0] not in str(error):
                hint = f"{flag_name(keys[0])} is the key {keys[0]} in {self.place}."
                error.args = (f"{error} In a graph file, {hint}",)
            raise


@dataclass(kw_only=True)
class NodeSection(Section):
    """Its parts are features, labels, splits (or train, valid and test), times and nodes."""

    name: str = LONE_TYPE
    count: int | None = None  # if the input states it
    # What the survey finds:
    tables: dict[str, "Table"] = field(init=False, default_factory=dict)  # by part
    # The parts that turn out to be columns of another, as labels in the feature table are.
    found_parts: set[str] = field(init=False, default_factory=set)
    not_features: list[int] = field(init=False, default_factory=list)  # of the feature table

    def is_given(self, part: str) -> bool:
        """Whether the user gave that part as such."""
        return part in self.parts and part not in self.found_parts

    def is_feature_file(self, given: Argument) -> bool:
        return given.is_same(self.parts.get("features"))

    def id_column(self, part: str) -> int:
        from polyprep.inputs.tables import columns

        return columns.id_column(self.tables[part], self.parts[part].description)

    def time_column(self, part: str) -> int | None:
        """None unless that part is a table, and has the column that --time-column names."""
        from polyprep.inputs.tables import columns

        if part not in self.tables:
            return None
        return columns.time_column(self.tables[part], self.parts[part].description, optional=True)


@dataclass(kw_only=True)
class EdgeSection(Section):
    """Its parts are edges, and perhaps weights and the table that --time-from names."""

    name: str = LONE_RELATION
    source: str = LONE_TYPE
    target: str = LONE_TYPE
    directed: bool = False
    link: str | None = None  # for an entry of --links, whose edges are a node table
    # What the survey finds:
    table: "Table | None" = None  # None for an array, a matrix or links
    chosen: "EdgeColumns | None" = None
    time_tables: tuple["TimeTable", ...] = ()  # where edges with no time column can get a time
    unused_time: str | None = None  # a column that looks like a time, and that no flag names

    @property
    def given(self) -> Argument:
        return self.parts["edges"]

    @property
    def types(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def ends(self) -> dict[int, str]:
        """The columns of the two ends, each with its node type."""
        return dict(zip(self.chosen.ends if self.chosen else (0, 1), self.types, strict=True))

    @property
    def has_time_column(self) -> bool:
        return self.chosen is not None and self.chosen.time is not None

    @property
    def is_dated(self) -> bool:
        return self.has_time_column or bool(self.time_tables)

    @property
    def is_static(self) -> bool:
        """By the user's word, or since a link is as old as the row that it comes from."""
        return self.given.description.is_static or self.link is not None


@dataclass
class Layout:
    settings: InputSettings  # those of the command
    nodes: dict[str, NodeSection]  # by type, with the labelled one first
    edges: list[EdgeSection]  # none, beside a named data set
    name: str = ""  # for the default store, if not that of the edge file
    identity: dict[str, str] = field(default_factory=dict)  # of a graph file or a PyG graph itself
    has_named_sections: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What the survey finds:
    until: float | None = None
    # The label table's id columns and their node types, if it can be read as dated rows.
    row_ends: dict[int, str] = field(init=False, default_factory=dict)
    has_rows: bool = False  # whether it is read so

    @property
    def target(self) -> NodeSection:
        return next(iter(self.nodes.values()))

    @property
    def sections(self) -> list[EdgeSection | NodeSection]:
        return [*self.edges, *self.nodes.values()]

    @property
    def has_tables(self) -> bool:
        return any(part.form == "table" for each in self.sections for part in each.parts.values())

    def copy(self) -> "Layout":
        """One that a survey can fill in, and leave this one as it is."""
        return replace(
            self,
            nodes={name: replace(each, parts={**each.parts}) for name, each in self.nodes.items()},
            edges=[replace(each, parts={**each.parts}) for each in self.edges],
            warnings=[*self.warnings],
        )


def without(settings: InputSettings, *names: str) -> InputSettings:
    unset: dict[str, Any] = dict.fromkeys(names)
    return replace(settings, **unset)


def arguments(
    values: Mapping[str, Any], settings: InputSettings, **description: Any
) -> dict[str, Argument]:
    """The parts that `values` gives. The keywords replace fields of their descriptions."""
    values = {part: value for part, value in values.items() if value is not None}
    lists = values.get("splits")
    if isinstance(lists, Mapping) and any(isinstance(v, str | os.PathLike) for v in lists.values()):
        del values["splits"]
        values |= _by_role(lists)
    parts: dict[str, Argument] = {}
    for part, value in values.items():
        given = Argument.of(value, "splits" if part in ROLES else part, settings)
        # One file is read in one way, whichever part its settings were given for.
        same = next((other.description for other in parts.values() if other.is_same(given)), None)
        if same is not None and part != "nodes":
            given = given.described(text_format=same.text_format, id_column=same.id_column)
        parts[part] = given.described(**description)
    return parts


def time_from_argument(path: str, settings: InputSettings) -> Argument:
    """The table that --time-from names. It is read as the edges are, and has their time column."""
    description = replace(describe(settings, "edges"), id_column=None, time_is_shared=False)
    return Argument.of_file(path, "time-from", description)


def _by_role(lists: Mapping[str, Any]) -> dict[str, Any]:
    roles = {"val": "valid", "validation": "valid"}
    files = {roles.get(key, key): file for key, file in lists.items()}
    if len(files) < len(lists) or not {"train", "valid"} <= files.keys() <= {*ROLES}:
        raise InputError(
            f"Splits as files are train, valid and perhaps test. These are: {', '.join(lists)}."
        )
    return files
