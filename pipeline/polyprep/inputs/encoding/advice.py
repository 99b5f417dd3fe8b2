"""The refusal that lists every feature column in need of attention, and the flags that mend it."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError, NeedsFlagsError
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.encoding.encoder import CellEncoder, Encoder
from polyprep.inputs.encoding.parsing import CORRECT_IT, FILL_IT, NO_VALUES
from polyprep.inputs.streams import LONE_TYPE
from polyprep.inputs.tables.numbers import are_numbers, read_numbers
from polyprep.inputs.tables.table import Cells
from polyprep.inputs.tables.times import look_like_times
from polyprep.inputs.tables.vectors import as_lists
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed

_FEW_COLUMNS = 5
_LISTED_COLUMNS = 20
_MOST_PLACEHOLDERS = 3
_FEWEST_NAMES = 50  # Among fewer rows, categories may all differ by chance.
_SAMPLE_VALUES = 1000
_PLACEHOLDER = re.compile(r"#.*|[^\d,]*")  # `?` or a spreadsheet's error, but not `about 12`
_OR_EXCLUDE = "or leave it out with --exclude-columns."
# torch's tensor([1., 2.]), Spark's (3,[0],[1.0]), and numpy's [0.1 ... 0.9].
_PRINTED_VECTOR = re.compile(r"\w+\(\[\s*[-\d]|\(\d+, ?\[|\[[^\]]*\.\.\.")
_DRESSED_NUMBER = re.compile(r"[^\w]*\d[\d.,'\s]*(%|[^\w]|[a-zA-Z]{0,3})[^\w]*")


class ColumnFault(NamedTuple):
    message: str
    remedy: dict[str, list[str]]  # what to add to which settings; empty if the file must change


class _Advice(NamedTuple):
    setting: str | None  # None if no setting can be trusted to mend the column
    text: str
    values: Sequence[str] = ()  # for the setting, which otherwise gets the column's name


def column_error(
    batches: Iterable[Sequence[Cells]],
    encoders: Mapping[int, Encoder],
    description: Description,
    is_whole: bool,
    hint: str,
) -> InputError | None:
    """About the columns of `batches`, which with `is_whole` hold all of their table's rows.

    `hint` ends the advice about a column of words, which may be no feature at all.
    """
    by_column = defaultdict(list)
    for batch in batches:
        for cells in batch:
            by_column[cells.column].append(cells)
    needs_values = description.feature_settings.missing == "error"
    faults = {
        pieces[0].table.title(column): fault
        for column, pieces in by_column.items()
        for fault in _faults(pieces, encoders[column], needs_values, is_whole, hint)
    }
    if not faults:
        return None
    table = next(iter(by_column.values()))[0].table.name
    return _with_remedies(_lines(faults, table), [*faults.values()], description)


def _lines(faults: Mapping[str, ColumnFault], table: str) -> list[str]:
    """A line for each column or, if they are many, for each remedy and its first column."""
    if len(faults) == 1:
        return [fault.message for fault in faults.values()]
    alike = defaultdict(list)
    for title, fault in faults.items():
        alike[(len(faults) > _FEW_COLUMNS and tuple(fault.remedy)) or title].append(title)
    lines = [f"{table} has {counted(len(faults), 'column')} in need of attention:"]
    for first, *others in [*alike.values()][:_LISTED_COLUMNS]:
        more = [f"{len(others) - _LISTED_COLUMNS:,} more"] * (len(others) > _LISTED_COLUMNS)
        likewise = f" Likewise {', '.join(others[:_LISTED_COLUMNS] + more)}." * bool(others)
        lines.append(f"- {faults[first].message.removeprefix(f'{table}, ')}{likewise}")
    unlisted = len(alike) - _LISTED_COLUMNS
    return lines + [f"- and {unlisted:,} more."] * (unlisted > 0)


def _with_remedies(
    lines: list[str], faults: Sequence[ColumnFault], description: Description
) -> InputError:
    values: dict[str, list[str]] = {}
    for fault in faults:
        for setting, added in fault.remedy.items():
            given = (
                []
                if setting == "missing"
                else listed(getattr(description.feature_settings, setting))
            )
            values[setting] = list(dict.fromkeys([*values.get(setting, given), *added]))
    if not values:
        return InputError("\n".join(lines))
    joined = {setting: ",".join(names) for setting, names in values.items()}
    if description.node_type != LONE_TYPE:
        keys = [f"{setting} = {json.dumps(value)}" for setting, value in joined.items()]
        lead = f"Put these lines under [nodes.{description.node_type}] in the graph file:"
        return InputError("\n".join([*lines, lead, *keys]))
    flags = {flag_name(setting): value for setting, value in joined.items()}
    words = shlex.join(word for pair in flags.items() for word in pair)
    return NeedsFlagsError("\n".join([*lines, f"Suggested: {words}"]), flags)


def _faults(
    pieces: Sequence[Cells], encoder: Encoder, needs_values: bool, is_whole: bool, hint: str
) -> list[ColumnFault]:
    """At most one, which also mends the column's missing values."""
    gaps: list[InputError] = []
    has_values = False
    for cells in pieces:
        try:
            values = (
                encoder.parse(cells)
                if isinstance(encoder, CellEncoder)
                else read_numbers(cells, CORRECT_IT)
            )
        except InputError as error:
            if isinstance(encoder, CellEncoder):
                remedy = {"missing_values": ["0000-00-00"]} if "zero date" in str(error) else {}
                remedy |= {"missing": ["indicator"]} if remedy and needs_values else {}
                return [ColumnFault(str(error), remedy)]
            return [_not_numbers(cells, pieces, needs_values, hint)]
        for row, _ in np.argwhere(np.isinf(values))[:1]:
            return [ColumnFault(str(cells.error(row, f"a value is infinite. {CORRECT_IT}")), {})]
        is_blank = np.isnan(values).any(axis=1) | (values.shape[1] == 0)
        gaps += [
            cells.error(at, f"a value is missing. {FILL_IT}") for at in np.flatnonzero(is_blank)[:1]
        ]
        has_values |= not np.isnan(values).all()
    if is_whole and not has_values:
        column = f"Column {cells.table.title(cells.column)} of {cells.table.name}"
        return [ColumnFault(f"{column} {NO_VALUES}", {"exclude_columns": [_flag_name(cells)]})]
    return [ColumnFault(str(gaps[0]), {"missing": ["indicator"]})] if gaps and needs_values else []


