"""How to read one input file. Readers get this, and never the command's settings."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from polyprep.inputs.source import LONE_TYPE
from polyprep.settings.base import Names, ValueList
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import COLUMN_SETTINGS, NONE, TableSettings, listed, value_for


@dataclass(frozen=True, kw_only=True)
class TextFormat:
    """How one text file is split into cells."""

    separator: str | None = None
    header: str = "auto"  # or yes or no
    decimal: str = "auto"  # or point or comma
    encoding: str = "utf-8"
    date_format: str | None = None
    escape: str | None = None
    named_columns: tuple[str, ...] = ()  # those that the user names, which mark a row as the header
    part: str = ""  # what the file is to the command line, such as "edges"

    def for_this_file(self, setting: str, example: str) -> str:
        """For a message: how to give a setting to this file alone."""
        hint = f" (for this file alone, as in --{setting} {self.part}={example})"
        return hint if self.part else ""


@dataclass(frozen=True, kw_only=True)
class Description:
    """How one file's text is read, and which of its columns play which part."""

    text_format: TextFormat = field(default_factory=TextFormat)
    id_column: str | None = None
    unknown_ids: Literal["error", "drop"] = "error"
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    edge_type_column: str | None = None
    time_column: str | None = None
    time_is_shared: bool = True  # it was given for all tables, so this one need not have it
    is_static: bool = False  # --time-column none: the table has always been as it is
    time_from: str | None = None
    edge_columns: Names | None = None
    end_types: tuple[str, str] = (LONE_TYPE, LONE_TYPE)  # the node types that its edges join
    first_id: int | None = None
    label_column: Names | None = None
    split_column: Names | None = None
    unlabeled: ValueList | None = None
    row_ids: Names | None = None
    row_columns: Names | None = None
    node_type: str = LONE_TYPE  # whose nodes a node table lists
    feature_settings: ColumnSettings = field(default_factory=ColumnSettings)


def describe(settings: TableSettings, part: str) -> Description:
    """What the settings say of the file that is given as `part`, such as "edges"."""
    values = _values(Description, settings, part)
    features = _values(ColumnSettings, settings, part)
    if (values.get("time_column") or "").lower() == NONE:
        values |= {"time_column": None, "is_static": True}
    if part in ("labels", "splits") and (row_ids := listed(values.get("row_ids"))):
        values["id_column"] = row_ids[0].partition("=")[0]
    flags = (value for name, value in (values | features).items() if name in COLUMN_SETTINGS)
    named = tuple(name for flag in flags for name in listed(flag) if name != NONE)
    return Description(
        **values,
        text_format=TextFormat(
            **_values(TextFormat, settings, part), named_columns=named, part=part
        ),
        time_is_shared=f"{part}=" not in (getattr(settings, "time_column", None) or ""),
        feature_settings=ColumnSettings(**features),
    )


def _values(record: Any, settings: TableSettings, part: str) -> dict[str, Any]:
    """For this file, the settings that are also fields of the dataclass `record`."""
    names = [each.name for each in fields(record) if each.name in vars(settings)]
    return {name: value_for(settings, name, part) for name in names}
