"""Which columns of a table are features, and each one's encoder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.encoding.categories import CategoryEncoder
from polyprep.inputs.encoding.dates import DateEncoder
from polyprep.inputs.encoding.encoder import Encoder, NumberEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.encoding.words import WordEncoder
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.splits import mask_roles
from polyprep.inputs.tables.table import Table, abridged, shorten
from polyprep.settings.columns import ColumnSettings

_MASKS = tuple(f"{role}mask" for role in ("train", "val", "valid", "validation", "test"))


def _flagged_columns(table: Table, settings: ColumnSettings) -> dict[int, str]:
    """The columns that --categorical, --dates and --text list, each with that setting's name."""
    flagged: dict[int, str] = {}
    for setting in "categorical", "dates", "text":
        for column in columns.chosen(table, getattr(settings, setting), f"--{setting}"):
            if flagged.setdefault(column, setting) != setting:
                raise InputError(
                    f"Column {table.full_title(column)} is listed in both --{flagged[column]} and "
                    f"--{setting}. Keep it in one of them."
                )
    return flagged


def new_encoders(
    table: Table, settings: ColumnSettings, barred: Collection[int]
) -> dict[int, Encoder]:
    """By column. One with a usual name for ids, labels or splits is a feature only if listed."""
    flagged = _flagged_columns(table, settings)
    left_out = {*barred, *columns.chosen(table, settings.exclude_columns, "--exclude-columns")}
    if settings.feature_columns is None:
        usual = columns.usual(table, (*columns.IDS, *columns.LABELS, *columns.SPLITS, *_MASKS))
        wanted = sorted({*columns.remaining(table, usual), *flagged})
    else:
        wanted = [*columns.chosen(table, settings.feature_columns, "--feature-columns"), *flagged]
    return {
        column: _new_encoder(table.label(column), flagged.get(column), settings)
        for column in wanted
        if column not in left_out
    }


def _new_encoder(name: str, setting: str | None, settings: ColumnSettings) -> Encoder:
    if setting == "categorical":
        return CategoryEncoder(name=name, limit=settings.max_categories)
    if setting == "text":
        return WordEncoder(name=name, width=settings.text_channels)
    return DateEncoder(name=name) if setting == "dates" else NumberEncoder(name=name)


def selection_doubts(
    table: Table, settings: ColumnSettings, features: Sequence[int], barred: Collection[int]
) -> Iterator[str]:
    """Warnings about columns that are features, or are not, perhaps against the user's wish."""
    flagged = _flagged_columns(table, settings)
    for column in sorted(flagged.keys() & barred):
        yield (
            f"Column {table.full_title(column)} holds ids, labels or splits, so it is not a "
            f"feature, though --{flagged[column]} lists it."
        )
    if settings.feature_columns is not None:
        return
    masks = mask_roles(table, features)
    if len(set(masks.values())) > 1:
        yield (
            f"Columns {table.titles([*masks])} of {table.name} look like a split, and are read as "
            "features. Name a split's masks with --split-column, or leave them out with "
            "--exclude-columns. If they are features, list them in --feature-columns."
        )
    names = {columns.key(table.columns[column]) for column in features}
    if "y" in names and "x" not in names:
        yield (
            f"Column 'y' of {table.name} is read as a feature. If it is the label, name it with "
            "--label-column, or the model will read off the answer."
        )


def recorded_encoders(table: Table, encoding: Encoding) -> dict[int, Encoder]:
    """By column, for a table that must have the columns of `encoding`, in any order."""
    by_name = defaultdict(list)
    for column in range(len(table.columns)):
        by_name[columns.key(table.label(column))].append(column)
    found, absent = dict[int, Encoder](), []
    for encoder in encoding.columns:
        free = [at for at in by_name[columns.key(encoder.name)] if at not in found]
        if free:
            found[min(free, key=lambda at: table.label(at) != encoder.name)] = encoder
        else:
            absent.append(encoder.name)
    if absent:
        raise InputError(
            f"{table.name} lacks {counted(len(absent), 'column')} that the model was trained "
            f"with: {abridged(map(shorten, absent))}. {columns.listing(table)}"
        )
    return found