def _not_numbers(
    cells: Cells, pieces: Sequence[Cells], needs_values: bool, hint: str
) -> ColumnFault:
    setting, way_out, values = _likely_kind(cells)
    if setting in ("categorical", "exclude_columns"):
        way_out += hint
        # With no header to go by, a last column of words is as likely to be the label.
        if hint and not cells.table.has_header and cells.column == len(cells.table.columns) - 1:
            setting = None
    remedy = {setting: [*values] or [_flag_name(cells)]} if setting else {}
    has_blanks = any(piece.values.null_count for piece in pieces)
    if needs_values and (setting == "missing_values" or (setting == "dates" and has_blanks)):
        remedy["missing"] = ["indicator"]
    try:
        read_numbers(cells, way_out)
    except InputError as error:
        # Where the reader of numbers knows the fault itself, no flag of ours mends it.
        return ColumnFault(str(error), remedy if str(error).endswith(way_out) else {})
    raise AssertionError("the cells were refused before")


def _likely_kind(cells: Cells) -> _Advice:
    """What to do about cells that are not numbers."""
    as_words = _Advice("text", f"Encode its words with --text, {_OR_EXCLUDE}")
    if look_like_times(cells):
        return _Advice("dates", f"Encode the dates with --dates, {_OR_EXCLUDE}")
    text = cells.values.drop_null()
    if (lists := as_lists(cells)) is not None and not _are_vectors(lists):
        return _Advice("text", f"If they are tags, encode them with --text, {_OR_EXCLUDE}")
    if not pa.types.is_string(text.type):
        return _Advice("exclude_columns", "Leave it out with --exclude-columns.")
    others = text.filter(~are_numbers(text))
    distinct = pc.unique(others)
    sample = distinct[:_SAMPLE_VALUES].to_pylist()
    if all(map(_PRINTED_VECTOR.match, sample)):
        way_out = "Save each vector's values in full, as in [0.1, 0.2], or as a list in Parquet."
        return _Advice(None, f"It looks like a vector as a program prints it. {way_out}")
    if all(map(_DRESSED_NUMBER.fullmatch, sample)):
        plain = "Save amounts as plain numbers, without units, brackets or signs of a currency."
        return _Advice(None, f"{plain} If these are codes, use --categorical.")
    # `F` and `NO` read as false, but beside `M` or `FR` they are categories.
    has_digits = pc.any(pc.match_substring_regex(text, r"\d")).as_py()
    if has_digits and len(distinct) <= _MOST_PLACEHOLDERS and 2 * len(others) <= len(text):
        if not all(map(_PLACEHOLDER.fullmatch, sample)):
            return _Advice(None, f"Correct it, use --categorical for codes, {_OR_EXCLUDE}")
        fact = "If it means missing, list it in --missing-values."
        return _Advice("missing_values", f"{fact} Otherwise correct it, {_OR_EXCLUDE}", sample)
    all_differ = 10 * len(distinct) > 9 * len(text)
    if np.mean([len(value.split()) for value in sample]) >= (1.75 if all_differ else 2.5):
        return as_words
    if all_differ and len(text) >= _FEWEST_NAMES:
        rare = "Its values hardly repeat, so leave it out with --exclude-columns, or use --text."
        return _Advice("exclude_columns", rare)
    return _Advice("categorical", f"Encode the categories with --categorical, {_OR_EXCLUDE}")


def _are_vectors(lists: pa.Array) -> bool:
    """As against tags, which are words, or whole numbers in lists of many lengths."""
    items = lists.flatten()[:_SAMPLE_VALUES]
    if pa.types.is_string(items.type) and 2 * are_numbers(items).sum() <= len(items):
        return False
    is_even = len(pc.unique(pc.list_value_length(lists).drop_null())) <= 1
    return is_even or not all(str(item).isdecimal() for item in items.to_pylist())


def _flag_name(cells: Cells) -> str:
    """A flag splits its value at commas, so a name with one goes by its number."""
    name = cells.table.label(cells.column)
    return str(cells.column + 1) if "," in name else name
