"""Which graph to read, and how to read its tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

from polyprep.core.errors import InputError
from polyprep.settings.base import Data, Names, Settings, Time, ValueList, flag_name, option
from polyprep.settings.columns import ColumnSettings, EventSettings

NODE_WORDS = {"labeled": "labeled", "labelled": "labeled", "all": "all"}
# The settings that say how to read each part of the input.
PART_SETTINGS = {
    "edges": (
        *("source_column", "target_column", "weight_column", "edge_type_column"),
        *("edge_columns", "time_from"),
    ),
    "features": ("feature_columns", "exclude_columns", "categorical", "dates", "text"),
    "labels": ("label_column", "unlabeled", "row_ids", "row_columns"),
    "splits": ("split_column",),
}
FILE_PARTS = (*PART_SETTINGS, "nodes")
_TEXT_FORMAT = "separator", "header", "decimal", "encoding", "date_format", "escape"
# The settings that can have a value for each file, as in edges=tab,labels=space.
PER_FILE = (*_TEXT_FORMAT, "id_column", "time_column")
# The settings whose values are names of columns.
COLUMN_SETTINGS = {"id_column", "time_column", "links"}.union(*PART_SETTINGS.values())
COLUMN_SETTINGS -= {"unlabeled", "time_from"}
NONE = "none"  # as --time-column or --edge-columns
# The settings that a section of a graph file can have.
_ANY_SECTION = (*_TEXT_FORMAT, "unknown_ids", "time_column")
EDGE_KEYS = (
    *PART_SETTINGS["edges"],
    "categorical",
    "max_categories",
    "missing_values",
    *_ANY_SECTION,
)
NODE_KEYS = (
    *("id_column", "first_id", "links", *PART_SETTINGS["labels"], *PART_SETTINGS["splits"]),
    *_ANY_SECTION,
    *(setting.name for setting in fields(ColumnSettings)),
)
SECTION_KEYS = {*EDGE_KEYS, *NODE_KEYS}
_WORDS = {"header": ("auto", "yes", "no"), "decimal": ("auto", "point", "comma")}


def listed(flag: object) -> list[str]:
    """The names in `a,b`, or in a list."""
    if flag is None:
        return []
    names = flag.split(",") if isinstance(flag, str) else flag
    if not isinstance(names, Iterable):
        names = [names]
    return [str(name).strip() for name in names if str(name).strip()]


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    """How to read any table that names nodes."""

    heading = "Reading tables"

    id_column: str | None = option(None, "The node tables' id column, or none.", metavar="C")
    unknown_ids: Literal["error", "drop"] = option(
        "error", "What to do with a row that names an unknown node."
    )
    separator: str | None = option(
        None,
        "Between cells: a character, tab or space. Default: as in each file. This, --header, "
        "--decimal, --encoding and --id-column can be for one file: edges=tab,labels=space.",
        metavar="S",
    )
    header: str = option(
        "auto",
        "Whether a first row that holds no known column name is a header.",
        metavar="auto|yes|no",
    )
    decimal: str = option("auto", "The decimal mark in text files.", metavar="auto|point|comma")
    encoding: str = option("utf-8", "The encoding of text files.", metavar="NAME")
    date_format: str | None = option(
        None, "How dates are written, such as %d/%m/%Y, where that is ambiguous.", metavar="FORMAT"
    )
    escape: str | None = option(
        None, "The character before a quote inside a cell. Default: a second quote.", metavar="C"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in PER_FILE:
            parts = re.findall(r"(?:^|, ?)([A-Za-z]+)=", str(getattr(self, name, None)))
            for word in (word for word in parts if word not in FILE_PARTS):
                # A column's own name may hold `=`, so a lone word must be near to a part's name.
                if len(parts) > 1 or f"{word.lower().removesuffix('s')}s" in FILE_PARTS:
                    raise InputError(
                        f"{flag_name(name)} has {word}=, which names no file. Before = write one "
                        f"of: {', '.join(FILE_PARTS)}."
                    )
        for name, words in _WORDS.items():
            for value in {value_for(self, name, part) for part in FILE_PARTS} - {*words}:
                raise InputError(
                    f"--{name} must be one of {', '.join(words)}, not {value!r}. For one file "
                    f"alone, write --{name} edges={words[1]}."
                )


def joined_per_file(values: list[str]) -> str:
    """One value for a flag in PER_FILE that was typed several times, perhaps once for each file."""
    named = [value for value in values if re.match(r"[A-Za-z]+=", value)]
    return ",".join([value for value in values if value not in named][-1:] + named)


def value_for(settings: TableSettings, name: str, part: str) -> Any:
    """A setting's value for one file. `tab,edges=space` is space for the edges, and else tab."""
    value = getattr(settings, name)
    if name not in PER_FILE or value is None:
        return value
    shared, *pairs = re.split(rf"(?:^|, ?)({'|'.join(FILE_PARTS)})=", value)
    default = getattr(InputSettings, name)
    return dict(zip(pairs[::2], pairs[1::2], strict=True)).get(part, shared or default)


@dataclass(frozen=True, kw_only=True)
class LabelSettings(TableSettings):
    """Labels and splits, which `train` can also replace."""

    heading = "Labels and splits"

    labels: Data | None = option(None, "Labels: npy, or a table of ids and labels.", metavar="FILE")
    splits: Data | None = option(None, "Splits: npz, or a table of ids and splits.", metavar="FILE")
    label_column: Names | None = option(
        None, "The label column; several for several tasks.", metavar="C[,C]"
    )
    split_column: Names | None = option(
        None, "The split column; several for several splits.", metavar="C[,C]"
    )
    unlabeled: ValueList | None = option(
        None, "Label values that mean no label, as a blank does.", metavar="V[,V]"
    )


@dataclass(frozen=True, kw_only=True)
class DatasetsSettings(Settings):
    """Those of `datasets`, which every command that reads a named set shares."""

    section = "datasets"
    heading = "The graph"

    data_dir: str | None = option(
        None, "Where named sets are kept. Default: $POLYPREP_DATA_DIR, or data.", metavar="DIR"
    )


@dataclass(frozen=True, kw_only=True)
class InputSettings(EventSettings, ColumnSettings, DatasetsSettings, LabelSettings):
    """A named data set, or the user's own files or objects."""

    heading = "The graph"

    dataset: str | None = option(None, "A named data set: see `polyprep datasets`.", metavar="NAME")
    graph: str | None = option(
        None, "A TOML file that lists several node types and relations.", metavar="FILE.toml"
    )
    edges: Data | None = option(None, "Edges: npy, sparse npz, or a table.", metavar="FILE")
    features: Data | None = option(None, "Features: npy, sparse npz, or a table.", metavar="FILE")
    source_column: str | None = option(None, "The edge table's source column.", metavar="C")
    target_column: str | None = option(None, "The edge table's target column.", metavar="C")
    weight_column: str | None = option(None, "The edge table's weight column.", metavar="C")
    edge_type_column: str | None = option(
        None, "The edge table's type column. Each value becomes a relation.", metavar="C"
    )
    time_column: str | None = option(
        None,
        "The time column of every table that has it; in the labels, it gives dated rows. Where "
        "the names differ: edges=C,labels=C. none says that a table has always been as it is.",
        metavar="C",
    )
    until: Time | None = option(
        None, "Keep only the edges, nodes and dated rows from before this time.", metavar="WHEN"
    )
    first_id: int | None = option(
        None,
        "The id of the first row, where nodes have no ids of their own. Default: 0.",
        minimum=0,
        maximum=1,
        metavar="0|1",
    )
    target_type: str | None = option(
        None, "The node type that has the labels, if the graph does not say.", flag=False
    )
